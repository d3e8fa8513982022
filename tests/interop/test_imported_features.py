"""An imported model whose inputs are features: raw ids, lists and vectors, with growing tables."""

import csv
import json
import logging
import random
import warnings

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file
from support import SheafCase, assert_scores, losses
from torch import nn

import sheaf

DIM, LENGTH, ROWS, BATCH, RATE = 4, 3, 150, 32, 0.2
FEATURES = {
    "user": "category",
    "item": "category",
    "history": {"type": "list", "length": LENGTH},
    "site": "category",
    "user_site": {"type": "cross", "of": ["user", "site"]},
    "price": {"type": "number", "transform": "log1p"},
    "content": {"type": "vector", "length": 2},
}
INPUTS = {
    "user": "user",
    "sparse": ["item", "slot", "user_site"],
    "history": "history",
    "dense": ["price", "content", "age"],
}
GROWING = ("users", "items", "item_bias", "pairs")


class Ranker(nn.Module):
    """The item and its history share a table, and `slot` is a plain whole number."""

    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(2, DIM), nn.Embedding(2, DIM)
        self.item_bias, self.pairs = nn.Embedding(2, 1), nn.Embedding(2, DIM)
        self.slots = nn.Embedding(5, DIM)
        self.head = nn.Linear(5 * DIM + 4, 1)

    def forward(self, user, sparse, history, dense):
        item, past = self.items(sparse[:, 0]), self.items(history)
        recency = torch.arange(LENGTH) + 1
        shares = ((past * item[:, None]).mean(2) * recency).masked_fill(history == 0, -9).softmax(1)
        parts = [self.users(user), item, (shares[..., None] * past).sum(1)]
        parts += [self.slots(sparse[:, 1] + 1), self.pairs(sparse[:, 2]), dense]
        count = (history > 0).sum(1, keepdim=True)
        return self.head(torch.cat(parts, 1)) + self.item_bias(sparse[:, 0]) + 0.1 * count


class BagRanker(Ranker):
    def __init__(self, padding):
        super().__init__()
        self.bag = nn.EmbeddingBag(2, DIM, padding_idx=padding)

    def forward(self, user, sparse, history, dense):
        return super().forward(user, sparse, history, dense) + self.bag(history).sum(1, True)


def make_rows(seed, ids):
    draw = random.Random(seed)
    return [
        {
            "user": f"u{draw.randrange(ids)}",
            "item": str(2**63 + draw.randrange(ids)),
            "history": "|".join(
                str(2**63 + draw.randrange(ids + 5)) for _ in range(draw.randrange(6))
            ),
            "site": draw.choice("ab"),
            "slot": draw.randrange(4),
            "price": draw.randrange(9),
            "content": f"{draw.random():.2f} {draw.random():.2f}",
            "age": draw.randrange(3),
            "y": draw.randrange(2),
        }
        for _ in range(ROWS)
    ]


