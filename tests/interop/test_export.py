"""Built-in models leave Sheaf: served by onnxruntime from raw cells, and as weights and vectors."""

import csv
import io
import itertools
import json
import shutil

import numpy as np
import onnx
import onnxruntime
import xxhash
from safetensors.numpy import load_file
from support import SheafCase, assert_scores, click_job, runtime_of

KINDS = ("lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm")
SHAPE = {"embedding_dim": 4, "hidden": [9, 5], "bottom": [6], "init_std": 0.2}
ODD = [
    {
        "user": ' =a,"b" ',
        "item": "260.0",
        "site": "",
        "tags": " x | y||7|-7|x\ty",
        "views": "",
        "price": "-3",
    },
    {"user": "Sa\u0303o", "item": "260", "site": "é", "tags": "", "views": "1e4", "price": "NaN"},
]
# Other ways to write the ids of ODD, which no training row has.
RESPELLED = [
    {"user": "São\t", "item": "260.00", "site": "e\u0301", "tags": "\tx\u00a0|7.0| \t"},
    {"user": "\u00a0 São \t", "item": " 260,0", "site": "\t", "tags": "7,000|7.|-7.0|x\ty"},
    {"user": "S\tão", "item": "260.5", "site": "\u00a0", "tags": "|"},
]
UNSEEN = {"user": "?", "item": "?", "site": "?", "tags": "new|x", "views": "2", "price": "0.1"}


class Export(SheafCase):
    def write_rows(self, name, rows):
        with open(self.folder / name, "w", newline="") as file:
            writer = csv.DictWriter(file, [*ODD[0], "clicked"], "1", "ignore")
            writer.writeheader()
            writer.writerows(rows)

    def setUp(self):
        super().setUp()
        self.rows = [*csv.DictReader(io.StringIO(self.write_clicks(300))), *ODD]
        self.write_rows("clicks.csv", self.rows)

    def assert_scores_alike(self, run, data, feeds):
        printed = np.array(self.sheaf("predict", run, data).stdout.split()[1:], "f")
        path = self.folder / "model.onnx"
        self.sheaf("export", run, "--onnx", path)
        onnx.checker.check_model(path, full_check=True)
        runtime = runtime_of(path)
        inputs = runtime.get_inputs()
        self.assertTrue(all(i.shape == ["batch"] for i in [*inputs, *runtime.get_outputs()]))
        cells = {i.name: feeds(i) for i in inputs}
        assert_scores(path, cells, printed)
        optimised = onnxruntime.InferenceSession(path).run(["prediction"], cells)[0]
        np.testing.assert_allclose(optimised, printed, 0, 1e-5, strict=True)
        return printed

    def assert_serves(self, run, rows):
        def column(i):
            cells = [row[i.name] for row in rows]
            text = i.type == "tensor(string)"
            return np.array(cells, object) if text else np.array([c or "nan" for c in cells], "f")

        self.write_rows("new.csv", rows)
        return self.assert_scores_alike(run, "new.csv", column)

    def test_every_model_serves_what_predict_prints(self):
        rows = [*self.rows, UNSEEN, *(UNSEEN | row for row in RESPELLED)]
        for i, (kind, batch_norm) in enumerate(itertools.product(KINDS, (False, True))):
            with self.subTest(f"{kind}, {batch_norm}"):
                model = SHAPE | {"type": kind, "batch_norm": batch_norm, "dropout": 0.1}
                job = click_job(model=model, optimizer={"lr": 0.01}, train={"batch": 16})
                job["data"]["numeric_transform"] = ("log1p", "standardize")[i // 6]
                self.write_job(job | {"loss": "mse" if kind == "dcn_v2" else "bce"})
                run = self.train("--workers=2", "--servers=2")
                self.assertGreater(self.assert_serves(run, rows).std(), 0.001)

    def test_models_with_one_kind_of_column_and_with_small_tables(self):
        for keys in (["numeric"], ["categorical"], ["multi_hot"]):
            job = click_job(model=SHAPE | {"type": "deepfm"}, tables={"admit_after": 3})
            job["data"] = {k: job["data"][k] for k in ["train", "label", *keys]}
            self.write_job(job | {"train": {"batch": 16}})
            self.assert_serves(self.train(), self.rows[:50])

    def test_libsvm_and_libffm_are_served_from_their_lines(self):
        draw = np.random.default_rng(1)
        for form in ("libsvm", "libffm"):
            lines = [
                " ".join(
                    f"{f'{i % 3}:' * (form == 'libffm')}{i}:{draw.normal():.3f}"
                    for i in draw.choice(20 + row // 10, draw.integers(1, 6))
                )
                for row in range(150)
            ]
            field = "01:" * (form == "libffm")
            lines += [
                *(f"1\t{line}".replace(" ", "\t") + "\r\n" for line in lines[:3]),
                *(f" -1 \t{line} \f{lines[9]} # {lines[8]}: a:b:c\n" for line in lines[:3]),
                *(f"0 qid:a7 {line}#{lines[8]}" for line in lines[:3]),
                f"{field}007:+1e0 {field}4:NaN {field}010:.5",
                "1",
            ]
            (self.folder / "new.txt").write_text("\n".join(line.strip("\n") for line in lines))
            (self.folder / "rows.txt").write_text("".join(f"1 {x}\n" for x in lines[:50]))
            for kind in KINDS[: 5 + (form == "libffm")]:
                with self.subTest(f"{form}, {kind}"):
                    data = {"train": "rows.txt", "format": form}
                    self.write_job({"data": data, "model": SHAPE | {"type": kind}})
                    self.assert_scores_alike(
                        self.train("--set=optimizer.lr=0.1"),
                        "new.txt",
                        lambda _, lines=lines: np.array(lines, object),
                    )

    def test_vectors_have_their_ids_and_weights_their_shapes(self):
        self.write_job(click_job(model=SHAPE | {"type": "deepfm"}))
        runs = [self.train("--workers=2", f"--servers={n}") for n in (1, 3)]
        (self.folder / "clicks.csv").unlink()
        for run in runs:
            self.sheaf("export", run, "--embeddings", "vectors", "--safetensors", f"{run}.st")
        self.assertEqual(*(run.with_suffix(".st").read_bytes() for run in runs))

        weights = load_file(f"{runs[0]}.st")
        self.assertEqual(weights["hidden1/weight"].shape, (5, 9))
        keys = weights["embedding/table:keys"].view("u8").tolist()
        rows = dict(zip(keys, weights["embedding/table"], strict=True))
        lines = [*map(json.loads, (self.folder / "vectors/user.jsonl").read_text().splitlines())]
        expected = {row["user"] for row in self.rows[:-2]} | {'=a,"b"', "São"}
        self.assertEqual([line["id"] for line in lines], sorted(expected))
        for line in lines:
            key = xxhash.xxh3_64_intdigest(line["id"].encode(), xxhash.xxh3_64_intdigest(b"user"))
            np.testing.assert_array_equal(
                np.array([*line["vector"], line["weight"]], "f"), rows[key]
            )

    def test_a_run_without_the_text_of_its_ids_gets_it_by_resuming(self):
        self.write_job(click_job())
        run = self.train()
        (ids,) = (run / "ids").iterdir()
        ids.write_bytes(ids.read_bytes()[:-1])
        self.assertIn("is damaged", self.sheaf("export", run, "--onnx=x", status=2).stderr)
        shutil.rmtree(run / "ids")
        self.assertIn("--resume", self.sheaf("export", run, "--onnx=x", status=2).stderr)
        self.sheaf("train", "job.yaml", "--out", run, "--resume")
        self.assert_serves(run, self.rows)
