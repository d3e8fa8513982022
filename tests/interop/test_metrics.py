"""`eval` and training's validation against scikit-learn, on what `predict` prints."""

import io
import json

import numpy as np
import pandas as pd
from sklearn import metrics
from support import SheafCase, assert_scores


def make_rows(seed, count, users=40):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "user": [f"u{n}" for n in rng.zipf(1.3, count) % users],
            "item": rng.integers(0, 6, count),
            "price": rng.normal(size=count).round(6),
            "weight": rng.choice([0, 0.25, 1, 3], count),
        }
    )
    score = rows.price + rows.item / 2 - 2
    rows["clicked"] = (rng.random(count) < 1 / (1 + np.exp(-score))).astype(int)
    rows["amount"] = (score + 5 + rng.normal(size=count)).round(3)
    return rows


def binary_metrics(labels, predictions, weights):
    mean = np.average(labels, weights=weights)
    return {
        "auc": metrics.roc_auc_score(labels, predictions, sample_weight=weights),
        "pr_auc": metrics.average_precision_score(labels, predictions, sample_weight=weights),
        "calibration": np.average(predictions, weights=weights) / mean,
        "constant_loss": metrics.log_loss(labels, [mean] * len(labels), sample_weight=weights),
    }


class Metrics(SheafCase):
    def fit(self, *flags, valid=None, loss="bce", **data):
        make_rows(1, 2000).to_csv(self.folder / "train.csv", index=False)
        self.rows = make_rows(2, 1500) if valid is None else valid
        self.rows.to_csv(self.folder / "valid.csv", index=False)
        data = {"train": "train.csv", "valid": "valid.csv", "label": "clicked", **data}
        self.write_job(
            {
                "data": {"categorical": ["item"], **data},
                "model": {"type": "lr"},
                "loss": loss,
                "optimizer": {"type": "sgd", "lr": 0.1},
                "train": {"batch": 50, "epochs": 2},
            }
        )
        run = self.train(*flags)
        printed = self.sheaf("predict", run, "valid.csv").stdout
        self.predictions = pd.read_csv(io.StringIO(printed)).prediction
        return run

    def evaluate(self, run, *flags):
        return json.loads(self.sheaf("eval", run, "valid.csv", *flags).stdout)

    def assert_metrics(self, run, expected, tolerance=1e-7):
        summary = json.loads((run / "summary.json").read_text())
        for got, limit in ((self.evaluate(run), tolerance), (summary["valid"], 1e-5)):
            for name, value in expected.items():
                self.assertAlmostEqual(got[name], value, delta=limit, msg=name)

    def test_ties_and_weights_alone_and_split(self):
        for flags in ([], ["--workers", 3, "--servers", 2]):
            run = self.fit(*flags, weight="weight")
            self.assertEqual(self.predictions.nunique(), 6)
            labels, weights = self.rows.clicked, self.rows.weight
            expected = binary_metrics(labels, self.predictions, weights)
            expected["loss"] = metrics.log_loss(labels, self.predictions, sample_weight=weights)
            self.assert_metrics(run, expected)

    def test_predictions_that_round_to_one_are_tied(self):
        rows = make_rows(2, 1500)
        run = self.fit(numeric=["price"], valid=rows.assign(price=rows.price * 50))
        self.assertGreater((self.predictions == 1).sum(), 10)
        self.assert_metrics(run, binary_metrics(self.rows.clicked, self.predictions, None))

    def test_more_distinct_predictions_than_validation_has_bins(self):
        run = self.fit(numeric=["price"], valid=make_rows(3, 400_000))
        self.assertGreater(self.predictions.nunique(), 2**18)
        self.assert_metrics(run, binary_metrics(self.rows.clicked, self.predictions, None))

    def test_amounts(self):
        run = self.fit(label="amount", loss="mse", numeric=["price"], weight="weight")
        labels, weights = self.rows.amount, self.rows.weight
        mean = np.average(labels, weights=weights)
        squared = metrics.mean_squared_error(labels, self.predictions, sample_weight=weights)
        expected = {
            "loss": squared,
            "rmse": squared**0.5,
            "calibration": np.average(self.predictions, weights=weights) / mean,
            "constant_loss": np.average((labels - mean) ** 2, weights=weights),
        }
        self.assert_metrics(run, expected, 1e-6)
        self.assertNotIn("pr_auc", self.evaluate(run))

    def test_a_rescaled_output_reaches_the_export(self):
        keys = ["--set", "model.output_offset=-3", "--set", "model.output_scale=0.5"]
        run = self.fit(*keys, label="amount", loss="mse", valid=make_rows(2, 30))
        self.sheaf("export", run, "--onnx", "model.onnx")
        feeds = {"item": self.rows.item.astype(str).to_numpy(object)}
        assert_scores(self.folder / "model.onnx", feeds, self.predictions.to_numpy())

    def test_one_class(self):
        for label, defined in ((0, set()), (1, {"pr_auc", "calibration"})):
            run = self.fit(valid=make_rows(2, 100).assign(clicked=label))
            got = self.evaluate(run, "--group-by", "user")
            names = ("auc", "pr_auc", "calibration", "gauc")
            self.assertEqual({name for name in names if got[name] is not None}, defined)
            self.assertIn("one class", got["note"])
        self.assertEqual(got["pr_auc"], 1)

    def test_groups_by_a_column_that_the_model_reads_or_not(self):
        run = self.fit(numeric=["price"], weight="weight", valid=make_rows(2, 1500, users=400))
        rows = self.rows.assign(prediction=self.predictions)
        for column in ("user", "item"):
            groups = [g for _, g in rows.groupby(column) if g[g.weight > 0].clicked.nunique() == 2]
            aucs = [
                metrics.roc_auc_score(g.clicked, g.prediction, sample_weight=g.weight)
                for g in groups
            ]
            expected = np.average(aucs, weights=[len(g) for g in groups])
            got = self.evaluate(run, "--group-by", column)["gauc"]
            self.assertAlmostEqual(got, expected, 9)

    def test_typed_and_partition_columns_are_kept_and_group_rows(self):
        run = self.fit(numeric=["price"])
        rows = self.rows.assign(
            id=np.arange(len(self.rows)) + 2**62,
            note=[None if n % 7 else f'a "b",\n{n}' for n in range(len(self.rows))],
            seen=[[n, n + 1] for n in range(len(self.rows))],
            day=np.arange(len(self.rows)) // 500,
        )
        rows.to_parquet(self.folder / "days", partition_cols=["day"])
        printed = self.sheaf("predict", run, "days", "--keep", "id,day,note,seen,price").stdout
        got = pd.read_csv(io.StringIO(printed), float_precision="round_trip").fillna("")
        for column in ("id", "day", "note", "price"):
            self.assertEqual(list(got[column]), list(rows[column].fillna("")))
        self.assertEqual([json.loads(text) for text in got.seen], list(rows.seen))
        np.testing.assert_allclose(got.prediction, self.predictions, 1e-6)
        by_day = [
            metrics.roc_auc_score(g.clicked, got.prediction[g.index])
            for _, g in rows.groupby("day")
        ]
        grouped = json.loads(self.sheaf("eval", run, "days", "--group-by", "day").stdout)
        self.assertAlmostEqual(grouped["gauc"], np.mean(by_day), 9)
