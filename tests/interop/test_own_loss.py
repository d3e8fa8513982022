"""An imported model that works out its own loss, against PyTorch."""

import copy
import json
import warnings

import numpy as np
import torch
import torch.nn.functional as F
from support import SheafCase, losses, runtime_of
from torch import nn

ROWS, BATCH, RATE, IDS = 98, 16, 0.1, 12
INPUTS = ["user", "item", "negative", "price", "stars"]


class Pairwise(nn.Module):
    """Ranks an item above a negative, and also fits its stars. Only `bonus` predicts alone."""

    def __init__(self, reduction=lambda each: each):
        super().__init__()
        self.users, self.items = nn.Embedding(IDS, 3), nn.Embedding(IDS, 3)
        self.rating, self.bonus = nn.Linear(4, 1), nn.Parameter(torch.randn(3))
        self.reduction = reduction

    def forward(self, user, item, negative, price, stars):
        taste = self.users(user)
        score = (taste * self.items(item)).sum(1)
        rated = self.rating(torch.cat([taste, price[:, None]], 1))[:, 0]
        loss = F.softplus((taste * self.items(negative)).sum(1) - score) + (rated - stars) ** 2 / 9
        return score, self.reduction(loss), taste + self.bonus


class OwnLoss(SheafCase):
    def setUp(self):
        super().setUp()
        torch.manual_seed(1)
        self.columns = [*torch.randint(IDS, (3, ROWS)), *(torch.rand(2, ROWS) * 5)]
        self.write_rows("rows.csv", INPUTS)
        self.write_rows("ask.csv", INPUTS[:2])
        self.job = {
            "data": {"train": "rows.csv"},
            "model": {"onnx": "m.onnx", "loss": "loss", "inputs": {name: name for name in INPUTS}},
            "optimizer": {"type": "sgd", "lr": RATE},
            "train": {"batch": BATCH, "shuffle": False, "log_every": 1},
        }
        self.write_job(self.job)

    def write_rows(self, name, columns):
        table = np.stack([self.columns[INPUTS.index(column)] for column in columns], 1)
        np.savetxt(self.folder / name, table, "%.9g", ",", header=",".join(columns), comments="")

    def export(self, model):
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                model,
                tuple(column[:5] for column in self.columns),
                self.folder / "m.onnx",
                input_names=INPUTS,
                output_names=["score", "loss", "taste"],
                dynamic_axes={name: {0: "batch"} for name in INPUTS},
                dynamo=False,
                do_constant_folding=False,
            )
        return model

    def predictions(self, run):
        header, *lines = self.sheaf("predict", run, "ask.csv").stdout.split()
        self.assertEqual(header, "score,taste[0],taste[1],taste[2]")
        return np.array([line.split(",") for line in lines], float)

    def test_it_trains_as_in_pytorch_and_predicts_without_labels(self):
        model = copy.deepcopy(self.export(Pairwise()))
        optimizer, expected = torch.optim.SGD(model.parameters(), RATE), []
        for batch in zip(*(column.split(BATCH) for column in self.columns), strict=True):
            loss = model(*batch)[1].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            expected.append(loss.item())
        score, loss, taste = (each.detach() for each in model(*self.columns))
        pipeline = ["--workers=2", "--set=cluster.stages=2", "--set=cluster.micro_batches=2"]
        for layout in ([], ["--workers=3", "--servers=2"], pipeline):
            with self.subTest(layout):
                run = self.train(*layout)
                np.testing.assert_allclose(losses(run), expected, atol=1e-4)
                outputs = np.column_stack([score, taste])
                np.testing.assert_allclose(self.predictions(run), outputs, atol=1e-4)
                found = json.loads(self.sheaf("eval", run, "rows.csv").stdout)
                self.assertAlmostEqual(found["loss"], loss.mean().item(), delta=1e-4)
                self.assertNotIn("rmse", found)

    def test_with_features_its_export_takes_the_columns_of_the_predictions(self):
        self.export(Pairwise())
        self.write_job(self.job | {"features": {name: {"type": "category"} for name in INPUTS[:3]}})
        run = self.train()
        self.sheaf("export", run, "--onnx", "served.onnx")
        feeds = {
            name: np.array([str(id) for id in column.tolist()], object)
            for name, column in zip(INPUTS[:2], self.columns, strict=False)
        }
        served = runtime_of(self.folder / "served.onnx").run(["score", "taste"], feeds)
        np.testing.assert_allclose(np.column_stack(served), self.predictions(run), atol=1e-5)

    def test_a_column_that_only_the_loss_reads_is_transformed_only_if_listed(self):
        self.export(Pairwise())
        logs = ["--set=data.numeric_transform=log1p"]
        self.assertIn('column "stars"', self.sheaf("train", "job.yaml", *logs).stderr)
        np.testing.assert_array_equal(losses(self.folder / "run"), losses(self.train()))
        listed = self.train(*logs, "--set=data.numeric=[price]")
        self.assertGreater(np.abs(losses(listed) - losses(self.folder / "run")).max(), 0.01)

    def test_what_is_no_loss_for_each_row_is_refused(self):
        self.export(Pairwise(torch.mean))
        for setting, message in (
            ("model.loss=loss", 'reduction="none"'),
            ("model.loss=taste", "one float for each example"),
            ("model.loss=lost", 'one of the outputs: "score", "loss", "taste"'),
            ("data.label=stars", "data.label cannot go with model.loss"),
        ):
            said = self.sheaf("train", "job.yaml", "--set", setting, status=2).stderr
            self.assertIn(message, said)
