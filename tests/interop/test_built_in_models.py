"""The built-in models and optimizers, against PyTorch from the same first weights."""

import csv

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from safetensors.torch import load_file
from support import SheafCase, click_job, losses

DIM, BATCH, ROWS = 4, 32, 330
SHAPE = {"embedding_dim": DIM, "hidden": [11, 7], "bottom": [5], "init_std": 0.1}


def key(column, text):
    return xxhash.xxh3_64_intdigest(text.encode(), xxhash.xxh3_64_intdigest(column.encode()))


class Twin:
    """A model as docs/jobs.md defines it, in float64, with the weights of a run."""

    def __init__(self, run, model):
        self.kind, self.norm, self.training = model["type"], model.get("batch_norm"), True
        self.weights, self.places = {}, {}
        (shard,) = run.glob("checkpoints/*/shard-0.safetensors")
        for label, tensor in load_file(shard).items():
            name, part = label.split(":")
            if part == "keys":
                self.places[name] = {k % 2**64: i for i, k in enumerate(tensor.tolist())}
            else:
                weights = tensor if part == "rows" else tensor[0]
                self.weights[name] = weights.double().requires_grad_("running" not in name)

    def rows_of(self, table, keys):
        return self.weights[table][[self.places[table][k] for k in keys]]

    def fields(self, row):
        single = [key(column, row[column]) for column in ("user", "item", "site")]
        bag = self.rows_of("bags/table", [key("tags", t) for t in row["tags"].split("|") if t])
        mean = bag.sum(0, keepdim=True) / max(len(bag), 1)
        return torch.cat([self.rows_of("embedding/table", single), mean])

    def linear(self, name, x):
        weight = self.weights[f"{name}/weight"].view(-1, x.shape[1])
        return F.linear(x, weight, self.weights[f"{name}/bias"])

    def layers(self, name, x):
        for i in range(len(SHAPE[name])):
            x = self.linear(f"{name}{i}", x)
            if self.norm:
                parts = ("running_mean", "running_variance", "norm_scale", "norm_bias")
                x = F.batch_norm(x, *(self.weights[f"{name}{i}/{p}"] for p in parts), self.training)
            x = x.relu()
        return x

    def __call__(self, rows):
        found = torch.stack([self.fields(row) for row in rows])
        x = torch.tensor([[float(r["views"]), float(r["price"])] for r in rows]).double().log1p()
        v = found[:, :, :DIM]
        return self.from_fields(torch.cat([v.flatten(1), x], 1), v, found[:, :, -1], x)

    def from_fields(self, flat, v, weights, x):
        if self.kind == "dcn_v2":
            crossed = flat
            for i in range(2):
                crossed = flat * self.linear(f"cross{i}", crossed) + crossed
            return self.linear("head", torch.cat([crossed, self.layers("hidden", flat)], 1))[:, 0]
        if self.kind == "dlrm":
            b = self.linear("bottom_out", self.layers("bottom", x)).relu()
            top = torch.cat([b, pair_products(torch.cat([b[:, None], v], 1))], 1)
            return self.linear("head", self.layers("hidden", top))[:, 0]
        y = weights.sum(1) + self.linear("linear", x)[:, 0]
        if self.kind in ("fm", "deepfm"):
            y = y + pair_products(v).sum(1)
        if self.kind in ("wide_deep", "deepfm"):
            y = y + self.linear("head", self.layers("hidden", flat))[:, 0]
        return y


def pair_products(v):
    i, j = torch.tril_indices(v.shape[1], v.shape[1], -1)
    return (v[:, i] * v[:, j]).sum(2)


