"""sheaf.export on the habits of real models, against training in PyTorch."""

import copy
import math
import random
import warnings

import numpy as np
import onnx
import torch
import torch.nn.functional as F
import torch_models as models
from pytorch_case import CLUSTER, DENSE, IDS, PyTorchCase
from support import assert_scores, losses
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_models import DIM, FIELDS, Base

import sheaf

ROWS = models.IDS


def summed(*terms):
    return sum(term.flatten(1).mean(1) for term in terms)


class Term(Base):
    """Scores by `term(self, ids, vectors)`."""

    def __init__(self, term, **parts):
        super().__init__(**parts)
        self.term = term

    def forward(self, ids, dense):
        return summed(self.term(self, ids, self.table(ids)).tanh(), dense)


class HeldBack(Base):
    """Every way to keep a gradient from a weight, and weights that are shared or unused."""

    def __init__(self):
        super().__init__(
            padded=nn.Embedding(ROWS, DIM, padding_idx=0, sparse=True),
            frozen=nn.Embedding(ROWS, DIM).requires_grad_(False),
            tied=nn.Linear(DIM, ROWS),
            teacher=nn.Linear(DIM, DIM),
            unused=nn.Linear(2, 2),
            scale=nn.Parameter(torch.tensor(0.5)),
        )
        self.padded.weight.data[0] = 1
        self.tied.weight = self.table.weight
        self.register_buffer("shift", torch.randn(DIM))

    def forward(self, ids, dense):
        v = self.padded(ids) + self.frozen(ids) + self.shift
        with torch.no_grad():
            target = self.teacher(v)
        mixed = v * v.detach().sin() + v.data * self.teacher(v) + target * v
        return summed(self.tied(mixed).tanh()) * self.scale


class Bags(Base):
    def __init__(self):
        kinds = [(mode, padding) for mode in ("sum", "mean", "max") for padding in (None, 0)]
        bags = [nn.EmbeddingBag(ROWS, DIM, mode=m, padding_idx=p) for m, p in kinds]
        super().__init__(bags=nn.ModuleList(bags))

    def forward(self, ids, dense):
        offsets = torch.arange(len(ids)) * FIELDS
        weighted = self.bags[1](ids, per_sample_weights=dense.repeat(1, 2))
        ragged = self.bags[3](ids.flatten(), offsets)
        return summed(weighted, ragged, *(bag(ids) for bag in self.bags))


class Packed(Base):
    """Skips the rows without a history, and packs the others."""

    def __init__(self):
        super().__init__(
            gru=nn.GRU(DIM, 4, 2, batch_first=True, bidirectional=True),
            lstm=nn.LSTM(DIM, DIM, bias=False),
        )

    def forward(self, ids, dense):
        lengths, v = (ids != 0).sum(1), self.table(ids)
        has, states = lengths > 0, torch.zeros_like(v)
        if has.any():
            packed = pack_padded_sequence(v[has], lengths[has], True, enforce_sorted=False)
            states[has] = pad_packed_sequence(self.gru(packed)[0], True, total_length=FIELDS)[0]
        packed = pack_padded_sequence(states, lengths.clamp(min=1), True, enforce_sorted=False)
        outputs, (_, cell) = self.lstm(packed)
        return summed(pad_packed_sequence(outputs, True)[0].sum(1), cell[0])


class Dice(Base):
    """Batch norms over examples and their items: without weights, and one that is used twice."""

    def __init__(self):
        super().__init__(
            dice=nn.BatchNorm1d(DIM, affine=False, momentum=0.3),
            twice=nn.BatchNorm1d(DIM),
            fixed=nn.BatchNorm1d(DIM).eval(),
        )

    def forward(self, ids, dense):
        v = self.table(ids)
        share = self.dice(v.view(-1, DIM)).sigmoid().view_as(v)
        v = (share * v + 0.2 * (1 - share) * v).transpose(1, 2)
        return summed((self.twice(v) * self.twice(v * v)).tanh(), self.fixed(v))


