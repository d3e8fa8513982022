"""From PyTorch to Sheaf to onnxruntime, against training in PyTorch."""

import copy
import json
import sys

import numpy as np
import torch
import torch.nn.functional as F
import torch_models as models
from pytorch_case import BATCH, CLUSTER, DENSE, EXPORTERS, IDS, ROWS, PyTorchCase
from support import BUILD, ROOT, assert_scores, losses


class Exports(PyTorchCase):
    def test_models_train_as_in_pytorch_and_serve_in_onnxruntime(self):
        for kind in (
            models.SelfAttention,
            models.MultiTask,
            models.TwoTower,
            models.FeatureCrossing,
            models.Interactions,
        ):
            for exporter in EXPORTERS:
                unties = kind is models.SelfAttention and "," not in exporter
                with self.subTest(f"{kind.__name__}, {exporter}"):
                    model = self.export(kind, exporter, perturb="," not in exporter)
                    if unties and self.has_untied_copy():
                        continue
                    run, outputs = self.assert_trains_alike(model, *CLUSTER)
                    for original in self.folder.glob("model.onnx*"):
                        original.unlink()
                    self.sheaf("export", run, "--onnx", "trained.onnx")
                    feeds = {"ids": self.ids.numpy(), "dense": self.dense.numpy()}
                    assert_scores(self.folder / "trained.onnx", feeds, outputs, 1e-4)

    def has_untied_copy(self):
        """An exporter that folds `weight.T` makes another model, which PyTorch cannot judge."""
        self.train(*CLUSTER)
        return (
            f"f32[{models.DIM},{models.IDS}]"
            in self.sheaf("plan", "job.yaml").stdout.split("\n\n")[0]
        )

    def test_interactions_get_the_fused_kernels_and_tables_are_found(self):
        for exporter in EXPORTERS:
            with self.subTest(exporter):
                self.export(models.Interactions, exporter)
                plan = json.loads(self.sheaf("plan", "job.yaml", "--json").stdout)
                ops = [node["op"] for node in plan["processes"][0]["nodes"]]
                self.assertLessEqual({"FmInteractionGrad", "DotInteractionGrad"}, set(ops))
                self.assertEqual((ops.count("Table"), ops.count("MatMul")), (3, 0))

    def test_batch_norm_in_training_mode(self):
        model = self.export(
            models.Normalised, "TorchScript, unfolded", training=torch.onnx.TrainingMode.TRAINING
        )
        self.assert_trains_alike(copy.deepcopy(model))
        self.assert_trains_alike(model, *CLUSTER)

    def test_dropout_is_the_same_on_any_number_of_workers(self):
        model = self.export(models.Dropped)
        alone = losses(self.train())
        np.testing.assert_allclose(losses(self.train(*CLUSTER)), alone, atol=1e-5)
        outputs = model.eval()(self.ids, self.dense).detach().flatten()
        still = self.train("--set=optimizer.lr=0")
        np.testing.assert_allclose(self.raw_predictions(still, "rows.csv"), outputs, atol=1e-5)
        undropped = F.binary_cross_entropy_with_logits(outputs[:BATCH], self.labels[:BATCH])
        self.assertGreater(abs(alone[0] - undropped), 1e-3)

    def test_an_imported_model_resumes_on_threads_and_other_servers(self):
        self.export(models.TwoTower)
        flags = ["--workers=2", "--set=optimizer.type=adam", "--set=model.freeze=hashed.*"]
        whole = self.train(*flags)
        parts = self.train(*flags, "--servers=2", "--set=train.steps=3")
        self.sheaf(
            "train", "job.yaml", *flags, "--servers=3", "--in-process", "--resume", "--out", parts
        )
        np.testing.assert_array_equal(
            *(self.raw_predictions(run, "rows.csv") for run in (parts, whole))
        )
        self.export(models.TwoTower)
        refusal = self.sheaf(
            "train", "job.yaml", *flags, "--resume", "--out", parts, status=2
        ).stderr
        self.assertIn("is not the model that", refusal)

    def test_freeze_and_trainable(self):
        model = self.export(models.TwoTower)
        for name, weight in model.named_parameters():
            weight.requires_grad_(name in ("user.0.bias", "item_bias"))
        self.assert_trains_alike(
            model, *CLUSTER, "--set=model.freeze='*'", "--set=model.trainable=['*bias']"
        )
        adding = self.sheaf("plan", "job.yaml", "--set=model.trainable=item_bias").stdout
        self.assertIn("only adds parameters", adding)
        refusal = self.sheaf("plan", "job.yaml", "--set=model.freeze=tabel.*", status=2).stderr
        self.assertIn('no float initializer matches "tabel.*"', refusal)

    def test_a_model_that_mixes_examples_trains_only_unsplit(self):
        self.assert_trains_alike(self.export(models.InBatchNegatives, "TorchScript"), "--servers=2")
        refusal = self.sheaf("train", "job.yaml", "--workers=2", status=2).stderr
        self.assertRegex(refusal, "mixes the examples of a batch at node .*MatMul")

    def test_bad_ids_and_inputs_are_named(self):
        self.export(models.TwoTower, "TorchScript")
        good = self.train()
        self.ids[40, 3] = models.IDS
        self.write_rows()
        cause = 'rows.csv:42: column "id3": id 20 is out of range for table "table.weight"'
        self.assertIn(cause, self.sheaf("train", "job.yaml", *CLUSTER, status=2).stderr)
        self.assertIn(cause, self.sheaf("predict", good, "rows.csv", status=2).stderr)
        skipping = self.train("--set=data.max_bad_rows=1")
        self.assertEqual(json.loads((skipping / "summary.json").read_text())["examples"], ROWS - 1)
        for inputs, cause in [
            ({"ids": IDS}, 'input "dense": model.inputs gives it no columns'),
            (
                {"ids": IDS[1:], "dense": DENSE},
                "it is i64[batch,6], but model.inputs gives it 5 columns",
            ),
            ({"id": IDS, "dense": DENSE}, 'names "id", but the inputs are "ids", "dense"'),
            ({"ids": DENSE * 2, "dense": DENSE}, 'rows.csv:2: column "x0"'),
        ]:
            self.assertIn(
                cause,
                self.sheaf(
                    "train", "job.yaml", f"--set=model.inputs={json.dumps(inputs)}", status=2
                ).stderr,
            )

    def test_the_example_plug_in_trains(self):
        providers = f"--set=runtime.providers=[{BUILD}/examples/swish_provider.so, fused]"
        model = self.export(models.MultiTask, "TorchScript")
        self.assert_trains_alike(model, *CLUSTER, providers)
        self.assertRegex(self.sheaf("plan", "job.yaml", providers).stdout, r"= Sigmoid.*\[swish\]")

    def test_the_example_runs(self):
        done = self.command(sys.executable, ROOT / "examples/pytorch_to_onnxruntime.py", "work")
        self.assertIn("onnxruntime agrees", done.stdout)
