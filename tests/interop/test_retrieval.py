"""two_tower, against PyTorch from the same first weights, onnxruntime and faiss."""

import collections
import csv
import json
import random
import sys

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from support import BUILD, ROOT, SheafCase, losses, runtime_of
from test_built_in_models import Twin, key

ROWS, BATCH, RATE, TEMPERATURE = 162, 32, 0.02, 0.2  # the last step leaves a worker without rows
CLUSTER = ["--workers=3", "--servers=2"]
COLUMNS = {"query": ["user", "history", "age"], "item": ["item", "genres", "price"]}
JOB = {
    "data": {"train": "train.csv", "valid": "valid.csv", "weight": "weight"},
    "features": {
        "user": {"type": "category"},
        "history": {"type": "list", "separator": "|", "table": "items"},
        "item": {"type": "category", "table": "items"},
        "genres": {"type": "list", "separator": "|", "dim": 3},
        "price": {"type": "number", "transform": "log1p"},
        "age": {"type": "number"},
    },
    "model": {
        "type": "two_tower",
        **COLUMNS,
        "embedding_dim": 4,
        "hidden": [7, 5],
        "init_std": 0.5,
        "temperature": TEMPERATURE,
    },
    "optimizer": {"type": "sgd", "lr": RATE},
    "train": {"batch": BATCH, "shuffle": False, "log_every": 1},
}


def make_rows(seed, count, items):
    """Items repeat within a step, and their other features change from row to row."""
    draw = random.Random(seed)
    return [
        {
            "user": f"u{draw.randrange(9)}",
            "history": "|".join(f"i{draw.randrange(30)}" for _ in range(draw.randrange(4))),
            "item": f"i{int(draw.random() ** 2 * items)}",
            "genres": "|".join(draw.sample("abcde", draw.randrange(3))),
            "price": round(draw.random() * 9, 2),
            "age": round(draw.random(), 2),
            "weight": draw.choice([1, 2]),
        }
        for _ in range(count)
    ]


class Towers(Twin):
    def mean_of(self, variable, table, ids):
        places, weights = self.places[variable], self.weights[variable]
        known = [places[k] for k in (key(table, id) for id in ids if id) if k in places]
        return weights[known].sum(0) / max(len(ids), 1)

    def input_of(self, tower, row):
        shared = "embedding/table"
        if tower == "query":
            history = self.mean_of(shared, "items", row["history"].split("|"))
            ids, number = [self.mean_of(shared, "user", [row["user"]]), history], row["age"]
        else:
            genres = self.mean_of("embedding3/table", "genres", row["genres"].split("|"))
            ids = [self.mean_of(shared, "items", [row["item"]]), genres]
            number = np.log1p(row["price"])
        return torch.cat([*ids, torch.tensor([number], dtype=torch.float64)])

    def vectors(self, tower, rows):
        x = torch.stack([self.input_of(tower, row) for row in rows])
        x = self.linear(f"{tower}/hidden0", x).relu()
        return F.normalize(self.linear(f"{tower}/hidden1", x))

    def weighted_losses(self, rows, counts):
        shares = torch.tensor([max(counts[row["item"]], 1) / counts.total() for row in rows])
        cosines = self.vectors("query", rows) @ self.vectors("item", rows).T
        same = torch.tensor([[a["item"] == b["item"] for b in rows] for a in rows])
        logits = (cosines / TEMPERATURE - shares.log()).masked_fill(
            same.fill_diagonal_(False), -np.inf
        )
        each = F.cross_entropy(logits, torch.arange(len(rows)), reduction="none")
        return each * torch.tensor([row["weight"] for row in rows])


def batches_of(rows):
    return [rows[first : first + BATCH] for first in range(0, len(rows), BATCH)]


