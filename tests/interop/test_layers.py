"""Recurrent layers, bags, class losses, bits, grouped convolutions and noise, from PyTorch."""

import copy
from functools import partial

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from pytorch_case import BATCH, CLUSTER, PyTorchCase
from support import assert_scores, losses
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_models import DENSE, DIM, FIELDS, IDS, Base

SCRIPT, DEFAULT = "TorchScript, unfolded", "default, unoptimised"


class Stacked(Base):
    """Every kind of layer in turn, the first with a state to start from."""

    def __init__(self):
        super().__init__(
            gru=nn.GRU(DIM, DENSE, batch_first=True),
            lstm=nn.LSTM(DENSE, 4, 2, bidirectional=True),
            rnn=nn.RNN(8, 5, nonlinearity="relu", bias=False),
            head=nn.Linear(5 + 4, 1),
        )

    def forward(self, ids, dense):
        x, _ = self.gru(self.table(ids), dense[None])
        x, (_, memory) = self.lstm(x.transpose(0, 1))
        return self.head(torch.cat([self.rnn(x)[0].mean(0), memory[-1]], 1))


class Packed(Base):
    def __init__(self):
        super().__init__(gru=nn.GRU(DIM, 4, bidirectional=True), head=nn.Linear(12, 1))

    def forward(self, ids, dense):
        lengths = ids[:, 0] % FIELDS + 1
        steps = self.table(ids).transpose(0, 1)
        x, last = self.gru(pack_padded_sequence(steps, lengths, enforce_sorted=False))
        x, _ = pad_packed_sequence(x)
        return self.head(torch.cat([x.sum(0), last[1]], 1)) + dense[:, :1]


class Short(Base):
    """The default exporter unrolls the steps, and fails on one layer in one direction."""

    def __init__(self):
        super().__init__(gru=nn.GRU(DIM, 2, bidirectional=True))

    def forward(self, ids, dense):
        return self.gru(self.table(ids[:, :2].T))[0].sum((0, 2)) + dense[:, 0]


class Bags(nn.Module):
    def __init__(self, padding=None, modes=("sum", "mean", "max", "sum")):
        """The last bag is weighted."""
        super().__init__()
        self.bags = nn.ModuleList(
            nn.EmbeddingBag(IDS, DIM, mode=mode, padding_idx=padding) for mode in modes
        )
        self.weigh = nn.Linear(DENSE, FIELDS)
        self.head = nn.Linear(len(modes) * DIM, 1)

    def forward(self, ids, dense):
        pooled = [bag(ids) for bag in self.bags[:-1]]
        pooled.append(self.bags[-1](ids, per_sample_weights=self.weigh(dense)))
        return self.head(torch.cat(pooled, 1))


class Ragged(Bags):
    """Bags by offsets, some of them empty."""

    def forward(self, ids, dense):
        lengths = (ids != 0).sum(1)
        flat, offsets = ids[ids != 0], lengths.cumsum(0) - lengths
        return self.head(torch.cat([bag(flat, offsets) for bag in self.bags], 1)) + dense[:, :1]


class Sundry(Base):
    def __init__(self):
        super().__init__(
            grouped=nn.Conv1d(FIELDS, 4, 3, groups=2, padding=1, stride=2),
            depthwise=nn.Conv2d(2, 6, 2, groups=2, padding="same", bias=False),
        )
        self.register_buffer("balance", torch.rand(6) + 0.5)

    def forward(self, ids, dense):
        hashed = ((ids << 3) ^ (~ids >> 1) | 2) & 15
        x = self.grouped(self.table(hashed)).tanh()
        scores = self.depthwise(x.reshape(-1, 2, 2, 4)).sum(3)
        targets = ids[:, :2] % 6
        first = F.cross_entropy(scores, targets, self.balance, ignore_index=2, reduction="none")
        second = F.nll_loss(scores[:, :, 0].log_softmax(1), targets[:, 0], reduction="none")
        return first.mean(1) - second + dense[:, 0]


class Noisy(Base):
    def __init__(self):
        super().__init__(head=nn.Linear(DIM, 1, bias=False))

    def forward(self, ids, dense):
        others = (torch.rand_like(dense[:, 0]) * IDS).long()
        picked = ids.gather(1, torch.multinomial(dense.softmax(1), 2, replacement=True))
        x = self.table(picked).sum(1) - self.table(others)
        x = x + torch.randn_like(x) * torch.bernoulli(dense[:, :1].sigmoid())
        return self.head(x + torch.randn(DIM))


