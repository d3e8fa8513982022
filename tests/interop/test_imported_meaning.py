"""What an imported model's output and inputs mean, against PyTorch and onnxruntime."""

import json

import numpy as np
import onnx
import torch
import torch.nn.functional as F
import torch_models as models
from onnx import numpy_helper, parser
from pytorch_case import CLUSTER, DENSE, IDS, PyTorchCase
from support import SheafCase, assert_scores

PROBABILITIES = {
    "squeezed": lambda z: z[:, :1].sigmoid().squeeze(1),
    "clamped": lambda z: z.sigmoid().view(-1, 2)[:, 1].float().clamp(0.35, 0.6),
    "saturated": lambda z: (z[:, 0] * 100).sigmoid(),
    "a product": lambda z: z[:, 0].sigmoid() * (1 - z[:, 1].sigmoid()),
    "a mean": lambda z: z.sigmoid().mean(1),
    "a softmax": lambda z: z.log_softmax(1).exp()[:, 1:],
}
PACKED = {"ids": [*IDS, *DENSE], "dense": DENSE[:1]}


class Headed(models.Base):
    def __init__(self, head):
        super().__init__(top=torch.nn.Linear(models.DIM + models.DENSE, 2))
        self.head = head

    def forward(self, ids, dense):
        return self.head(self.top(torch.cat([self.table(ids).mean(1), dense], 1)))


class Packed(models.Base):
    """Takes its ids and amounts as one float matrix, and gets at the ids in several ways."""

    def __init__(self):
        super().__init__(top=torch.nn.Linear(models.DIM + models.DENSE, 1))

    def forward(self, ids, dense):
        x = ids
        columns = [
            x[:, 0:1].long(),
            x.long()[:, 1, None],
            x[:, [3, 2]].int().long(),
            (x[:, 4:5] + 1).clamp(max=models.IDS - 1).long(),
            torch.where(x[:, 5:6] > 3, x[:, 5:6], 0.0).long(),
        ]
        vectors = self.table(torch.cat(columns, 1)).mean(1)
        return self.top(torch.cat([vectors, x[:, models.FIELDS :]], 1)) + dense


