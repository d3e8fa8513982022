"""Measures a server with a large table: memory, rows a second, and stalls."""

import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
from program import finish, peak_megabytes, print_medians, spans_of, start

EXAMPLES, FIELDS, DIM, BATCH = 1_024_000, 20, 16, 1024
ROWS = EXAMPLES * FIELDS  # every id is there once
STEPS = EXAMPLES // BATCH


def write_job(folder: Path) -> Path:
    columns = [f"c{i}" for i in range(FIELDS)]
    numbers = np.arange(EXAMPLES)
    rows = np.column_stack([numbers % 2, *[numbers] * FIELDS])
    for name, some in (("ids.csv", rows), ("one.csv", rows[:1])):
        np.savetxt(folder / name, some, "%d", ",", header=",".join(["y", *columns]), comments="")
    job = {
        "data": {"train": "ids.csv", "label": "y", "categorical": columns},
        "model": {"type": "dlrm", "embedding_dim": DIM, "hidden": [8]},
        "optimizer": {"type": "adagrad"},
        "train": {"batch": BATCH, "epochs": 2},
        "cluster": {"servers": 1},
        "runtime": {"trace": True, "threads": 1},
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    return folder / "job.yaml"


def run_once(sheaf: Path, job: Path) -> dict[str, float]:
    """The first epoch makes the rows, and the second visits them in another order."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, job, run) as process:
            peak = peak_megabytes(process, run)
            summary = finish(process, run)
        spans = spans_of(run, "server:0")
    assert summary["servers"][0]["rows"] == ROWS
    steps, busy = [], 0.0
    for span in spans:  # in order of their ends
        busy += {"step": span["dur"], "wait": -span["dur"]}.get(span["cat"], 0) / 1e6
        if span["cat"] == "step":
            steps.append(busy)
            busy = 0
    return {
        "peak memory, over the weights and state": peak * 2**20 / (ROWS * DIM * 2 * 4),
        "million rows a second, made": ROWS / sum(steps[:-STEPS]) / 1e6,
        "looked up and updated": ROWS / sum(steps[-STEPS:]) / 1e6,
        "both, by all the process's CPU time": 2e-6 * ROWS / summary["servers"][0]["cpu_seconds"],
        "the median step, in ms": statistics.median(steps) * 1e3,
        "the longest step, in ms": max(steps) * 1e3,
    }


def measure(sheaf: Path, _: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder))
        runs = [run_once(sheaf, job) for _ in range(rounds)]
    print_medians(f"a server with {ROWS:,} rows", runs)
