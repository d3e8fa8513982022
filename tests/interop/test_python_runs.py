"""The Python package's train and Run, its installation, and the README's example."""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from support import ROOT, SheafCase, click_job, losses
from torch import nn

import sheaf

ENDLESS = """
import sheaf
try:
    sheaf.train("job.yaml", workers=2)
except KeyboardInterrupt:
    print("interrupted at", sheaf.Run().summary["steps"])
"""


class Ranker(nn.Module):
    """Two parameters share the items' ids, and only one of them sees the history's."""

    def __init__(self):
        super().__init__()
        self.bias, self.items = nn.Embedding(2, 1), nn.Embedding(2, 4, padding_idx=0)
        self.users, self.norm = nn.Embedding(2, 4), nn.BatchNorm1d(4)

    def forward(self, user, item, history):
        taste = self.norm(self.users(user) + self.items(history).sum(1))
        return (taste * self.items(item)).sum(1) + self.bias(item)[:, 0]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Runs(SheafCase):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))
        self.said = self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        self.write_clicks(600)
        self.clicks = pd.read_csv("clicks.csv")

    def test_a_frame_gives_what_its_file_does(self):
        self.write_job(click_job(train={"log_every": 1, "batch": 64}))
        from_file = self.train("--workers=2", "--set=data.valid=clicks.csv")
        expected = self.raw_predictions(from_file, "clicks.csv")
        metrics = json.loads(self.sheaf("eval", from_file, "clicks.csv").stdout)
        frame = self.clicks.set_index(self.clicks.index[::-1])
        frame["tags"] = frame["tags"].fillna("").map(lambda tags: tags.split("|") if tags else [])
        frame["user"] = frame["user"].astype("category")
        mixed = frame.assign(note=[1, 'a,"b"\n'] * 300)  # which Parquet cannot hold
        for job, rows in (
            (click_job(train={"log_every": 1, "batch": 64}), frame),
            ("job.yaml", mixed),
        ):
            run = sheaf.train(job, data=rows, valid=rows, workers=2, out=f"of {len(rows.columns)}")
            np.testing.assert_array_equal(losses(run.path), losses(from_file))
            self.assertEqual(run.summary["valid"], sheaf.Run(from_file).summary["valid"])
            self.assertEqual(run.evaluate(rows), metrics)
            scores = run.predict(rows, raw=True, keep=["item"])
            np.testing.assert_array_equal(scores.iloc[:, 1], expected)
            pd.testing.assert_series_equal(scores["item"], rows["item"].astype(str))
        self.assertIn("gauc", run.evaluate(Path("clicks.csv"), group_by="site"))
        self.assertIn("Training on 600 rows", self.said.getvalue())

    def test_errors_are_sheafs_own(self):
        bad = self.clicks.assign(clicked=[0, 1, 7] * 200)
        for job, rows, message in [
            (click_job(), bad, r'^data.parquet:3: .*"clicked"'),
            (click_job(train={"epoch": 2}), None, r'unknown key "train.epoch"'),
            ("absent.yaml", None, "absent.yaml"),
        ]:
            with self.assertRaisesRegex(sheaf.SheafError, message) as caught:
                sheaf.train(job, data=rows)
            self.assertEqual(caught.exception.status, 2)
            self.assertNotIn(str(caught.exception), self.said.getvalue())
        with self.assertRaisesRegex(sheaf.SheafError, "holds no run"):
            sheaf.Run("absent")
        with (
            mock.patch.dict(os.environ, SHEAF_PROGRAM="absent"),
            self.assertRaisesRegex(sheaf.SheafError, "cannot find the program"),
        ):
            sheaf.train(click_job())

    def test_a_notebook_gets_a_bar(self):
        with mock.patch.dict(sys.modules, ipykernel=mock.Mock()):
            sheaf.train(click_job())
        self.assertRegex(self.said.getvalue(), r"\r100% \[#+\] step")
        self.assertNotIn("\033", self.said.getvalue())

    def test_an_interrupt_stops_the_job_and_so_does_pythons_death(self):
        self.write_job(click_job(train={"epochs": 1_000_000, "log_every": 10}))
        metrics = self.folder / "run/metrics.jsonl"
        for sent, expected in ((signal.SIGINT, r"interrupted at \d+"), (signal.SIGKILL, "^$")):
            shutil.rmtree("run", ignore_errors=True)
            with subprocess.Popen(
                [sys.executable, "-c", ENDLESS],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            ) as python:
                try:
                    wait_for(lambda: metrics.exists() and metrics.stat().st_size)
                finally:
                    python.send_signal(sent)
                self.assertRegex(python.communicate(timeout=30)[0], expected)
            wait_for((self.folder / "run/summary.json").exists)
            self.assertEqual(len(sheaf.Run().predict(self.clicks)), 600)

    def test_growing_tables_are_loaded_back(self):
        model, ids = Ranker(), torch.tensor([0, 1])
        sheaf.export(model, (ids, ids, ids.expand(2, 2)), "model.onnx")
        frame = self.clicks.astype({"user": str, "item": str})
        frame["history"] = [[item, f"old {i % 7}"][: i % 3] for i, item in enumerate(frame["item"])]
        history = {"type": "list", "length": 2}
        job = {
            "data": {"label": "clicked"},
            "features": {"user": "category", "item": "category", "history": history},
            "model": {
                "onnx": Path("model.onnx"),
                "inputs": {n: n for n in ("user", "item", "history")},
            },
        }
        run = sheaf.train(job, data=frame[:400], workers=2, servers=2)
        with self.assertRaisesRegex(sheaf.SheafError, "but the module does not"):
            run.load_into(nn.Linear(1, 1))
        rows = run.load_into(model)
        users, items = rows["users.weight"], rows["items.weight"]
        self.assertEqual(set(users), set(frame["user"][:400]))
        self.assertEqual(rows["bias.weight"], items)
        self.assertEqual(model.users.num_embeddings, len(users) + 1)
        inputs = [
            [users.get(user, 0) for user in frame["user"]],
            [items.get(item, 0) for item in frame["item"]],
            [[items.get(item, 0) for item in (*past, None, None)[:2]] for past in frame["history"]],
        ]
        scores = model.eval()(*map(torch.tensor, inputs)).sigmoid().detach()
        np.testing.assert_allclose(run.predict(frame)["prediction"], scores, atol=1e-5)

    def test_the_readme_trains_a_module_on_a_frame(self):
        (code,) = re.findall("```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
        names = {}
        exec(code, names)
        self.assertEqual(len(names["scores"]), 600)
        self.assertEqual(len(names["model"].users.weight), self.clicks["user"].nunique() + 1)

    def test_pip_installs_it_from_the_checkout_or_from_git(self):
        checkout = self.folder / "checkout"
        shutil.copytree(
            ROOT / "python", checkout / "python", ignore=shutil.ignore_patterns("build")
        )
        shutil.copy(ROOT / "pyproject.toml", checkout, follow_symlinks=False)
        git = ["git", "-C", checkout, "-c", "user.name=a", "-c", "user.email=a@example.com"]
        for words in (["init"], ["add", "."], ["commit", "-m", "a"]):
            self.command(*git, *words)
        version = self.sheaf("--version").stdout.split()[1]
        pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
        for i, source in enumerate([checkout / "python", f"git+{checkout.as_uri()}"]):
            target = self.folder / f"site{i}"
            self.command(*pip, "--no-deps", "--target", target, source)
            self.assertEqual(set(os.listdir(target)), {"sheaf", f"sheaf-{version}.dist-info"})
            self.assertTrue((target / "sheaf/py.typed").exists())
            self.assertTrue((target / "sheaf/_torch/export.py").exists())
