"""Trains models of a user's history in one process, imported into Sheaf and in PyTorch itself."""

import json
import os
import statistics
import time
from pathlib import Path

import numpy as np
import program
import torch
from torch import Tensor, nn
from torch_peer import WARM_UP, mlp, speed_up, table

import sheaf

ROWS, USERS, ITEMS, LENGTH, DIM, BATCH = 51_200, 20_000, 100_000, 50, 32, 512
LEARNING_RATE = 0.01
EPOCHS = 2  # Sheaf is timed from its first step, and PyTorch only once it is warm
HISTORY = [f"h{i}" for i in range(LENGTH)]


class Ranker(nn.Module):
    """Scores an item by the user, the item, and what `interest` makes of the history."""

    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = table(USERS, DIM), table(ITEMS, DIM)
        self.top = mlp([3 * DIM, 200, 80, 1])

    def interest(self, target: Tensor, past: Tensor, is_padding: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, user: Tensor, item: Tensor, history: Tensor) -> Tensor:
        target = self.items(item)
        interest = self.interest(target, self.items(history), history == 0)
        return self.top(torch.cat([self.users(user), target, interest], 1)).squeeze(1)


class Din(Ranker):
    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.Sequential(
            nn.Linear(4 * DIM, 80), nn.Sigmoid(), nn.Linear(80, 40), nn.Sigmoid(), nn.Linear(40, 1)
        )

    def interest(self, target: Tensor, past: Tensor, is_padding: Tensor) -> Tensor:
        query = target.unsqueeze(1).expand_as(past)
        scores = self.attention(torch.cat([query, past, query - past, query * past], 2)).squeeze(2)
        shares = scores.masked_fill(is_padding, -1e9).softmax(1)
        return torch.bmm(shares.unsqueeze(1), past).squeeze(1)


class Transformer(Ranker):
    def __init__(self) -> None:
        super().__init__()
        self.places = nn.Parameter(torch.randn(LENGTH, DIM) / 100)
        self.layer = nn.TransformerEncoderLayer(DIM, 2, 4 * DIM, 0, "gelu", batch_first=True)

    def interest(self, target: Tensor, past: Tensor, is_padding: Tensor) -> Tensor:
        encoded = self.layer(past + self.places, src_key_padding_mask=is_padding)
        return (encoded * ~is_padding.unsqueeze(2)).mean(1)


class Gru(Ranker):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRU(DIM, DIM, batch_first=True)

    def interest(self, target: Tensor, past: Tensor, is_padding: Tensor) -> Tensor:
        return (self.cell(past)[0] * ~is_padding.unsqueeze(2)).mean(1)


MODELS = {"din": Din, "transformer": Transformer, "gru": Gru}


def make_rows() -> list[Tensor]:
    """Users, items, histories of 10 items or more, and labels. Items follow a power law."""
    random = np.random.default_rng(1)
    items = np.floor(ITEMS ** random.random((ROWS, 1 + LENGTH))).astype(np.int64)
    history = items[:, 1:] * (np.arange(LENGTH) < random.integers(10, LENGTH + 1, (ROWS, 1)))
    columns = random.integers(USERS, size=ROWS), items[:, 0], history, random.integers(2, size=ROWS)
    return [torch.from_numpy(column) for column in columns]


def write_jobs(folder: Path, rows: list[Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    header = ",".join(["user", "item", *HISTORY, "label"])
    np.savetxt(folder / "rows.csv", np.column_stack(rows), "%d", ",", header=header, comments="")
    inputs = {"user": "user", "item": "item", "history": HISTORY}
    for name, model in MODELS.items():
        sheaf.export(model(), tuple(column[:2] for column in rows[:3]), folder / f"{name}.onnx")
        job = {
            "data": {"train": "rows.csv", "label": "label"},
            "model": {"onnx": f"{name}.onnx", "inputs": inputs},
            "optimizer": {"type": "adagrad", "lr": LEARNING_RATE},
            "train": {"batch": BATCH, "epochs": EPOCHS},
        }
        (folder / f"{name}.yaml").write_text(json.dumps(job, indent=2))


def torch_rate(model: Ranker, rows: list[Tensor]) -> float:
    """With sparse gradients, and each plain layer on the faster of PyTorch's two libraries."""
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    for name, layer in model.named_modules():
        if type(layer) is nn.Linear:
            speed_up(layer, BATCH if name.startswith("top") else BATCH * LENGTH)
    optimizer = torch.optim.Adagrad(model.parameters(), LEARNING_RATE)
    batches = list(zip(*(column.split(BATCH) for column in rows), strict=True))
    for number, (*inputs, labels) in enumerate(batches):
        if number == WARM_UP:
            start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(*inputs), labels.float()).backward()
        optimizer.step()
    return (ROWS - WARM_UP * BATCH) / (time.perf_counter() - start)


def measure(binary: Path, data: Path, rounds: int) -> None:
    folder, rows = data / "sequences", make_rows()
    if not all((folder / f"{name}.yaml").exists() for name in MODELS):
        write_jobs(folder, rows)
    print(f"\n{'k examples/s, one process':<26} {'Sheaf':>7} {'PyTorch':>8} {'ratio':>7}")
    for name, model in MODELS.items():
        job = folder / f"{name}.yaml"
        runs = [
            (program.train(binary, job)["examples_per_second"], torch_rate(model(), rows))
            for _ in range(rounds)
        ]
        ours, theirs = (statistics.median(rates) / 1000 for rates in zip(*runs, strict=True))
        print(f"{name:<26} {ours:>7.1f} {theirs:>8.1f} {ours / theirs:>6.2f}x", flush=True)