class AgainstPyTorch(SheafCase):
    def compare(self, model, optimizer, make, *layout, schedule=None):
        """Tables train by plain SGD, where touching only a step's rows changes nothing."""
        rows = list(csv.DictReader(self.write_clicks(ROWS).splitlines()))
        train = {"batch": BATCH, "shuffle": False, "log_every": 1}
        sparse = {"type": "sgd", "lr": 0.2, "momentum": 0, "weight_decay": 0}
        self.write_job(
            click_job(model=SHAPE | model, optimizer=optimizer | {"sparse": sparse}, train=train)
        )
        twin = Twin(self.train("--set", "optimizer={type: sgd, lr: 0}"), model)
        for name, tensor in twin.weights.items():
            if "running" in name:
                tensor.fill_("variance" in name)
        tables = [twin.weights[name] for name in twin.places]
        dense = [
            w for name, w in twin.weights.items() if w.requires_grad and name not in twin.places
        ]
        optimizers = [make(dense), torch.optim.SGD(tables, 0.2)]
        schedules = [schedule(each) for each in optimizers if schedule]
        expected = []
        for first in range(0, ROWS, BATCH):
            batch = rows[first : first + BATCH]
            labels = torch.tensor([float(row["clicked"]) for row in batch]).double()
            loss = F.binary_cross_entropy_with_logits(twin(batch), labels)
            loss.backward()
            expected.append(loss.item())
            for each in optimizers:
                each.step()
                each.zero_grad()
            for each in schedules:
                each.step()
        run = self.train(*layout)
        twin.training = False
        np.testing.assert_allclose(losses(run), expected, atol=2e-5)
        np.testing.assert_allclose(
            self.raw_predictions(run, "clicks.csv"), twin(rows).detach(), atol=1e-4
        )

    def test_every_model_on_a_cluster(self):
        for kind in ("lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm"):
            with self.subTest(kind):
                self.compare(
                    {"type": kind},
                    {"type": "sgd", "lr": 0.05},
                    lambda p: torch.optim.SGD(p, 0.05),
                    "--workers=3",
                    "--servers=2",
                )

    def test_batch_norm_alone_and_on_a_cluster(self):
        for layout in ((), ("--workers=3", "--servers=2")):
            with self.subTest(layout):
                self.compare(
                    {"type": "dlrm", "batch_norm": True},
                    {"type": "sgd", "lr": 0.05},
                    lambda p: torch.optim.SGD(p, 0.05),
                    *layout,
                )

    def test_every_optimizer(self):
        optim = torch.optim
        cases = [
            (
                {"type": "sgd", "lr": 0.02, "momentum": 0.9, "weight_decay": 0.1},
                lambda p: optim.SGD(p, 0.02, 0.9, weight_decay=0.1),
            ),
            ({"type": "adagrad"}, optim.Adagrad),
            (
                {"type": "adagrad", "lr": 0.1, "initial_accumulator": 0.1},
                lambda p: optim.Adagrad(p, 0.1, initial_accumulator_value=0.1),
            ),
            ({"type": "adam"}, optim.Adam),
            (
                {
                    "type": "adam",
                    "lr": 0.01,
                    "betas": [0.5, 0.9],
                    "eps": 0.001,
                    "weight_decay": 0.1,
                },
                lambda p: optim.Adam(p, 0.01, (0.5, 0.9), 0.001, 0.1),
            ),
            ({"type": "adamw", "lr": 0.02}, lambda p: optim.AdamW(p, 0.02)),
        ]
        for settings, make in cases:
            with self.subTest(settings):
                self.compare({"type": "deepfm"}, settings, make)

    def test_schedules(self):
        rates = torch.optim.lr_scheduler

        def warm_then_cosine(each):
            parts = [rates.LinearLR(each, 1 / 3, total_iters=2), rates.CosineAnnealingLR(each, 8)]
            return rates.SequentialLR(each, parts, [3])

        cases = [
            ({"type": "cosine", "warmup_steps": 3}, warm_then_cosine),
            ("cosine", lambda each: rates.CosineAnnealingLR(each, 11)),
            (
                {"type": "cosine", "steps": 30, "min_lr": 0.01},
                lambda each: rates.CosineAnnealingLR(each, 30, 0.01),
            ),
            (
                {"type": "step", "step_size": 4, "gamma": 0.5},
                lambda each: rates.StepLR(each, 4, 0.5),
            ),
        ]
        for settings, schedule in cases:
            with self.subTest(settings):
                self.compare(
                    {"type": "deepfm"},
                    {"type": "adamw", "lr": 0.02, "schedule": settings},
                    lambda p: torch.optim.AdamW(p, 0.02),
                    "--workers=2",
                    schedule=schedule,
                )

    def test_feature_values_as_in_a_factorisation_machine(self):
        """libsvm pairs all features, and libffm the sums of its fields."""
        draw = np.random.default_rng(2)
        x = torch.tensor((draw.normal(size=(40, 6)) * (draw.random((40, 6)) < 0.6)).round(2))
        y = torch.tensor(draw.integers(0, 2, 40)).double()
        for form, size in (("libsvm", 1), ("libffm", 2)):
            field = [f"{i // 2}:" if form == "libffm" else "" for i in range(6)]
            lines = [
                " ".join(f"{field[i]}{i}:{v}" for i, v in enumerate(row) if v) for row in x.tolist()
            ]
            labelled = (f"{label:.0f} {line}\n" for label, line in zip(y, lines, strict=True))
            (self.folder / "rows").write_text("".join(labelled))
            self.write_job(
                {
                    "data": {"train": "rows", "format": form},
                    "model": SHAPE | {"type": "fm"},
                    "optimizer": {"type": "sgd", "lr": 0.5},
                    "train": {"epochs": 10, "log_every": 1},
                }
            )
            twin = Twin(self.train("--set=optimizer.lr=0", "--set=train.epochs=1"), {"type": "fm"})
            columns = [f"field{i // 2}" if form == "libffm" else "features" for i in range(6)]
            optimizer = torch.optim.SGD(twin.weights.values(), 0.5)
            expected = []
            for _ in range(10):
                rows = twin.rows_of("bags/table", [key(c, str(i)) for i, c in enumerate(columns)])
                fields = (x[:, :, None] * rows).view(40, -1, size, DIM + 1).sum(2)
                logits = fields[:, :, -1].sum(1) + pair_products(fields[:, :, :DIM]).sum(1)
                loss = F.binary_cross_entropy_with_logits(logits + twin.weights["linear/bias"], y)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                expected.append(loss.item())
            np.testing.assert_allclose(losses(self.train("--workers=2")), expected, atol=2e-5)