class Untidy(Base):
    """Changes tensors in place, takes the batch's size as a number, and keeps layers in a list."""

    def __init__(self):
        super().__init__(drop=nn.ReLU(inplace=True))
        self.layers = [nn.Linear(DIM, DIM)]

    def forward(self, ids, dense):
        assert (ids >= 0).all()
        v = self.drop(self.layers[0](self.table(ids)) / np.sqrt(DIM))
        v = v + self.table(torch.LongTensor(np.tile(np.arange(FIELDS), [ids.shape[0], 1])))
        v[:, 0] += v[:, 1]
        v[ids == 0] = 0.5
        v *= ((ids > 3) == False).unsqueeze(2)  # noqa: E712
        self.latest = v.mean().item()
        counts = torch.zeros(len(v), ROWS).scatter_add(1, ids, v[..., 0])
        merged = torch.zeros(len(v), 2, DIM).index_add(1, torch.arange(FIELDS) % 2, v)
        picked = v[range(len(v)), ids[:, 0] % FIELDS]
        return summed(v.view(len(v), -1), counts.sin(), merged.cos(), picked).view(-1, 1).squeeze()


class Attending(Base):
    """Some rows have nothing but padding, whose vectors are zeros."""

    def __init__(self):
        layer = nn.TransformerEncoderLayer(DIM, 2, 8, 0, batch_first=True)
        super().__init__(layer=layer, padded=nn.Embedding(ROWS, DIM, padding_idx=0))

    def forward(self, ids, dense):
        v = self.padded(ids)
        states = self.layer(v + self.table(ids), src_key_padding_mask=ids == 0)
        cosines = F.cosine_similarity(v, states, 2)
        return summed(states.tanh(), cosines, v.std(1), v.max(1).values)


class Mixture(Base):
    """A probability that is a mixture of several."""

    def forward(self, ids, dense):
        v = self.table(ids)
        return (v[:, 0].softmax(1) * v[:, 1].sigmoid()).sum(1)


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda _, gradient: -gradient)


