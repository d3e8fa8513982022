"""Exported PyTorch models with PyTorch's own results, from SHEAF_TEST_DATA."""

import json
import os
import unittest

import numpy as np
from support import ROOT, SheafCase, losses

CASES = ROOT / os.environ.get("SHEAF_TEST_DATA", "") / "onnx-cases"


@unittest.skipUnless("SHEAF_TEST_DATA" in os.environ, "SHEAF_TEST_DATA is unset")
class Cases(SheafCase):
    def check(self, folder, case, model, expected):
        optimizer = {key.removesuffix("_value"): v for key, v in expected["optimizer"].items()}
        self.write_job(
            {
                "data": {"train": str(folder / "train.csv"), "label": "label"},
                "model": {"onnx": str(folder / model), "inputs": case["inputs"]},
                "loss": case["loss"],
                "optimizer": optimizer,
                "train": {
                    "batch": case["batch"],
                    "epochs": case["epochs"],
                    "shuffle": False,
                    "log_every": 1,
                },
            }
        )
        for layout in ([], ["--workers=3", "--servers=2"]):
            run = self.train(*layout)
            np.testing.assert_allclose(losses(run), expected["losses"], atol=1e-4, rtol=0)
            outputs = self.raw_predictions(run, folder / "train.csv")
            np.testing.assert_allclose(outputs, expected["predictions"], atol=1e-4, rtol=0)

    def test_both_exporters_and_optimizers(self):
        files = sorted(CASES.glob("*/case.json"))
        self.assertTrue(files)
        for file in files:
            case = json.loads(file.read_text())
            for model in ("model.onnx", "model_legacy.onnx"):
                for name, expected in case["runs"].items():
                    with self.subTest(f"{file.parent.name}/{model}, {name}"):
                        self.check(file.parent.resolve(), case, model, expected)
