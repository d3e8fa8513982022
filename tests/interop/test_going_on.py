"""Training that goes on: the two example pipelines, and imported models under --from."""

import json
import warnings

import numpy as np
import torch
from support import BUILD, ROOT, SheafCase
from torch import nn


class Ranker(nn.Module):
    """Takes the ids of `names`, and then a matrix of numbers."""

    def __init__(self, names, numbers):
        super().__init__()
        self.tables = nn.ModuleDict({name: nn.Embedding(2, 4) for name in names})
        self.hidden, self.head = nn.Linear(4 * len(names) + numbers, 6), nn.Linear(6, 1)

    def forward(self, *inputs):
        parts = [table(ids) for table, ids in zip(self.tables.values(), inputs, strict=False)]
        parts = [part.mean(1) if part.dim() == 3 else part for part in parts]
        return self.head(self.hidden(torch.cat([*parts, inputs[-1]], 1)).relu())


class GoingOn(SheafCase):
    def write_model(self, names, numbers):
        ones = torch.ones(2, 3, dtype=torch.long)
        example = [ones.clone() if name == "tags" else ones[:, 0].clone() for name in names]
        inputs = [*names, "dense"]
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Ranker(names, len(numbers)),
                (*example, torch.ones(2, len(numbers))),
                self.folder / "model.onnx",
                input_names=inputs,
                dynamic_axes={name: {0: "batch"} for name in inputs},
                dynamo=False,
            )
        tags = {"type": "list", "length": 3}
        features = {name: tags if name == "tags" else "category" for name in names}
        features |= {name: {"type": "number", "transform": "log1p"} for name in numbers}
        self.write_job(
            {
                "data": {"train": "clicks.csv", "label": "clicked"},
                "features": features,
                "model": {
                    "onnx": "model.onnx",
                    "inputs": {n: n for n in names} | {"dense": numbers},
                },
                "optimizer": {"type": "adam", "lr": 0.02},
                "train": {"batch": 50, "shuffle": False},
            }
        )

    def test_an_imported_model_goes_on_by_days_and_by_following(self):
        header, *rows = self.write_clicks(400).splitlines(keepends=True)
        (self.folder / "inbox").mkdir()
        (self.folder / "first.csv").write_text(header + "".join(rows[:200]))
        (self.folder / "inbox/second.csv").write_text(header + "".join(rows[200:]))
        self.write_model(["item", "tags"], ["price"])
        layout = ["--workers", "2", "--in-process"]
        whole = self.raw_predictions(self.train(*layout), "clicks.csv")
        first = self.train(*layout, "--set", "data.train=first.csv")
        for how in ("data.follow=false", "data.follow=true"):
            keys = ["--set", "data.train=inbox", "--set", how, "--set", "train.steps=4"]
            second = self.train(*layout, "--from", first, *keys)
            np.testing.assert_array_equal(self.raw_predictions(second, "clicks.csv"), whole)
            self.sheaf("export", second, "--onnx", second / "served.onnx")

    def test_features_added_to_an_imported_model_start_without_effect(self):
        self.write_clicks(400)
        self.write_model(["item", "tags"], ["price"])
        first = self.train()
        self.write_model(["site", "item", "hour", "tags"], ["views", "price"])
        still = ["--set", "optimizer.lr=0", "--set", "train.steps=1"]
        done = self.sheaf("train", "job.yaml", "--from", first, *still)
        self.assertIn("features added: site, hour, views", done.stderr)
        self.assertIn("tables.site.weight, tables.hour.weight", done.stderr)
        np.testing.assert_allclose(
            self.raw_predictions("run", "clicks.csv"),
            self.raw_predictions(first, "clicks.csv"),
            atol=1e-5,
        )
        frozen = ["--out", "frozen", "--set", "model.freeze=[head.*]"]
        done = self.sheaf("train", "job.yaml", "--from", first, *frozen, status=2)
        self.assertIn("the run to start from has trained it", done.stderr)

    def test_the_daily_example_improves_and_gains_a_feature(self):
        self.command(ROOT / "examples/daily.sh", BUILD, self.folder / "daily")
        runs = [self.folder / f"daily/runs/day{day}" for day in (1, 2, 3)]
        auc = [json.loads((run / "summary.json").read_text())["valid"]["auc"] for run in runs]
        self.assertEqual(auc, sorted(auc))
        self.assertTrue((self.folder / "daily/model.onnx").exists())

    def test_the_streaming_example_serves_each_file(self):
        done = self.command(ROOT / "examples/streaming.sh", BUILD, self.folder / "streaming")
        replies = [json.loads(line) for line in done.stdout.splitlines() if "model_version" in line]
        self.assertEqual([reply["model_version"] for reply in replies], ["20", "40", "60"])
        self.assertEqual(len({reply["outputs"][0]["data"][0] for reply in replies}), 3)