class Meaning(PyTorchCase):
    def test_a_probability_trains_as_under_bce_loss(self):
        for i, (name, head) in enumerate(PROBABILITIES.items()):
            with self.subTest(name):
                exporter = ("TorchScript, unfolded", "default, unoptimised")[i == 1]
                model = self.export(lambda head=head: Headed(head), exporter)
                run, outputs = self.assert_trains_alike(
                    model, *CLUSTER[: i % 2 * 2], loss=F.binary_cross_entropy
                )
                printed = self.sheaf("predict", run, "rows.csv").stdout.split()[1:]
                np.testing.assert_allclose(np.array(printed, "f"), outputs, atol=1e-4)
                metrics = json.loads(self.sheaf("eval", run, "rows.csv").stdout)
                printed = torch.tensor(np.array(printed, "f"))
                loss = F.binary_cross_entropy(printed, self.labels).item()
                pairs = printed[self.labels == 1, None] - printed[self.labels == 0]
                self.assertAlmostEqual(metrics["loss"], loss, 4)
                self.assertAlmostEqual(metrics["auc"], (pairs.sign().mean().item() + 1) / 2, 5)

    def test_model_output_decides_where_the_graph_does_not(self):
        def mixture(z):
            gate = z[:, 0].sigmoid()
            return gate * z[:, 1].sigmoid() + (1 - gate) * z.sum(1).sigmoid()

        model = self.export(lambda: Headed(mixture), "TorchScript")
        self.assertIn("set model.output", self.sheaf("train", "job.yaml").stderr)
        probability = "--set=model.output=probability"
        self.assert_trains_alike(model, probability, loss=F.binary_cross_entropy)

        model = self.export(lambda: Headed(PROBABILITIES["squeezed"]), "TorchScript")
        self.assert_trains_alike(model, "--set=model.output=logit")

        model = self.export(lambda: Headed(lambda z: z[:, 0] * z[:, 1].sigmoid()), "TorchScript")
        self.assert_trains_alike(model)
        refusal = self.sheaf("train", "job.yaml", "--out=bad", probability, status=2).stderr
        self.assertIn("which is no probability", refusal)

    def test_ids_in_a_float_input_are_not_transformed(self):
        ids, x = self.ids, self.dense
        transforms = {
            "log1p": x.sign() * x.abs().log1p(),
            "standardize": (x - x.mean(0)) / x.std(0, correction=0),
        }
        exporters = ("TorchScript, unfolded", "default")
        for (name, amounts), exporter in zip(transforms.items(), exporters, strict=True):
            with self.subTest(name):
                self.ids, self.dense = torch.cat([ids, amounts], 1), amounts[:, :1]
                self.assert_trains_alike(
                    self.export(Packed, exporter),
                    f"--set=model.inputs={json.dumps(PACKED)}",
                    f"--set=data.numeric_transform={name}",
                    *CLUSTER,
                )

    def test_ids_computed_from_transformed_amounts_get_a_warning(self):
        class Bucketed(models.Base):
            def forward(self, ids, dense):
                return self.table(dense.abs().round().long() + ids[:, :3] // 2).sum((1, 2))

        self.export(Bucketed, "TorchScript")
        flag = "--set=data.numeric_transform=log1p"
        self.assertIn("computes ids from numbers", self.sheaf("plan", "job.yaml", flag).stderr)
        self.assertEqual(self.sheaf("plan", "job.yaml").stderr, "")

    def test_batch_norm_and_dropout_are_served_in_inference_mode(self):
        mode = torch.onnx.TrainingMode.TRAINING
        for opset in (13, 20):
            with self.subTest(opset):
                self.export(
                    lambda: models.Normalised(0.3),
                    "TorchScript, unfolded",
                    training=mode,
                    opset_version=opset,
                )
                run = self.train()
                self.sheaf("export", run, "--onnx", "trained.onnx")
                feeds = {"ids": self.ids.numpy(), "dense": self.dense.numpy()}
                expected = self.raw_predictions(run, "rows.csv")
                assert_scores(self.folder / "trained.onnx", feeds, expected)

    def test_a_model_exported_for_one_batch_size_is_served_at_any(self):
        model = Headed(lambda z: z[:, 0]).eval()
        path, names = self.folder / "model.onnx", ["ids", "dense"]
        torch.onnx.export(
            model, (self.ids[:5], self.dense[:5]), path, input_names=names, verbose=False
        )
        run = self.train()
        self.sheaf("export", run, "--onnx", "trained.onnx")
        onnx.checker.check_model(self.folder / "trained.onnx", full_check=True)
        feeds = {"ids": self.ids.numpy(), "dense": self.dense.numpy()}
        assert_scores(self.folder / "trained.onnx", feeds, self.raw_predictions(run, "rows.csv"))


NESTED = """<ir_version: 9, opset_import: ["": 20, "local": 1]>
g (float[n, 2] x) => (float[n, 1] y) {
    half = Constant <value_float = 0.5> ()
    on = Constant <value = bool {1}> ()
    first, moved = local.layer <mode = 1> (x, scale, bias, mean, variance, half, on)
    total = ReduceSum <keepdims = 0> (switch)
    taken = Greater(total, half)
    z = If(taken) <
        then_branch = yes () => (float[n, 2] p) {
            normal, m, v = BatchNormalization <training_mode = 1> (x, scale, bias, mean2, variance2)
            p = Dropout(normal, half, on)
        },
        else_branch = no () => (float[n, 2] q) { q = Neg(x) }>
    sum = Sum(first, z, switch)
    y = MatMul(sum, w)
}
<domain: "local", opset_import: ["": 20]>
layer <mode> (x, s, b, m, v, ratio, training) => (y, m2) {
    h, m2, v2 = BatchNormalization <training_mode: int = @mode> (x, s, b, m, v)
    y, mask = Dropout(h, ratio, training)
}"""


class Graphs(SheafCase):
    def test_training_mode_within_functions_and_branches(self):
        x = np.random.default_rng(1).normal(3, 2, (24, 2)).astype("f")
        rows = np.c_[x, x[:, 0] > 3]
        np.savetxt(self.folder / "rows.csv", rows, "%.9g", ",", header="a,b,y", comments="")
        self.write_job(
            {
                "data": {"train": "rows.csv", "label": "y"},
                "model": {"onnx": "model.onnx", "inputs": {"x": ["a", "b"]}},
                "train": {"batch": 8, "shuffle": False, "log_every": 1},
            }
        )
        followed = torch.nn.BatchNorm1d(2)
        for batch in torch.tensor(x).split(8):
            followed(batch)
        for switch, flags in ((1, []), (-1, []), (-1, [*CLUSTER, "--set=cluster.micro_batches=2"])):
            with self.subTest(f"{switch} {flags}"):
                model = parser.parse_model(NESTED)
                weights = {name: [1, 1] for name in ("scale", "variance", "variance2")}
                weights |= {name: [0, 0] for name in ("bias", "mean", "mean2")}
                weights |= {"w": [[1], [-0.5]], "switch": [switch, 0]}
                model.graph.initializer.extend(
                    numpy_helper.from_array(np.array(w, "f"), name) for name, w in weights.items()
                )
                onnx.save(model, self.folder / "model.onnx")
                run = self.train(*flags)
                self.sheaf("export", run, "--onnx", "trained.onnx")
                path = self.folder / "trained.onnx"
                onnx.checker.check_model(path, full_check=True)
                assert_scores(path, {"x": x}, self.raw_predictions(run, "rows.csv"))
                after = {
                    t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer
                }
                expected = [followed.running_mean, followed.running_var]
                np.testing.assert_allclose(
                    [after["mean2"], after["variance2"]],
                    expected if switch > 0 else [[0, 0], [1, 1]],
                    1e-5,
                )

    def test_a_sparse_table_stays_sparse_and_its_untrained_rows_are_marked(self):
        rows = 1 << 20
        with open(self.folder / "table.bin", "wb") as file:
            file.truncate(rows * 4)
            file.seek(rows * 2)
            file.write(np.float32(2.5).tobytes())
        model = parser.parse_model(
            '<ir_version: 9, opset_import: ["": 20]> '
            "g (int64[n] id) => (float[n, 1] y) { y = Gather(table, id) }"
        )
        table = model.graph.initializer.add(name="table", dims=[rows, 1], data_type=1)
        table.data_location = table.EXTERNAL
        table.external_data.add(key="location", value="table.bin")
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        (self.folder / "rows.csv").write_text("id,y\n1,1\n2,0\n")
        job = {"onnx": "model.onnx", "inputs": {"id": "id"}}
        self.write_job({"data": {"train": "rows.csv", "label": "y"}, "model": job})
        run = self.train()
        original, copy = self.folder / "table.bin", run / "model/table.bin"
        self.assertTrue(copy.read_bytes() == original.read_bytes())
        self.assertLessEqual(copy.stat().st_blocks, 2 * original.stat().st_blocks)

        refusal = self.sheaf("export", run, "--safetensors", original, status=2).stderr
        self.assertIn("over the imported model's weights", refusal)
        said = self.sheaf("export", run, "--embeddings", "vectors").stderr
        self.assertIn(f"{rows - 2} of its {rows} rows are untrained", said)
        lines = (self.folder / "vectors/table.jsonl").read_text().splitlines()
        marks = [json.loads(line).get("trained") for line in lines[:4]]
        self.assertEqual(marks, [False, None, None, False])
        self.assertEqual(json.loads(lines[rows // 2])["vector"], [2.5])
