"""Shows where the two cores' time goes in a step on 2 + 2, from a trace and the CPU clocks."""

import os
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from program import finish, spans_of, start
from workloads import EPOCHS, WORKLOADS

PRODUCTS = "workers: matrix products"
OTHER_KERNELS = "workers: other kernels"
FRAMING = "copying tensors into frames"
SERVING = "servers: merges, updates, lookups"
OUTSIDE = "ZeroMQ, batches, switching"
IDLE = "idle, or the coordinator's"


def part_of(role: str, op: str) -> str:
    if op == "Send":
        return FRAMING
    return SERVING if role == "server" else PRODUCTS if op.startswith("Gemm") else OTHER_KERNELS


def run_once(sheaf: Path, job: Path, epochs: int) -> dict[str, float]:
    """Microseconds of one core. A node counts by its median, as some of its runs lose the core."""
    parts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        settings = (
            "cluster={workers: 2, servers: 2}",
            "runtime.trace=true",
            f"train.epochs={epochs}",
        )
        with start(sheaf, job, run, *settings) as process:
            summary = finish(process, run)
        for role in ("worker", "server"):
            nodes: dict[tuple[str, str], list[int]] = {}
            for span in spans_of(run, f"{role}:0"):
                if span["cat"] == "compute":
                    nodes.setdefault((span["name"], span["args"]["node"]), []).append(span["dur"])
            for (op, _), times in nodes.items():
                parts[part_of(role, op)] += statistics.median_low(times)
    cores = len(os.sched_getaffinity(0))
    used = sum(each["cpu_seconds"] for each in summary["workers"] + summary["servers"]) / cores
    busy, step = (seconds / summary["steps"] * 1e6 for seconds in (used, summary["seconds"]))
    return {**parts, OUTSIDE: busy - parts.total(), IDLE: step - busy, "a step": step}


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    runs = {
        n: [run_once(sheaf, data / f"{n}.yaml", EPOCHS[n]) for _ in range(rounds)]
        for n in WORKLOADS
    }
    print(f"\n{'µs of one core':<36}", *(f"{name:>7}" for name in runs))
    for part in (PRODUCTS, OTHER_KERNELS, SERVING, FRAMING, OUTSIDE, IDLE, "a step"):
        cells = (statistics.median(run[part] for run in runs[name]) for name in runs)
        print(f"{part:<36}", *(f"{cell:>7.0f}" for cell in cells), flush=True)