class Exporting(PyTorchCase):
    def setUp(self):
        super().setUp()
        self.ids *= torch.arange(FIELDS) < torch.randint(FIELDS + 1, (len(self.ids), 1))
        self.ids[3] = 0
        self.write_rows()
        self.path, self.example = self.folder / "model.onnx", (self.ids[:5], self.dense[:5])

    def test_habits_train_as_in_pytorch_and_are_served_and_loaded_back(self):
        for kind in (HeldBack, Bags, Packed, Dice, Untidy, Attending):
            with self.subTest(kind.__name__):
                model = self.export(kind)
                untrained = copy.deepcopy(model)
                run, outputs = self.assert_trains_alike(model, *CLUSTER)
                np.testing.assert_allclose(losses(self.train()), losses(run), atol=1e-5)
                self.assertEqual(sheaf.Run(run).load_into(untrained), {})
                for name, weight in model.state_dict().items():
                    if weight.is_floating_point():
                        np.testing.assert_allclose(untrained.state_dict()[name], weight, atol=1e-4)
                onnx.checker.check_model(self.path)
                self.sheaf("export", run, "--onnx", "trained.onnx")
                if kind is not Packed:  # onnxruntime's GRU takes no empty batch
                    feeds = {"ids": self.ids.numpy(), "dense": self.dense.numpy()}
                    assert_scores(self.folder / "trained.onnx", feeds, outputs, 1e-4)

    def test_a_mixture_of_probabilities_is_one(self):
        self.assert_trains_alike(self.export(Mixture), loss=F.binary_cross_entropy)

    def test_a_matrix_of_scores_within_the_batch_trains_on_one_worker(self):
        def scores(_, ids, v):
            matrix = v[:, 0] @ v[:, 1].T
            return (matrix.diag() - matrix.logsumexp(1))[:, None] / 8

        self.assert_trains_alike(self.export(lambda: Term(scores)))
        self.assertIn("mixes", self.sheaf("train", "job.yaml", *CLUSTER, status=2).stderr)

    def test_functions_that_the_exporter_lacks_match_pytorch(self):
        def formulas(m, ids, v):
            u, labels, none = v.flip(1), (v > 0).float(), {"reduction": "none"}
            terms = [
                *(f(v, u / 2, **none) for f in (F.l1_loss, F.huber_loss, F.smooth_l1_loss)),
                F.binary_cross_entropy(u.sigmoid(), labels, **none),
                F.binary_cross_entropy_with_logits(u * 99, labels, **none) / 99,
                F.margin_ranking_loss(v, u / 2, labels, 0.3, **none),
                *(F.logsigmoid(v), F.celu(v, 2), v.expm1(), v.logaddexp(u), v.cumprod(1)),
                *(m.rms(v), m.groups(v), m.bilinear(v, u), m.plain(v), v.atan(), (v / 9).tan()),
                *(F.max_pool1d(v, 3, 2, 1, ceil_mode=True), F.avg_pool1d(v, 3, 2, 1)),
                *(F.pairwise_distance(v, u), v.take_along_dim(ids[..., None] % DIM, 2)),
                torch.hstack([v.mT[:, 0], ids.count_nonzero(1)[:, None]]) * v[0, 0, 0].softmax(-1),
                v.double().sum(1).float() * torch.tensor(v[:, 0]),
            ]
            return torch.cat([term.flatten(1) for term in terms], 1) / 4

        parts = {"rms": nn.RMSNorm(DIM), "groups": nn.GroupNorm(2, FIELDS)}
        parts["plain"] = nn.BatchNorm1d(FIELDS, track_running_stats=False)
        model = self.export(lambda: Term(formulas, bilinear=nn.Bilinear(DIM, DIM, 2), **parts))
        self.assert_trains_alike(model)

    def test_dropout_stays_wherever_it_is(self):
        layers = [
            (nn.Dropout(0.5), lambda m, ids, v: m.layer(v)),
            (nn.Dropout1d(0.5), lambda m, ids, v: m.layer(v)),
            (nn.GRU(DIM, 4, 2, batch_first=True, dropout=0.5), lambda m, ids, v: m.layer(v)[0]),
            (
                nn.MultiheadAttention(DIM, 2, 0.5, batch_first=True),
                lambda m, ids, v: m.layer(v, v, v, need_weights=False)[0],
            ),
        ]
        for layer, term in layers:
            with self.subTest(layer):
                sheaf.export(Term(term, layer=layer), self.example, self.path)
                first, other = (losses(self.train(f"--set=train.seed={s}"))[0] for s in (1, 2))
                self.assertGreater(abs(first - other), 1e-5)

    def test_the_module_and_the_generators_stay_as_they_were(self):
        def term(m, ids, v):
            m.calls.append(ids)
            m.last = v
            return m.drop(m.norm(v)) + torch.randn_like(v)

        model = Term(term, norm=nn.BatchNorm1d(FIELDS), drop=nn.Dropout(), calls=[])
        model.table.weight.grad = torch.ones(ROWS, DIM)
        before, attributes = copy.deepcopy(model.state_dict()), set(vars(model))
        generator, memory = torch.get_rng_state(), model.table.weight.data_ptr()
        with torch.no_grad(), warnings.catch_warnings(action="error"):
            sheaf.export(model, (self.ids[:1], self.dense[:1]), self.path)
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
        self.assertEqual((set(vars(model)), model.calls), (attributes, []))
        self.assertTrue(all(module.training for module in model.modules()))
        self.assertTrue(generator.equal(torch.get_rng_state()))
        self.assertTrue(model.table.weight.grad.eq(1).all())
        self.assertEqual(model.table.weight.data_ptr(), memory)

    def test_a_dict_of_inputs_and_a_large_table(self):
        class Large(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = nn.Embedding(40_000, DIM)

            def forward(self, batch):
                return {"score": summed(self.table(batch["ids"]))}

        sheaf.export(Large(), {"ids": self.ids[:5], "dense": self.dense[:5]}, self.path)
        graph = onnx.load(self.path).graph
        self.assertEqual([v.name for v in (*graph.input, *graph.output)], ["ids", "dense", "score"])
        self.assertLess(self.path.stat().st_size, 10_000)
        self.train(*CLUSTER, f"--set=model.inputs={{ids: {IDS}, dense: {DENSE}}}")

    def test_what_cannot_work_is_refused_with_its_cause(self):
        def lost_in_a_view(m, ids, v):
            v[:, :2].view(-1, 2 * DIM).mul_(2)
            return v

        def longest(m, ids, v):
            packed = pack_padded_sequence(v, (ids != 0).sum(1).clamp(min=1), True, False)
            return pad_packed_sequence(m.rnn(packed)[0], True)[0]

        here = r"test_python_export.py:\d+: .*"
        for term, cause in [
            (lambda m, ids, v: Reversal.apply(v), r'gradient of "table.weight" differs: at \[0, 0'),
            (lost_in_a_view, r'output "output" differs: at \[0\], Sheaf has \S+ and PyTorch'),
            (lambda m, ids, v: v if v.sum() > 0 else -v, here + "branches on a tensor's value"),
            (lambda m, ids, v: v[:, : int(ids.max())], here + "Python or NumPy values"),
            (lambda m, ids, v: torch.stack([row * 2 for row in v]), here + "loops over the batch"),
            (lambda m, ids, v: v.view(5, -1), here + "cannot trace it for any batch"),
            (lambda m, ids, v: v * m.table.weight.data.clamp_(-9, 9)[0], "changes a parameter"),
            (lambda m, ids, v: F.embedding(ids, m.table.weight, max_norm=math.inf), "max_norm"),
            (lambda m, ids, v: v * m.count.add_(1), 'changes "count" as it runs'),
            (lambda m, ids, v: v * random.random(), "Python's or NumPy's random numbers"),
            (lambda m, ids, v: v.median(1).values, "aten::median"),
            (lambda m, ids, v: v.asin(), "not supported: Asin"),
            (longest, "give pad_packed_sequence a total_length"),
        ]:
            with self.subTest(cause):
                model = Term(term, rnn=nn.RNN(DIM, 2), count=nn.Buffer(torch.zeros(())))
                with self.assertRaisesRegex(sheaf.ExportError, cause):
                    sheaf.export(model, self.example, self.path)
                self.assertEqual(model.count, 0)
                self.assertEqual(
                    {file.name for file in self.folder.iterdir()}, {"job.yaml", "rows.csv"}
                )
        for example, cause in [
            ((self.ids, self.dense.double()), 'input "dense" is torch.float64'),
            ((self.ids, self.dense[:3]), "the same batch"),
        ]:
            with self.assertRaisesRegex(sheaf.ExportError, cause):
                sheaf.export(Bags(), example, self.path)

    def test_what_may_not_be_meant_is_warned_of(self):
        for model, cause in [
            (Term(lambda m, ids, v: v, drop=nn.Dropout()).eval(), "in eval mode"),
            (Term(lambda m, ids, v: v * 2 if m.training else v), 'eval mode output "output" diff'),
            (Term(lambda m, ids, v: v * v.sigmoid().bernoulli()), "were not compared"),
            (Term(lambda m, ids, v: v if ids.any() else -v), "branches on any"),
            (Untidy(), "not among model.parameters"),
        ]:
            with self.subTest(cause), self.assertWarnsRegex(sheaf.ExportWarning, cause):
                sheaf.export(model, self.example, self.path)
