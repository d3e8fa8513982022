"""Exported PyTorch models with PyTorch's own results, from SHEAF_TEST_DATA."""

import json
import os
import random
import unittest

import numpy as np
import onnx
from safetensors.numpy import load_file
from support import ROOT, SheafCase, assert_scores, losses, runtime_of

CASES = ROOT / os.environ.get("SHEAF_TEST_DATA", "") / "onnx-cases"
EXPORTS = ("model.onnx", "model_legacy.onnx")


def cluster(**keys):
    return f"--set=cluster={json.dumps(keys)}"


@unittest.skipUnless("SHEAF_TEST_DATA" in os.environ, "SHEAF_TEST_DATA is unset")
class Cases(SheafCase):
    def choose(self, name, model="model.onnx", run=-1):
        self.case = (CASES / name).resolve()
        case = json.loads((self.case / "case.json").read_text())
        self.expected = list(case["runs"].values())[run]
        optimizer = self.expected["optimizer"].items()
        self.write_job(
            {
                "data": {"train": str(self.case / "train.csv"), "label": "label"},
                "model": {"onnx": str(self.case / model), "inputs": case["inputs"]},
                "loss": case["loss"],
                "optimizer": {key.removesuffix("_value"): value for key, value in optimizer},
                "train": {
                    "batch": case["batch"],
                    "epochs": case["epochs"],
                    "shuffle": False,
                    "log_every": 1,
                },
            }
        )

    def every_export(self):
        names = sorted(file.parent.name for file in CASES.glob("*/case.json"))
        self.assertTrue(names)
        return [(name, model) for name in names for model in EXPORTS]

    def check(self, *flags):
        run = self.train(*flags)
        np.testing.assert_allclose(losses(run), self.expected["losses"], atol=1e-4, rtol=0)
        outputs = self.raw_predictions(run, self.case / "train.csv")
        np.testing.assert_allclose(outputs, self.expected["predictions"], atol=1e-4, rtol=0)

    def plan(self, *flags):
        return json.loads(self.sheaf("plan", "job.yaml", "--json", *flags).stdout)

    def test_both_exporters_and_optimizers(self):
        for name, model in self.every_export():
            for run in range(2):
                with self.subTest(f"{name}/{model}, run {run}"):
                    self.choose(name, model, run)
                    self.check()
                    self.check("--workers=3", "--servers=2")

    def test_the_export_gives_what_predict_prints(self):
        for name, model in self.every_export():
            with self.subTest(f"{name}/{model}"):
                self.choose(name, model)
                run, path = self.train(), self.folder / "trained.onnx"
                self.sheaf("export", run, "--onnx", path)
                rows = np.genfromtxt(self.case / "train.csv", delimiter=",", names=True)
                columns = json.loads((self.case / "case.json").read_text())["inputs"]
                feeds = {
                    i.name: np.stack([rows[c] for c in np.atleast_1d(columns[i.name])], 1)
                    .reshape(-1, *i.shape[1:])
                    .astype("f" if i.type == "tensor(float)" else i.type[len("tensor(") : -1])
                    for i in runtime_of(path).get_inputs()
                }
                assert_scores(path, feeds, self.raw_predictions(run, self.case / "train.csv"))

    def test_placements(self):
        draw = random.Random(1)
        for name, model in self.every_export():
            self.choose(name, model)
            graph = onnx.load(self.case / model).graph
            servers = draw.randrange(3)
            labels = [f"worker:{i}" for i in range(3)] + [f"server:{i}" for i in range(servers)]
            placement = {n.name: draw.choice(labels) for n in [*graph.node, *graph.initializer]}
            with self.subTest(f"{name}/{model}"):
                self.check(cluster(workers=3, servers=servers, placement=placement))

    def test_pipelines(self):
        for name, model in self.every_export():
            with self.subTest(f"{name}/{model}"):
                self.choose(name, model)
                self.check(cluster(workers=3, servers=0, stages=3, micro_batches=4))
                self.check(cluster(workers=4, servers=2, stages=2, micro_batches=2))

    def test_a_cache_of_imported_tables(self):
        for name, model in self.every_export()[::2]:
            with self.subTest(name):
                self.choose(name, model)
                self.check(cluster(servers=2, cache_rows=1000))

    def test_a_tied_weight_lives_in_the_first_stage_and_is_relayed_to_the_last(self):
        self.choose("mlp_deep")
        cuts = cluster(workers=3, servers=0, cuts=[["relu_1"], ["tanh_1"]], micro_batches=2)
        plan = self.plan(cuts)
        stages = [{(n["op"], n["name"]) for n in stage["nodes"]} for stage in plan["processes"]]
        self.assertEqual([("Variable", "layers.4.weight") in s for s in stages], [1, 0, 0])
        self.assertEqual([any(op == "Relay" for op, _ in s) for s in stages], [0, 1, 0])
        self.assertEqual(len(plan["links"]), 4)
        self.check(cuts)

    def test_a_value_that_skips_a_stage_is_relayed_there_and_back(self):
        self.choose("wide_deep")
        cuts = cluster(workers=3, servers=0, cuts=[["cat", "add_10"], ["relu"]])
        plan = self.plan(cuts)
        relayed = " ".join(n["name"] for n in plan["processes"][1]["nodes"] if n["op"] == "Relay")
        self.assertRegex(relayed, "add_10.*Grad")
        self.assertEqual(plan["messages_per_step"], 4)
        self.check(cuts)

    def test_a_cut_that_does_not_separate_names_an_edge(self):
        self.choose("dcn_v2")
        cuts = cluster(workers=2, servers=0, cuts=[["relu"]])
        self.assertRegex(self.sheaf("plan", "job.yaml", cuts, status=2).stderr, 'edge from "cat"')

    def test_a_table_read_twice_still_takes_one_round_trip(self):
        self.choose("din")
        self.assertEqual(self.plan("--workers=2", "--servers=2")["messages_per_step"], 8)

    def test_trained_weights_and_vectors_leave_as_they_are_in_the_exported_model(self):
        self.choose("mf")
        self.sheaf("export", self.train(), "--onnx=m.onnx", "--safetensors=w.st", "--embeddings=e")
        graph = onnx.load(self.folder / "m.onnx").graph
        exported = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        for name, weights in load_file(self.folder / "w.st").items():
            np.testing.assert_array_equal(weights, exported[name], strict=True)
        table = max((self.folder / "e").iterdir())
        vectors = [json.loads(line)["vector"] for line in table.read_text().splitlines()]
        np.testing.assert_array_equal(np.array(vectors, "f"), exported[table.stem])