def swap_carried_values(graph):
    """The default exporter writes a loop's two variables in an order that varies by process."""
    for loop in (node for node in graph.node if node.op_type == "Loop"):
        body = loop.attribute[0].g
        for values in (loop.input, loop.output, body.input, body.output):
            last, other = (copy.deepcopy(values.pop()) for _ in range(2))
            values.extend([last, other])
        swap_carried_values(body)


class Layers(PyTorchCase):
    def check(self, kind, exporter, tables):
        """Trains as PyTorch does, alone and split, and gives the split run and its outputs."""
        model = self.export(kind, exporter)
        run, outputs = self.assert_trains_alike(model, *CLUSTER)
        np.testing.assert_allclose(losses(self.train()), losses(run), atol=1e-5)
        self.assertEqual(self.sheaf("plan", "job.yaml").stdout.count("\n  table "), tables)
        return run, outputs

    def assert_serves(self, run, outputs):
        self.sheaf("export", run, "--onnx", "trained.onnx")
        feeds = {"ids": self.ids.numpy(), "dense": self.dense.numpy()}
        assert_scores(self.folder / "trained.onnx", feeds, outputs, 1e-4)

    def pad_rows(self):
        self.ids[self.ids > 12] = 0
        self.ids[::7] = 0
        self.write_rows()

    def test_recurrent_layers(self):
        for kind, exporter in ((Stacked, SCRIPT), (Packed, SCRIPT), (Short, DEFAULT)):
            with self.subTest(kind.__name__):
                self.assert_serves(*self.check(kind, exporter, tables=1))

    def test_embedding_bags(self):
        self.pad_rows()
        self.assert_serves(*self.check(Bags, SCRIPT, tables=4))
        self.check(Ragged, "TorchScript", tables=4)

    def test_embedding_bags_with_padding(self):
        self.pad_rows()
        for exporter, mode in (("default", "mean"), (DEFAULT, "max")):
            with self.subTest(exporter):
                run, outputs = self.check(partial(Bags, 0, (mode, "sum")), exporter, tables=2)
                self.assert_serves(run, outputs)
        model = onnx.load(self.folder / "model.onnx")
        swap_carried_values(model.graph)
        onnx.save(model, self.folder / "model.onnx")
        np.testing.assert_allclose(losses(self.train()), losses(run), atol=1e-5)

    def test_a_loop_that_differs_from_a_bag_is_refused(self):
        self.export(Bags, SCRIPT)
        original = onnx.load(self.folder / "model.onnx")
        for op, other in (("ReduceMax", "ReduceMin"), ("Mul", "Add")):
            model = onnx.ModelProto.FromString(original.SerializeToString())
            for loop in (node for node in model.graph.node if node.op_type == "Loop"):
                for node in loop.attribute[0].g.node:
                    node.op_type = other if node.op_type == op else node.op_type
            onnx.save(model, self.folder / "model.onnx")
            refusal = self.sheaf("plan", "job.yaml", status=2).stderr
            self.assertRegex(refusal, r"\(Loop\): this loop is not supported")

    def test_class_losses_bits_and_grouped_convolutions(self):
        self.check(Sundry, DEFAULT, tables=1)

    def test_noise_is_the_same_on_any_number_of_workers(self):
        self.export(Noisy, SCRIPT)
        alone = self.train()
        for flags in (CLUSTER, ["--set=cluster={workers: 2, stages: 2, micro_batches: 3}"]):
            np.testing.assert_allclose(losses(self.train(*flags)), losses(alone), atol=1e-5)
        reseeded = self.train("--set=train.seed=7")
        self.assertGreater(abs(losses(reseeded) - losses(alone)).max(), 1e-2)
        first, second = (self.raw_predictions(alone, "rows.csv") for _ in range(2))
        np.testing.assert_array_equal(first, second)
        still = losses(self.train("--set=optimizer.lr=0", "--set=train.epochs=2"))
        self.assertNotEqual(still[0], still[-(-len(self.ids) // BATCH)])