class Retrieval(SheafCase):
    def setUp(self):
        super().setUp()
        self.rows = self.write_rows("train.csv", make_rows(1, ROWS, 25))
        self.valid = self.write_rows("valid.csv", make_rows(2, 70, 40))
        self.last_rows = list({row["item"]: row for row in self.rows}.values())
        self.write_job(JOB)

    def write_rows(self, name, rows, columns=None):
        with (self.folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return rows

    def vectors(self, run, tower, rows):
        self.write_rows("ask.csv", rows, COLUMNS[tower])
        header, *lines = self.sheaf("predict", run, "ask.csv", "--tower", tower).stdout.split()
        self.assertEqual(header.split(","), [f"vector[{i}]" for i in range(5)])
        return np.array([line.split(",") for line in lines], float)

    def test_it_trains_as_in_pytorch_alone_and_on_a_cluster(self):
        twin = Towers(self.train("--set=optimizer.lr=0"), JOB["model"])
        counts = collections.Counter(row["item"] for row in self.rows)
        optimizer, expected = torch.optim.SGD(twin.weights.values(), RATE), []
        for batch in batches_of(self.rows):
            loss = twin.weighted_losses(batch, counts).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            expected.append(loss.item())
        with torch.no_grad():
            total = sum(twin.weighted_losses(each, counts).sum() for each in batches_of(self.valid))
            valid_loss = total.item() / sum(row["weight"] for row in self.valid)
            query, item = (twin.vectors(tower, self.valid) for tower in COLUMNS)
        for layout in ([], CLUSTER):
            with self.subTest(layout):
                run = self.train(*layout)
                np.testing.assert_allclose(losses(run), expected, atol=1e-4)
                for found in (
                    json.loads((run / "summary.json").read_text())["valid"],
                    json.loads(self.sheaf("eval", run, "valid.csv").stdout),
                ):
                    self.assertAlmostEqual(found["loss"], valid_loss, delta=1e-4)
                np.testing.assert_allclose(self.vectors(run, "query", self.valid), query, atol=1e-4)
                np.testing.assert_allclose(self.vectors(run, "item", self.valid), item, atol=1e-4)
                cosines = self.raw_predictions(run, "valid.csv")
                np.testing.assert_allclose(cosines, (query * item).sum(1), atol=1e-4)

    def test_recall_and_ndcg_are_those_of_a_faiss_index_of_each_items_last_row(self):
        run = self.train()
        self.write_rows("items.csv", self.last_rows, COLUMNS["item"])
        example = [sys.executable, ROOT / "examples/faiss_index.py", run, "items.csv", "valid.csv"]
        printed = self.command("env", f"SHEAF_PROGRAM={BUILD}/sheaf", *example, "--top=99").stdout
        ranks = np.array(
            [
                best.index(row["item"]) if row["item"] in best else np.inf
                for best, row in zip(csv.reader(printed.split()), self.valid, strict=True)
            ]
        )
        self.assertTrue(np.isinf(ranks).any())
        weights = [row["weight"] for row in self.valid]
        (self.folder / "train.csv").unlink()
        found = json.loads(self.sheaf("eval", run, "valid.csv", "--top=1,10,100").stdout)
        for top in (1, 10, 100):
            hits = ranks < top
            self.assertAlmostEqual(found[f"recall@{top}"], np.average(hits, weights=weights))
            gains = hits / np.log2(ranks + 2)
            self.assertAlmostEqual(found[f"ndcg@{top}"], np.average(gains, weights=weights))

    def test_each_tower_is_exported_with_its_own_columns(self):
        run = self.train("--set=model.batch_norm=true", "--set=model.dropout=0.1")
        feeds = {
            name: np.array([row[name] for row in self.valid], object)
            for name in COLUMNS["query"] + COLUMNS["item"]
        }
        feeds |= {name: feeds[name].astype(np.float32) for name in ("age", "price")}
        items = {id for row in self.rows for id in (row["item"], *row["history"].split("|")) if id}
        ids = {"query": items | {row["user"] for row in self.rows}, "item": items}
        for tower, columns in COLUMNS.items():
            self.sheaf("export", run, "--onnx", f"{tower}.onnx", "--tower", tower)
            runtime = runtime_of(self.folder / f"{tower}.onnx")
            self.assertCountEqual([each.name for each in runtime.get_inputs()], columns)
            (served,) = runtime.run(["vector"], {name: feeds[name] for name in columns})
            np.testing.assert_allclose(served, self.vectors(run, tower, self.valid), atol=1e-5)
            weights = onnx.load(self.folder / f"{tower}.onnx").graph.initializer
            self.assertIn([1 + len(ids[tower]), 4], [list(each.dims) for each in weights])
        self.sheaf("export", run, "--onnx", "both.onnx")
        (served,) = runtime_of(self.folder / "both.onnx").run(None, feeds)
        np.testing.assert_allclose(served, self.raw_predictions(run, "valid.csv"), atol=1e-5)
