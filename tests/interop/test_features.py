"""Every type of feature, against PyTorch from the same first weights, and served by onnxruntime."""

import bisect
import csv
import json
import math
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import torch
import torch.nn.functional as F
from support import SheafCase, assert_scores, losses
from test_built_in_models import DIM, SHAPE, Twin, key

ROWS, BATCH, RATE = 200, 32, 0.1
FEATURES = {
    "user": {"type": "category", "column": "user_id"},
    "item": {"type": "category", "table": "items"},
    "band": {"type": "category", "column": "price", "buckets": 4},
    "age": {"type": "category", "buckets": [18, 30.5, 60]},
    "hour": {"type": "category", "column": "at", "time": "hour"},
    "weekday": {"type": "category", "column": "at", "time": "weekday"},
    "month": {"type": "category", "column": "at", "time": "month"},
    "item_band": {"type": "cross", "of": ["item", "band"]},
    "site": {"type": "category", "dim": 2},
    "history": {
        "type": "list",
        "table": "items",
        "length": 4,
        "pooling": "attention",
        "query": "item",
    },
    "tags": {"type": "list", "separator": ";"},
    "topics": {"type": "list", "weighted": True, "length": 3},
    "words": {"type": "list", "weighted": True, "pooling": "sum", "dim": 2},
    "price": {"type": "number", "transform": "standardize"},
    "views": {"type": "number", "transform": "log1p"},
    "content": {"type": "vector", "length": 3},
}
KINDS = ("lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm")
NOT_A_TIME = np.iinfo(np.int64).min


def make_rows(seed, count, ids=12):
    draw = random.Random(seed)

    def maybe(value):
        return value if draw.random() < 0.85 else None

    def some(make):
        return [make() for _ in range(draw.randrange(7))]

    def weighted():
        return draw.choice(["a", "b c", "x:y", "é", "7"]), round(draw.uniform(-1, 3), 2)

    return [
        {
            "user_id": f"u{draw.randrange(ids)}",
            "item": draw.randrange(ids),
            "site": draw.choice(["a", "b|c", ""]),
            "price": maybe(round(draw.gauss(50, 9), 2)),
            "views": maybe(draw.randrange(-5, 2000)),
            "age": maybe(draw.choice([5, 18, 30.4, 30.5, 61])),
            "at": maybe(draw.choice([1, -1]) * draw.randrange(2 * 10**8, 4 * 10**9)),
            "history": some(lambda: draw.randrange(ids)),
            "tags": some(lambda: draw.choice(["red", "sci fi", "it's", "a, b", "9"])),
            "topics": some(weighted),
            "words": some(weighted),
            "content": maybe([round(draw.gauss(0, 1), 3) for _ in range(3)]),
            "y": draw.randrange(2),
        }
        for _ in range(count)
    ]


def as_text(row, number):
    """Each row has its lists and its time in another of the forms that tools print."""

    def pick(*forms):
        return forms[number % len(forms)]

    def spelled(items, separator):
        plain = separator.join(map(str, items))
        postgres = "{" + ",".join(json.dumps(x, ensure_ascii=False) for x in items) + "}"
        return pick(plain, repr(items), str(np.array(items)), postgres, plain)

    cells = {name: "" if cell is None else cell for name, cell in row.items()}
    cells["item"] = pick(row["item"], float(row["item"]), f"{row['item']:.18e}")
    cells["history"], cells["tags"] = spelled(row["history"], "|"), spelled(row["tags"], ";")
    cells["content"] = spelled(row["content"] or [], " ")
    for name in ("topics", "words"):
        cells[name] = spelled([f"{id}:{weight}" for id, weight in row[name]], "|")
    if row["at"] is not None:
        moment = datetime.fromtimestamp(row["at"], timezone(timedelta(hours=-7, minutes=-30)))
        in_utc = f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}.25"
        cells["at"] = pick(row["at"], row["at"] * 1000 + 999, moment.isoformat(), in_utc)
    return cells