class ImportedFeatures(SheafCase):
    def write_rows(self, name, rows):
        with (self.folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return rows

    def export(self, model, **how):
        """With sheaf.export, unless `how` has options for PyTorch's own exporter."""
        ones = torch.ones(2, 3, dtype=torch.long)
        example = (ones[:, 0].clone(), ones, ones.clone(), torch.ones(2, 4))
        path = self.folder / "model.onnx"
        if how:
            logging.disable(logging.WARNING)
            axes = "dynamic_shapes" if how["dynamo"] else "dynamic_axes"
            how |= {axes: {name: {0: "batch"} for name in INPUTS}, "verbose": False}
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(model.eval(), example, path, input_names=list(INPUTS), **how)
        else:
            sheaf.export(model, example, path)
        self.write_job(
            {
                "data": {"train": "train.csv", "label": "y"},
                "features": FEATURES,
                "model": {"onnx": "model.onnx", "inputs": INPUTS},
                "optimizer": {"type": "sgd", "lr": RATE},
                "train": {"batch": BATCH, "shuffle": False, "log_every": 1},
            }
        )

    def vectors_of(self, run):
        self.sheaf("export", run, "--embeddings", run / "vectors")
        files = {name: run / f"vectors/{name}.weight.jsonl" for name in GROWING}
        return {
            name: {
                row["id"]: row["vector"] for row in map(json.loads, path.read_text().splitlines())
            }
            for name, path in files.items()
        }

    def grow(self, model, first):
        """Gives the model a row for each id, and gives a function from rows to its inputs."""
        numbers = {}
        for name, vectors in first.items():
            ids = first["items"] if name == "item_bias" else vectors
            width = 1 if name == "item_bias" else DIM
            weights = torch.tensor([[0.0] * width] + [vectors.get(id, [0.0] * width) for id in ids])
            setattr(model, name, nn.Embedding.from_pretrained(weights, False, padding_idx=0))
            numbers[name] = {id: i + 1 for i, id in enumerate(ids)}

        def inputs_of(row):
            past = [numbers["items"][id] for id in row["history"].split("|") if id][-LENGTH:]
            pair = numbers["pairs"][f"{row['user']}|{row['site']}"]
            return (
                numbers["users"][row["user"]],
                [numbers["items"][row["item"]], row["slot"], pair],
                past + [0] * (LENGTH - len(past)),
                [float(np.log1p(row["price"])), *map(float, row["content"].split()), row["age"]],
            )

        return lambda rows: map(torch.tensor, zip(*map(inputs_of, rows), strict=True))

    def assert_served(self, run):
        rows = self.write_rows("ask.csv", make_rows(2, 16)[:40])
        texts = ("user", "item", "history", "site")
        feeds = {name: np.array([row[name] for row in rows], object) for name in texts}
        feeds |= {name: np.array([row[name] for row in rows], "f") for name in ("price", "age")}
        feeds["slot"] = np.array([row["slot"] for row in rows])
        feeds["content"] = np.array([row["content"].split() for row in rows], "f")
        self.sheaf("export", run, "--onnx", "served.onnx")
        onnx.checker.check_model(self.folder / "served.onnx")
        expected = np.array(self.sheaf("predict", run, "ask.csv").stdout.split()[1:], float)
        assert_scores(self.folder / "served.onnx", feeds, expected)

    def test_an_embedding_bag_pools_a_list_of_raw_ids(self):
        self.write_rows("train.csv", make_rows(1, 12))
        for padding, how in ((None, {"dynamo": False}), (0, {"dynamo": True}), (0, {})):
            self.export(BagRanker(padding), **how)
            self.assert_served(self.train("--workers=3", "--servers=2"))

    def test_it_trains_as_in_pytorch_and_is_served_from_raw_columns(self):
        rows = self.write_rows("train.csv", make_rows(1, 10))
        for how in ({}, {"dynamo": False, "opset_version": 13}):
            with self.subTest(how):
                torch.manual_seed(0)
                model = Ranker()
                self.export(model, **how)
                deviation = model.items.weight.std(correction=0).item()
                first = self.vectors_of(self.train("--set=optimizer.lr=0"))
                self.assertEqual([len(first[name]) for name in GROWING], [10, 15, 10, 20])
                self.assertAlmostEqual(np.std([*first["items"].values()]) / deviation, 1, delta=0.3)
                inputs_of = self.grow(model, first)
                optimizer = torch.optim.SGD(model.parameters(), RATE)
                expected = []
                for batch in (rows[at : at + BATCH] for at in range(0, ROWS, BATCH)):
                    labels = torch.tensor([[float(row["y"])] for row in batch])
                    loss = F.binary_cross_entropy_with_logits(model(*inputs_of(batch)), labels)
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    expected.append(loss.item())
                scores = model(*inputs_of(rows)).detach().ravel()
                cached = ["--servers=1", "--set=cluster.cache_rows=64"]
                for flags in ([], cached, ["--workers=3", "--servers=2"]):
                    run = self.train(*flags)
                    np.testing.assert_allclose(losses(run), expected, atol=2e-5)
                    predicted = self.raw_predictions(run, "train.csv")
                    np.testing.assert_allclose(predicted, scores, atol=1e-4)
                self.assert_served(run)
        unseen = json.loads(self.sheaf("eval", run, "ask.csv").stdout)["unseen"]
        new_users = [int(row["user"][1:]) >= 10 for row in make_rows(2, 16)[:40]]
        self.assertAlmostEqual(unseen["user"], np.mean(new_users))
        self.sheaf("export", run, "--safetensors", "weights")
        weights = load_file(self.folder / "weights")
        self.assertEqual(weights["items.weight"].shape, (15, DIM))
        self.assertTrue((weights["items.weight:keys"] > 0).all())

    def test_any_other_use_of_a_key_is_refused(self):
        def misusing(term):
            class Misuse(Ranker):
                def forward(self, user, sparse, history, dense):
                    return super().forward(user, sparse, history, dense) + term(self, user, sparse)

            return Misuse()

        cases = [
            (
                lambda m, user, _: m.users(user % 2)[:, :1],
                'computes with the ids of feature "user"',
            ),
            (lambda m, user, _: (user != -1)[:, None], "compared with 0"),
            (lambda m, _, sparse: sparse.float()[:, 1:2], 'ids of feature "item"'),
            (
                lambda m, _, sparse: m.users(sparse[:, 1])[:, :1],
                "also indexes it with whole numbers",
            ),
            (lambda m, *_: m.users.weight.sum(), "other than by looking rows up"),
        ]
        for term, message in cases:
            with self.subTest(message):
                self.export(misusing(term))
                self.assertIn(message, self.sheaf("plan", "job.yaml", status=2).stderr)
        self.export(Ranker())
        for setting, message in [
            ("model.freeze=users.*", "it is frozen"),
            ("features.history.length=null", "features.history.length is missing"),
            ("features.user.dim=3", "cannot go with model.onnx"),
            ("features.spare=number", "feeds no input"),
            ("features.price=category", 'feature "price" gives keys'),
            ("features.history.length=4", "gives it 4 columns"),
        ]:
            self.assertIn(
                message, self.sheaf("plan", "job.yaml", "--set", setting, status=2).stderr
            )
