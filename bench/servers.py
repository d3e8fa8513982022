"""Measures a server with a large table: memory, rows a second, stalls, and a checkpoint's cost."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from program import finish, output_of, peak_megabytes, spans_of, start

EXAMPLES, FIELDS, DIM, BATCH = 1_024_000, 20, 16, 1024
ROWS = EXAMPLES * FIELDS  # every id is there once
STEPS = EXAMPLES // BATCH
CHECKPOINT_SECONDS = 300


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
        started = time.monotonic()
        output_of([sheaf, "predict", run, job.with_name("one.csv")])
        loading = time.monotonic() - started
    assert summary["servers"][0]["rows"] == ROWS
    steps, busy = [], 0.0
    for span in spans:  # in order of their ends
        busy += {"step": span["dur"], "wait": -span["dur"]}.get(span["cat"], 0) / 1e6
        if span["cat"] == "step":
            steps.append(busy)
            busy = 0
    saving = next(span["dur"] for span in spans if span["cat"] == "checkpoint") / 1e6
    return {
        "peak memory, over the weights and state": peak * 2**20 / (ROWS * DIM * 2 * 4),
        "million rows a second, made": ROWS / sum(steps[:-STEPS]) / 1e6,
        "looked up and updated": ROWS / sum(steps[-STEPS:]) / 1e6,
        "both, by all the process's CPU time": 2e-6 * ROWS / summary["servers"][0]["cpu_seconds"],
        "the median step, in ms": statistics.median(steps) * 1e3,
        "the longest step, in ms": max(steps) * 1e3,
        "a checkpoint, in seconds": saving,
        "in % of the default interval": 100 * saving / CHECKPOINT_SECONDS,
        "loading it to predict, in seconds": loading,
    }


def measure(sheaf: Path, _: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder))
        runs = [run_once(sheaf, job) for _ in range(rounds)]
    print(f"\n{f'a server with {ROWS:,} rows':<44} {'median':>7} {'range':>14}")
    for name in runs[0]:
        values = [run[name] for run in runs]
        spread = f"{min(values):.2f}-{max(values):.2f}"
        print(f"{name:<44} {statistics.median(values):>7.2f} {spread:>14}", flush=True)
