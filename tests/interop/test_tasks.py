"""Several tasks in one model, against PyTorch, scikit-learn and onnxruntime."""

import csv
import json
import random
import warnings

import numpy as np
import test_built_in_models as built_in
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from sklearn import metrics
from support import SheafCase, click_job, losses, runtime_of
from torch import nn

import sheaf

ROWS, BATCH, RATE = 162, 32, 0.01  # the last step leaves one of three workers without rows
CLASSES = ["drama", "NA", "a,b"]
TASKS = {
    "click": {"label": "clicked"},
    "genre": {"loss": "softmax", "classes": CLASSES, "weight": 0.5},
    "buy": {"label": "bought", "positive": ["paid"], "weight": 2},
    "stars": {"loss": "mse"},
}
COLUMNS = ["click", *(f"genre:{name}" for name in CLASSES), "buy", "stars"]
WIDTHS = [1, len(CLASSES), 1, 1]
CLUSTER = ["--workers=3", "--servers=2"]
PIPELINE = ["--workers=2", "--set", "cluster.stages=2", "--set", "cluster.micro_batches=3"]


def labels_of(rows):
    """A column for each task, with NaN where a row has no label."""
    readers = {
        "clicked": float,
        "genre": CLASSES.index,
        "bought": "paid".__eq__,
        "stars": lambda text: float(text.replace("NA", "nan")),
    }
    return torch.tensor(
        [
            [read(row[name]) if row[name] else np.nan for name, read in readers.items()]
            for row in rows
        ]
    ).double()


def loss_of(outputs, rows):
    """`outputs` has each task's logits or amounts."""
    functions = [F.binary_cross_entropy_with_logits, F.cross_entropy] * 2
    functions[3] = F.mse_loss
    weights = torch.tensor([float(row["w"]) for row in rows])
    total = 0
    for task, function, y, label in zip(
        TASKS.values(), functions, outputs, labels_of(rows).T, strict=True
    ):
        has = ~label.isnan()
        target = label[has].long() if "classes" in task else label[has]
        each = function(y[has].squeeze(1), target, reduction="none")
        total = total + task.get("weight", 1) * (weights[has] * each).sum()
    return total / len(rows)


def predictions_of(outputs):
    click, genre, buy, stars = outputs
    return torch.cat([click.sigmoid(), genre.softmax(1), buy.sigmoid(), stars], 1).detach()


class Twin(built_in.Twin):
    """The heads of docs/tasks.md."""

    def linear(self, name, x):
        """The plain models' twin takes one column of this layer, so keep them all in that one."""
        y = super().linear(name, x)
        return y[:, None] if name == "head" else y

    def from_fields(self, flat, v, weights, x):
        if self.kind == "mmoe":
            experts = [self.stack(f"expert{e}/hidden", 2, flat) for e in range(3)]
            return [self.task(f"task{t}", flat, experts) for t in range(len(TASKS))]
        if self.kind == "deepfm":
            wide = (
                weights.sum(1) + self.linear("linear", x)[:, 0] + built_in.pair_products(v).sum(1)
            )
            top = torch.cat([self.layers("hidden", flat), wide[:, None]], 1)
            return self.linear("head", top)[:, 0].split(WIDTHS, 1)
        return super().from_fields(flat, v, weights, x).split(WIDTHS, 1)

    def stack(self, name, depth, x):
        for i in range(depth):
            x = self.linear(f"{name}{i}", x).relu()
        return x

    def task(self, name, flat, experts):
        gate = self.linear(f"{name}/gate", flat).softmax(1)
        mixed = sum(gate[:, [e]] * expert for e, expert in enumerate(experts))
        return self.linear(f"{name}/head", self.stack(f"{name}/tower", 1, mixed))


class Imported(nn.Module):
    """It joins a probability and an amount in one output, and has one that no task trains."""

    def __init__(self):
        super().__init__()
        self.slots, self.body = nn.Embedding(5, 3), nn.Linear(4, 8)
        self.heads, self.spare = nn.Linear(8, sum(WIDTHS)), nn.Linear(8, 2)

    def hidden(self, slot, amount):
        return self.body(torch.cat([self.slots(slot), amount[:, None]], 1)).tanh()

    def raw(self, slot, amount):
        return self.heads(self.hidden(slot, amount)).split(WIDTHS, 1)

    def forward(self, slot, amount):
        click, genre, buy, stars = self.raw(slot, amount)
        both = torch.stack([stars[:, 0], click[:, 0].sigmoid()], -1)
        return self.spare(self.hidden(slot, amount)), both, buy[:, 0], genre, genre.softmax(1)


