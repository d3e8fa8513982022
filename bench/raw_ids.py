"""Measures an imported DIN on 20 million string ids, against the same model on integer ids."""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from program import Summary, anonymous_megabytes, coordinator_of, finish, pid_of, start
from pyarrow import compute, csv
from torch import Tensor, nn

import sheaf

ROWS, USERS, ITEMS, LENGTH, DIM, BATCH = 1_000_000, 1_000_000, 19_000_000, 30, 8, 1024
ROW_BYTES = 2 * DIM * 4  # weights and Adagrad's state
HISTORY = [f"h{i}" for i in range(LENGTH)]


class Din(nn.Module):
    def __init__(self, users: int, items: int) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding(users, DIM), nn.Embedding(items, DIM, padding_idx=0)
        self.attention = nn.Sequential(nn.Linear(4 * DIM, 36), nn.PReLU(), nn.Linear(36, 1))
        self.top = nn.Sequential(
            nn.Linear(3 * DIM, 200), nn.PReLU(), nn.Linear(200, 80), nn.PReLU(), nn.Linear(80, 1)
        )

    def forward(self, user: Tensor, item: Tensor, history: Tensor) -> Tensor:
        target, past = self.items(item), self.items(history)
        query = target.unsqueeze(1).expand_as(past)
        scores = self.attention(torch.cat([query, past, query - past, query * past], 2))
        interest = (scores * past * (history != 0).unsqueeze(2)).sum(1)
        return self.top(torch.cat([self.users(user), target, interest], 1))


def as_strings(prefix: str, numbers: np.ndarray) -> pa.Array:
    return compute.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def write_rows(folder: Path) -> None:
    """Every id occurs. A history has 10 to 30 items."""
    random = np.random.default_rng(1)
    lengths = random.integers(10, LENGTH + 1, ROWS)
    user, item = random.permutation(ROWS) % USERS, random.integers(1, ITEMS + 1, ROWS)
    past, label = random.permutation(lengths.sum()) % ITEMS + 1, random.integers(2, size=ROWS)
    padded = np.zeros((ROWS, LENGTH), np.int64)
    padded[np.arange(LENGTH) < lengths[:, None]] = past
    columns = {"label": label, "user": user, "item": item}
    csv.write_csv(
        pa.table(columns | dict(zip(HISTORY, padded.T, strict=True))), folder / "integers.csv"
    )
    lists = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), as_strings("item_", past))
    columns |= {"user": as_strings("user_", user), "item": as_strings("item_", item)}
    csv.write_csv(
        pa.table(columns | {"history": compute.binary_join(lists, "|")}), folder / "strings.csv"
    )


def write_job(folder: Path, name: str, model: Din, history: object, **more: Any) -> None:
    ids = torch.tensor([0, 1])
    sheaf.export(model, (ids, ids, ids[:, None].repeat(1, LENGTH)), folder / f"{name}.onnx")
    inputs = {"user": "user", "item": "item", "history": history}
    job = {
        "data": {"train": f"{name}.csv", "label": "label"},
        "model": {"onnx": f"{name}.onnx", "inputs": inputs},
        "optimizer": {"type": "adagrad", "lr": 0.01},
        "train": {"batch": BATCH},
        "cluster": {"workers": 1, "servers": 1},
    }
    (folder / f"{name}.yaml").write_text(json.dumps(job | more, indent=2))


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_rows(folder)
    write_job(folder, "integers", Din(USERS, ITEMS + 1), HISTORY)
    history = {"type": "list", "separator": "|", "length": LENGTH}
    features = {"user": "category", "item": "category", "history": history}
    write_job(folder, "strings", Din(2, 2), "history", features=features)


def train(program: Path, job: Path, *settings: str) -> Summary:
    """Adds `peaks`: the most memory of its own that each role's process had."""
    peaks: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(program, job, run, *settings) as process:
            while process.poll() is None:
                pids = {"coordinator": coordinator_of(process)} | {
                    role: pid_of(run, role, 0) for role in ("worker", "server")
                }
                for role, pid in pids.items():
                    peaks[role] = max(peaks.get(role, 0), anonymous_megabytes(pid))
                time.sleep(0.05)
            return finish(process, run) | {"peaks": peaks}


def rate_by_cpu(summary: Summary) -> float:
    return summary["examples"] / sum(
        p["cpu_seconds"] for p in summary["workers"] + summary["servers"]
    )


def measure(program: Path, data: Path, rounds: int) -> None:
    folder = data / "raw_ids"
    if not (folder / "strings.yaml").exists():
        write(folder)
    ways = {
        "integer ids": ("integers.yaml",),
        "string ids": ("strings.yaml",),
        "string ids, a tenth of the steps": ("strings.yaml", f"train.steps={ROWS // BATCH // 10}"),
    }
    runs = [
        {name: train(program, folder / job, *more) for name, (job, *more) in ways.items()}
        for _ in range(rounds)
    ]
    print(
        f"\n{'DIN, 1 + 1':<34} {'k examples/s':>12} {'by CPU time':>12} {'M rows':>7}"
        f" {'reading s':>10} {'MB: rows':>9} {'server':>7} {'worker':>7} {'coordinator':>12}"
    )
    for name, summary in runs[0].items():
        rate = statistics.median(run[name]["examples_per_second"] for run in runs)
        by_cpu = statistics.median(rate_by_cpu(run[name]) for run in runs)
        rows, peaks = summary["servers"][0]["rows"], summary["peaks"]
        print(
            f"{name:<34} {rate / 1e3:>12.1f} {by_cpu / 1e3:>12.1f} {rows / 1e6:>7.1f} "
            f"{summary['time']['reading']:>10.1f} {rows * ROW_BYTES / 2**20:>9.0f} "
            f"{peaks['server']:>7.0f} {peaks['worker']:>7.0f} {peaks['coordinator']:>12.0f}"
        )
