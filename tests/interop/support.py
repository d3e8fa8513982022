"""Runs the built program in a scratch folder, and reads what it leaves."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("SHEAF_BUILD", "build")).resolve()

# The tests, and the programs that they start, use this checkout's package and program.
sys.path.insert(0, str(ROOT / "python"))
os.environ.update(PYTHONPATH=str(ROOT / "python"), SHEAF_PROGRAM=str(BUILD / "sheaf"))


class SheafCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.runs = 0

    def command(self, *words, status=0):
        done = subprocess.run(
            [str(word) for word in words],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def sheaf(self, *words, status=0):
        return self.command(BUILD / "sheaf", *words, status=status)

    def write_job(self, job):
        (self.folder / "job.yaml").write_text(json.dumps(job))

    def train(self, *flags):
        self.runs += 1
        run = self.folder / f"run{self.runs}"
        self.sheaf("train", "job.yaml", "--out", run, *flags)
        return run

    def raw_predictions(self, run, data):
        return np.array(self.sheaf("predict", run, data, "--raw").stdout.split()[1:], float)

    def write_clicks(self, rows):
        text = self.command(BUILD / "examples/generate_clicks", rows).stdout
        (self.folder / "clicks.csv").write_text(text)
        return text


def losses(run):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return np.array([line["loss"] for line in lines if "loss" in line])


def runtime_of(model):
    """Without graph optimisation, which would remove dropout. `model` is a path or bytes."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def assert_scores(path, feeds, expected, tolerance=1e-5):
    """onnxruntime gives each row its number both in a batch and alone."""
    runtime = runtime_of(path)
    alone = [
        runtime.run(None, {name: cells[row : row + 1] for name, cells in feeds.items()})[0].item()
        for row in range(len(expected))
    ]
    for scores in (runtime.run(None, feeds)[0].ravel(), alone):
        np.testing.assert_allclose(scores, expected, tolerance, tolerance)


def click_job(**sections):
    data = {
        "train": "clicks.csv",
        "label": "clicked",
        "categorical": ["user", "item", "site"],
        "multi_hot": {"tags": "|"},
        "numeric": ["views", "price"],
        "numeric_transform": "log1p",
    }
    return {"data": data, "model": {"type": "fm"}, **sections}