class Tasks(SheafCase):
    def setUp(self):
        super().setUp()
        warnings.simplefilter("ignore")
        draw = random.Random(1)
        self.rows = list(csv.DictReader(self.write_clicks(ROWS).splitlines()))
        for i, row in enumerate(self.rows):
            row["clicked"] = draw.choice(["0", "1", "1", ""])
            row["genre"] = draw.choice([*CLASSES, ""])
            row["bought"] = draw.choice(["paid", "left", ""]) if i >= BATCH else ""
            row["stars"] = draw.choice(["1", "2.5", "-1", "", "NA"])
            row["w"] = draw.choice(["1", "0.5", "2"])
            row["slot"], row["amount"] = draw.randrange(5), draw.randrange(-20, 20) / 8
        with (self.folder / "clicks.csv").open("w") as file:
            writer = csv.DictWriter(file, self.rows[0])
            writer.writeheader()
            writer.writerows(self.rows)
        self.job = click_job(
            tasks=TASKS,
            optimizer={"type": "sgd", "lr": RATE},
            train={"batch": BATCH, "shuffle": False, "log_every": 1},
        )
        del self.job["data"]["label"]
        self.job["data"] |= {"weight": "w", "valid": "clicks.csv"}

    def predict(self, run):
        header, *lines = csv.reader(self.sheaf("predict", run, "clicks.csv").stdout.splitlines())
        self.assertEqual(header, COLUMNS)
        return np.array(lines, float)

    def compare(self, twin, weights, *layouts):
        """Trains the twin, and gives the last layout's run."""
        optimizer, expected = torch.optim.SGD(weights, RATE), []
        for first in range(0, ROWS, BATCH):
            batch = self.rows[first : first + BATCH]
            loss = loss_of(twin(batch), batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            expected.append(loss.item())
        for layout in layouts:
            run = self.train(*layout)
            np.testing.assert_allclose(losses(run), expected, atol=1e-4)
            outputs = twin(self.rows)
            np.testing.assert_allclose(self.predict(run), predictions_of(outputs), atol=1e-4)
            valid = json.loads((run / "summary.json").read_text())["valid"]
            self.assertAlmostEqual(valid["loss_per_row"], loss_of(outputs, self.rows).item(), 4)
        return run

    def check_export(self, run):
        self.sheaf("export", run, "--onnx", "served.onnx")
        runtime = runtime_of(self.folder / "served.onnx")
        types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(int64)": np.int64}
        feeds = {
            each.name: np.array([row[each.name] for row in self.rows]).astype(types[each.type])
            for each in runtime.get_inputs()
        }
        self.assertEqual([each.name for each in runtime.get_outputs()], COLUMNS)
        served = np.stack(runtime.run(None, feeds), 1)
        np.testing.assert_allclose(served, self.predict(run), atol=1e-5)

    def test_built_in_models(self):
        for kind in ("mmoe", "deepfm", "dcn_v2", "dlrm"):
            with self.subTest(kind):
                model = built_in.SHAPE | {"type": kind, "experts": 3, "tower": [6]}
                self.write_job(self.job | {"model": model})
                twin = Twin(self.train("--set", "optimizer.lr=0"), model)
                layouts = [[], PIPELINE, CLUSTER] if kind in ("mmoe", "deepfm") else [CLUSTER]
                self.check_export(self.compare(twin, twin.weights.values(), *layouts))

    def test_metrics(self):
        self.write_job(self.job | {"model": built_in.SHAPE | {"type": "mmoe"}})
        run = self.train(*CLUSTER)
        found = json.loads(self.sheaf("eval", run, "clicks.csv", "--group-by=slot").stdout)
        valid = json.loads((run / "summary.json").read_text())["valid"]
        self.assertEqual((found["rows"], valid["rows"]), (ROWS, ROWS))
        weights = np.array([float(row["w"]) for row in self.rows])
        slots = np.array([row["slot"] for row in self.rows])
        binary = {
            "loss": metrics.log_loss,
            "auc": metrics.roc_auc_score,
            "pr_auc": metrics.average_precision_score,
        }
        classes = {
            "loss": metrics.log_loss,
            "accuracy": lambda y, p, **more: metrics.accuracy_score(y, p.argmax(1), **more),
        }
        amounts = {"loss": metrics.mean_squared_error, "rmse": metrics.root_mean_squared_error}
        for name, scores, p, y in zip(
            TASKS,
            (binary, classes, binary, amounts),
            np.split(self.predict(run), np.cumsum(WIDTHS)[:-1], 1),
            labels_of(self.rows).numpy().T,
            strict=True,
        ):
            has = ~np.isnan(y)
            for report in (found["tasks"][name], valid["tasks"][name]):
                self.assertEqual(report["rows"], has.sum())
                for metric, score in scores.items():
                    expected = score(y[has], p[has].squeeze(), sample_weight=weights[has])
                    self.assertAlmostEqual(report[metric], expected, 5, (name, metric))
            if scores is binary:
                groups = [has & (slots == slot) for slot in range(5)]
                aucs = [binary["auc"](y[g], p[g, 0], sample_weight=weights[g]) for g in groups]
                gauc = np.average(aucs, weights=[g.sum() for g in groups])
                self.assertAlmostEqual(found["tasks"][name]["gauc"], gauc, 6)

    def import_model(self, genre):
        """Gives the module, and leaves its job."""
        torch.manual_seed(1)
        module = Imported()
        names = ["spare", "both", "buy", "logits", "shares"]
        example = (torch.tensor([0, 1]), torch.ones(2))
        sheaf.export(module, example, self.folder / "model.onnx", output_names=names)
        outputs = {"click": "both[1]", "genre": genre, "stars": "both[0]"}
        self.write_job(
            self.job
            | {
                "data": {"train": "clicks.csv", "valid": "clicks.csv", "weight": "w"},
                "features": {"amount": "number"},
                "tasks": {
                    name: task | {"output": outputs.get(name)} for name, task in TASKS.items()
                },
                "model": {"onnx": "model.onnx", "inputs": {"slot": "slot", "amount": "amount"}},
            }
        )
        return module.double()

    def test_an_imported_models_outputs(self):
        for genre, layouts in (("logits", [[], CLUSTER]), ("shares", [PIPELINE])):
            with self.subTest(genre):
                module = self.import_model(genre)

                def twin(rows, module=module):
                    slots = torch.tensor([row["slot"] for row in rows])
                    return module.raw(slots, torch.tensor([row["amount"] for row in rows]).double())

                run = self.compare(twin, module.parameters(), *layouts)
                self.check_export(run)
                self.sheaf("export", run, "--safetensors", "weights.safetensors")
                trained = load_file(self.folder / "weights.safetensors")["heads.weight"]
                np.testing.assert_allclose(trained, module.heads.weight.detach(), atol=1e-4)

    def test_outputs_that_do_not_fit_are_refused(self):
        self.import_model("logits")
        for setting, cause in (
            (
                "tasks.click.output=null",
                "tasks.click.output is missing, but must be NAME or NAME[i]",
            ),
            ("tasks.click.output=bath", '"spare", "both", "buy"'),
            ("tasks.click.output=both", "task click needs one float"),
            ("tasks.click.output=both[2]", "task click needs at least 3 floats"),
            ("tasks.genre.output=both", "task genre needs a whole output of 3 floats"),
            ("tasks.stars.output_kind=probability", "only for loss: bce"),
            ("tasks.stars.label=slot", "names the label"),
        ):
            refusal = self.sheaf("plan", "job.yaml", "--set", setting, status=2)
            self.assertIn(cause, refusal.stderr)
        run = self.train()
        flags = ("--out", run, "--resume", "--set", "tasks.click.output_kind=logit")
        self.assertIn("to resume", self.sheaf("train", "job.yaml", *flags, status=2).stderr)
