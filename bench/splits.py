"""Measures the other ways to split a job against plain synchronous training."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from program import finish, pid_of, start, wait_for

Summary = dict[str, Any]
SLOWDOWN = 5
RUNNING_SECONDS = 0.002  # between a slowed worker's pauses; far less than a step


def train(
    sheaf: Path, job: Path, *settings: str, meanwhile: Callable[..., None] | None = None
) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, job, run, *settings) as process:
            if meanwhile:
                meanwhile(process, run)
            return finish(process, run)


def slow_a_worker(process: subprocess.Popen[bytes], run: Path) -> None:
    worker = wait_for(lambda: pid_of(run, "worker", 3))
    with contextlib.suppress(ProcessLookupError):
        while process.poll() is None:
            os.kill(worker, signal.SIGSTOP)
            time.sleep((SLOWDOWN - 1) * RUNNING_SECONDS)
            os.kill(worker, signal.SIGCONT)
            time.sleep(RUNNING_SECONDS)


def compare(title: str, rounds: int, ways: dict[str, Callable[[], Summary]]) -> None:
    """The ratios are to the first way."""
    runs = [{name: way() for name, way in ways.items()} for _ in range(rounds)]
    rates = {n: statistics.median(r[n]["examples_per_second"] for r in runs) for n in ways}
    first = next(iter(ways))
    print(f"\n{title:<36} {'k examples/s':>12} {'speed':>7} {'bytes':>7}")
    for name, summary in runs[0].items():
        sent = summary["rpc"]["bytes"] / (runs[0][first]["rpc"]["bytes"] or float("nan"))
        more = {key: summary[key] for key in ("staleness", "cache") if key in summary}
        print(
            f"{name:<36} {rates[name] / 1000:>12.1f} {rates[name] / rates[first]:>6.2f}x "
            f"{sent:>6.2f}x {json.dumps(more) if more else ''}",
            flush=True,
        )


def memory_on_new_ids(sheaf: Path, steps: int, *settings: str) -> float:
    """A server's peak resident megabytes, after steps that each bring 1,024 ids never seen."""
    peak = 0.0

    def watch(process: subprocess.Popen[bytes], run: Path) -> None:
        nonlocal peak
        status = Path(f"/proc/{wait_for(lambda: pid_of(run, 'server', 0))}/status")
        with contextlib.suppress(OSError, IndexError):
            while process.poll() is None:
                peak = int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
                time.sleep(0.005)

    with tempfile.TemporaryDirectory() as folder:
        rows = "".join(f"{i % 2},{i}\n" for i in range(steps * 1024))
        Path(folder, "ids.csv").write_text(f"y,id\n{rows}")
        job = Path(folder, "job.yaml")
        job.write_text("data: {train: ids.csv, label: y, categorical: [id]}\nmodel: {type: fm}")
        train(sheaf, job, "cluster.servers=1", "optimizer.type=adagrad", *settings, meanwhile=watch)
    return peak


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    def light(keys: str) -> Callable[[], Summary]:
        cluster = f"cluster={{workers: 2, servers: 2, {keys}}}"
        return lambda: train(sheaf, data / "light.yaml", "train.epochs=3", cluster)

    def deepfm(keys: str, meanwhile: Callable[..., None] | None = None) -> Callable[[], Summary]:
        settings = ("train.steps=150", f"cluster={{{keys}}}")
        return lambda: train(sheaf, data / "deepfm.yaml", *settings, meanwhile=meanwhile)

    tenth = sum(server["rows"] for server in light("")()["servers"]) // 10
    exchanges = {
        "sync": light(""),
        "bounded": light("consistency: bounded"),
        "async": light("consistency: async"),
        "bf16": light("compression: bf16"),
        f"a cache of {tenth} rows": light(f"cache_rows: {tenth}"),
        "that cache, merged every 300 steps": light(f"cache_rows: {tenth}, cache_staleness: 300"),
    }
    compare("light on 2 + 2", rounds, exchanges)

    slowed = {
        rule: deepfm(f"workers: 4, servers: 2, consistency: {rule}", slow_a_worker)
        for rule in ("sync", "bounded", "async")
    }
    compare(f"deepfm on 4 + 2, one {SLOWDOWN}x slower", rounds, slowed)

    staged = {
        f"2 stages, {laps} micro-batches": deepfm(
            f"workers: 2, servers: 0, stages: 2, micro_batches: {laps}"
        )
        for laps in (1, 4)
    }
    compare("deepfm on 2 workers", rounds, {"2 + 2": deepfm("workers: 2, servers: 2"), **staged})

    lengths = (1000, 2000, 4000)
    print(f"\n{'a server in MB, after steps of new ids':<40}", *(f"{n:>6}" for n in lengths))
    for setting in ("tables.admit_after=1", "tables.admit_after=2", "tables.evict_after=200"):
        peaks = (memory_on_new_ids(sheaf, steps, setting) for steps in lengths)
        print(f"{setting:<40}", *(f"{peak:>6.0f}" for peak in peaks), flush=True)