class FeatureTwin(Twin):
    """The model of FEATURES, as docs/features.md defines it."""

    def __init__(self, run, kind, rows):
        super().__init__(run, {"type": kind})
        prices = sorted(row["price"] for row in rows if row["price"] is not None)
        self.edges = [prices[len(prices) * i // 4] for i in (1, 2, 3)]
        self.mean, self.deviation = np.mean(prices), np.std(prices)

    def single_ids(self, row):
        def bucket(edges, x):
            return "" if x is None else bisect.bisect_right(edges, x)

        moment = row["at"] and datetime.fromtimestamp(row["at"], UTC)
        ids = [
            ("user", row["user_id"]),
            ("items", row["item"]),
            ("band", bucket(self.edges, row["price"])),
            ("age", bucket([18, 30.5, 60], row["age"])),
            ("hour", moment.hour if moment else ""),
            ("weekday", moment.weekday() if moment else ""),
            ("month", moment.month if moment else ""),
        ]
        keys = [key(table, str(id)) for table, id in ids]
        return [*keys, key("item_band", f"+{keys[1]:016x}+{keys[2]:016x}")]

    def bag(self, variable, table, ids):
        return self.rows_of(variable + "/table", [key(table, str(id)) for id in ids])

    def weighted(self, variable, table, items):
        factors = torch.tensor([weight for _, weight in items]).double()
        return factors @ self.bag(variable, table, [id for id, _ in items]), factors.abs().sum()

    def attend(self, query, items):
        mean = items.sum(0) / max(len(items), 1)
        if self.kind == "lr":
            return mean
        q, v = query[:DIM].expand(len(items), DIM), items[:, :DIM]
        hidden = self.linear("bags/attention", torch.cat([q, v, q - v, q * v], 1)).relu()
        return torch.cat([(self.linear("bags/score", hidden) * v).sum(0), mean[DIM:]])

    def fields(self, row):
        """Those of the model's width, and the two narrow ones."""
        single = self.rows_of("embedding/table", self.single_ids(row))
        history = self.attend(single[1], self.bag("embedding", "items", row["history"][-4:]))
        tags = self.bag("bags", "tags", row["tags"]).sum(0) / max(len(row["tags"]), 1)
        topics, total = self.weighted("bags", "topics", row["topics"][-3:])
        site = self.bag("embedding2", "site", [row["site"]])[0]
        words, _ = self.weighted("embedding2", "words", row["words"])
        wide = torch.cat([single, torch.stack([history, tags, topics / (total or 1)])])
        return wide, torch.stack([site, words])

    def numbers(self, row):
        price = 0 if row["price"] is None else (row["price"] - self.mean) / self.deviation
        views = math.copysign(math.log1p(abs(row["views"] or 0)), row["views"] or 0)
        return [price, views, *(row["content"] or [0, 0, 0])]

    def __call__(self, rows):
        wide, narrow = map(torch.stack, zip(*map(self.fields, rows), strict=True))
        x = torch.tensor([self.numbers(row) for row in rows], dtype=torch.float64)
        flat = torch.cat([wide[:, :, :DIM].flatten(1), narrow[:, :, :2].flatten(1), x], 1)
        if self.kind in ("fm", "deepfm", "dlrm"):
            projections = [self.weights[f"{name}/projection"] for name in ("embedding.1", "bags.3")]
            projected = [narrow[:, i, :2] @ p.view(2, DIM) for i, p in enumerate(projections)]
            paired = torch.cat([wide[:, :, :DIM], torch.stack(projected, 1)], 1)
        else:
            paired = None
        return self.from_fields(flat, paired, torch.cat([wide[:, :, -1], narrow[:, :, -1]], 1), x)


class Features(SheafCase):
    def write_rows(self, name, rows):
        cells = [as_text(row, number) for number, row in enumerate(rows)]
        with (self.folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(cells[0]))
            writer.writeheader()
            writer.writerows(cells)
        return cells

    def write_features_job(self, kind, features=FEATURES):
        self.write_job(
            {
                "data": {"train": "train.csv", "label": "y"},
                "features": features,
                "model": SHAPE | {"type": kind},
                "optimizer": {"type": "sgd", "lr": RATE},
                "train": {"batch": BATCH, "shuffle": False, "log_every": 1},
            }
        )

    def test_every_model_trains_as_its_twin_alone_and_split(self):
        rows = make_rows(1, ROWS)
        self.write_rows("train.csv", rows)
        for kind in KINDS:
            with self.subTest(kind):
                self.write_features_job(kind)
                twin = FeatureTwin(self.train("--set=optimizer.lr=0"), kind, rows)
                optimizer = torch.optim.SGD(twin.weights.values(), RATE)
                expected = []
                for first in range(0, ROWS, BATCH):
                    batch = rows[first : first + BATCH]
                    labels = torch.tensor([row["y"] for row in batch]).double()
                    loss = F.binary_cross_entropy_with_logits(twin(batch), labels)
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    expected.append(loss.item())
                scores = twin(rows).detach()
                for flags in ([], ["--workers=3", "--servers=2"]):
                    run = self.train(*flags)
                    np.testing.assert_allclose(losses(run), expected, atol=2e-5)
                    predicted = self.raw_predictions(run, "train.csv")
                    np.testing.assert_allclose(predicted, scores, atol=1e-4)

    def assert_served(self, run, feeds):
        self.sheaf("export", run, "--onnx", "model.onnx")
        expected = np.array(self.sheaf("predict", run, "ask.csv").stdout.split()[1:], float)
        self.assertGreater(expected.std(), 0.01)
        assert_scores(self.folder / "model.onnx", feeds, expected)

    def test_onnxruntime_gives_predicts_numbers_from_raw_columns(self):
        self.write_rows("train.csv", make_rows(1, ROWS))
        rows = make_rows(2, 60, ids=16)
        cells = self.write_rows("ask.csv", rows)
        texts = ("user_id", "item", "site", "history", "tags", "topics", "words")
        feeds = {name: np.array([str(row[name]) for row in cells], object) for name in texts}
        for name in ("price", "views", "age"):
            feeds[name] = np.array([row[name] for row in rows], np.float32)
        feeds["at"] = np.array([row["at"] or NOT_A_TIME for row in rows], np.int64)
        feeds["content"] = np.array([row["content"] or [np.nan] * 3 for row in rows], np.float32)
        for kind in KINDS:
            with self.subTest(kind):
                self.write_features_job(kind)
                self.assert_served(self.train("--set=model.init_std=0.6"), feeds)

    def test_a_column_that_is_both_text_and_number_is_served_as_text(self):
        self.write_rows("train.csv", make_rows(1, ROWS))
        cells = self.write_rows("ask.csv", make_rows(2, 40))
        amount = {"type": "number", "column": "age", "transform": "standardize"}
        self.write_features_job("deepfm", {"amount": amount, "age": "category"})
        self.assert_served(self.train(), {"age": np.array([str(r["age"]) for r in cells], object)})
