"""Exports a PyTorch model, and trains it in both PyTorch and Sheaf."""

import logging
import warnings

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
import torch_models as models
from support import SheafCase, losses

import sheaf

ROWS, BATCH, RATE = 98, 16, 0.1  # the last step leaves one of three workers without rows
CLUSTER = ["--workers=3", "--servers=2"]
BATCHED = {"ids": {0: "batch"}, "dense": {0: "batch"}}
EXPORTERS = {
    "default": {"dynamic_shapes": BATCHED},
    "default, unoptimised": {"dynamic_shapes": BATCHED, "optimize": False},
    "TorchScript": {"dynamo": False, "dynamic_axes": BATCHED},
    "TorchScript, unfolded": {
        "dynamo": False,
        "dynamic_axes": BATCHED,
        "do_constant_folding": False,
        "keep_initializers_as_inputs": True,
    },
}
IDS, DENSE = [f"id{i}" for i in range(models.FIELDS)], [f"x{i}" for i in range(models.DENSE)]


class PyTorchCase(SheafCase):
    def setUp(self):
        super().setUp()
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        onnxruntime.set_default_logger_severity(3)
        torch.manual_seed(1)
        self.ids = torch.randint(models.IDS, (ROWS, models.FIELDS))
        self.dense = torch.randn(ROWS, models.DENSE)
        self.labels = torch.randint(2, (ROWS,)).float()
        self.write_rows()
        self.write_job(
            {
                "data": {"train": "rows.csv", "label": "y"},
                "model": {"onnx": "model.onnx", "inputs": {"ids": IDS, "dense": DENSE}},
                "optimizer": {"type": "sgd", "lr": RATE},
                "train": {"batch": BATCH, "shuffle": False, "log_every": 1},
            }
        )

    def write_rows(self):
        table = torch.cat([self.ids, self.dense, self.labels[:, None]], 1)
        np.savetxt(
            self.folder / "rows.csv",
            table,
            "%.9g",
            ",",
            header=",".join([*IDS, *DENSE, "y"]),
            comments="",
        )

    def export(self, kind, exporter=None, perturb=True, **more):
        """With sheaf.export, or else with one of PyTorch's exporters, which drop zero biases and
        merge equal tensors unless the weights are perturbed."""
        model = kind()
        if not exporter:
            sheaf.export(model, (self.ids[:5], self.dense[:5]), self.folder / "model.onnx")
            return model
        for weight in model.parameters() if perturb else ():
            weight.data += torch.randn_like(weight) / 20
        torch.onnx.export(
            model,
            (self.ids[:5], self.dense[:5]),
            self.folder / "model.onnx",
            input_names=["ids", "dense"],
            verbose=False,
            **EXPORTERS[exporter],
            **more,
        )
        return model

    def assert_trains_alike(self, model, *flags, loss=F.binary_cross_entropy_with_logits):
        optimizer, expected = torch.optim.SGD(model.parameters(), RATE), []
        for ids, dense, labels in zip(
            *(t.split(BATCH) for t in (self.ids, self.dense, self.labels)), strict=True
        ):
            value = loss(model(ids, dense).flatten(), labels)
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            expected.append(value.item())
        batches = zip(self.ids.split(BATCH), self.dense.split(BATCH), strict=True)
        outputs = torch.cat([model.eval()(*batch) for batch in batches]).detach().flatten()
        run = self.train(*flags)
        np.testing.assert_allclose(losses(run), expected, atol=1e-4)
        np.testing.assert_allclose(self.raw_predictions(run, "rows.csv"), outputs, atol=1e-4)
        return run, outputs
