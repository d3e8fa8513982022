"""Ordinary PyTorch recommendation models, each of (ids[batch, 6], dense[batch, 3])."""

import torch
import torch.nn.functional as F
from torch import nn

IDS, FIELDS, DENSE, DIM = 20, 6, 3, 8


class Base(nn.Module):
    def __init__(self, **parts):
        super().__init__()
        self.table = nn.Embedding(IDS, DIM)
        for name, part in parts.items():
            setattr(self, name, part)


class SelfAttention(Base):
    """Causal attention over a history, read out at its last item, with a tied output table."""

    def __init__(self):
        layer = nn.TransformerEncoderLayer(DIM, 2, 16, 0, "gelu", batch_first=True)
        super().__init__(layer=layer, places=nn.Embedding(FIELDS - 1, DIM))

    def forward(self, ids, dense):
        history = ids[:, 1:]
        x = self.table(history) + self.places(torch.arange(FIELDS - 1))
        mask = torch.triu(torch.full((FIELDS - 1, FIELDS - 1), -torch.inf), 1)
        last = ((history != 0).sum(1) - 1).clamp(min=0)
        state = self.layer(x, mask)[torch.arange(ids.shape[0]), last]
        scores = state @ self.table.weight.T
        return scores.log_softmax(1).gather(1, ids[:, :1]) / 4 + dense[:, :1]


class MultiTask(Base):
    """Gated experts under two towers, whose probabilities multiply."""

    def __init__(self):
        width = FIELDS * DIM + DENSE
        kinds = [nn.SiLU(), nn.ELU(), nn.LeakyReLU(), nn.SELU(), nn.GELU("tanh")]
        super().__init__(
            experts=nn.ModuleList(nn.Sequential(nn.Linear(width, 7), kind) for kind in kinds),
            gates=nn.Linear(width, 2 * len(kinds), bias=False),
            towers=nn.ModuleList(nn.Linear(7, 1) for _ in range(2)),
        )

    def forward(self, ids, dense):
        x = torch.cat([self.table(ids).flatten(1), dense], 1)
        experts = torch.stack([expert(x) for expert in self.experts], 1)
        mixed = [
            (gate.softmax(-1).unsqueeze(1) @ experts)[:, 0] for gate in self.gates(x).chunk(2, 1)
        ]
        p = torch.sigmoid(self.towers[0](mixed[0])) * torch.sigmoid(self.towers[1](mixed[1]))
        return torch.log(p / (1 - p))


class TwoTower(Base):
    def __init__(self):
        super().__init__(
            user=nn.Sequential(nn.Linear(2 * DIM + DENSE, DIM), nn.Tanh()),
            hashed=nn.Embedding(7, DIM),
            item_bias=nn.Parameter(torch.randn(IDS)),
            temperature=nn.Parameter(torch.tensor([0.5])),
        )

    def forward(self, ids, dense):
        history = self.table(ids[:, 2:])
        user = self.user(torch.cat([history.mean(1), history.amax(1), F.softplus(dense)], -1))
        item = self.table(ids[:, 1]) + self.hashed((ids[:, 0] * 31 + ids[:, 1]) % 7)
        cosine = (F.normalize(user, dim=-1) * F.normalize(item, dim=-1)).sum(-1)
        return (cosine / self.temperature).exp() / 4 + self.item_bias[ids[:, 1]]


class FeatureCrossing(Base):
    """A compressed interaction network, bilinear pairs, and recency by a running sum."""

    def __init__(self):
        super().__init__(
            cin=nn.Parameter(torch.randn(4, FIELDS, FIELDS) / 6),
            bilinear=nn.Linear(DIM, DIM, bias=False),
            token=nn.Parameter(torch.randn(1, 1, DIM)),
            head=nn.Linear(4 + 15 + DIM + DENSE, 1),
        )

    def forward(self, ids, dense):
        v = self.table(ids) / 2
        cin = torch.einsum("bhd,bmd,khm->bkd", v, v, self.cin).sum(-1)
        i, j = map(list, zip(*[(i, j) for i in range(FIELDS) for j in range(i)], strict=True))
        pairs = (self.bilinear(v)[:, i] * v[:, j]).sum(2)
        tokens = torch.cat([self.token.repeat(ids.shape[0], 1, 1), F.pad(v, (0, 0, 1, 0))], 1)
        recent = tokens.cumsum(1).flip(1)[:, ::3].var(1)
        return self.head(torch.cat([cin, pairs, recent, dense.abs().sqrt()], 1))


class Interactions(Base):
    """The FM and dot interactions as people write them, over a table for each of two fields."""

    def __init__(self):
        tables = nn.ModuleList(nn.Embedding(IDS, DIM) for _ in range(2))
        super().__init__(tables=tables, top=nn.Linear(15 + DENSE, 1))
        self.register_buffer("pairs", torch.tril_indices(FIELDS, FIELDS, -1))

    def forward(self, ids, dense):
        own = [table(column) for table, column in zip(self.tables, ids.unbind(1), strict=False)]
        v = torch.cat([torch.stack(own, 1), self.table(ids[:, 2:])], 1) / 3
        fm = 0.5 * (v.sum(1) ** 2 - (v * v).sum(1)).sum(1, keepdim=True)
        dots = torch.bmm(v, v.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return fm + self.top(torch.cat([dots, dense], 1))


class Normalised(Base):
    def __init__(self, dropout=0.0):
        layers = [
            nn.Linear(FIELDS * DIM + DENSE, 9),
            nn.BatchNorm1d(9),
            nn.ReLU(),
            nn.Dropout(dropout),
        ]
        super().__init__(fields=nn.BatchNorm1d(FIELDS), top=nn.Sequential(*layers, nn.Linear(9, 1)))

    def forward(self, ids, dense):
        return self.top(torch.cat([self.fields(self.table(ids)).flatten(1), dense], 1))


class Dropped(Base):
    def __init__(self):
        super().__init__(drop=nn.Dropout(0.3), top=nn.Linear(DIM, 1))

    def forward(self, ids, dense):
        return self.top(self.drop(self.table(ids).transpose(0, 1))).sum(0) + dense[:, :1]


class InBatchNegatives(Base):
    def forward(self, ids, dense):
        scores = self.table(ids[:, 0]) @ self.table(ids[:, 1]).T
        return scores.logsumexp(1) + dense[:, 0]
