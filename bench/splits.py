"""Measures the other ways to split a job against plain synchronous training."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from program import Summary, compare, peak_megabytes, pid_of, train, wait_for

SLOWDOWN = 5
RUNNING_SECONDS = 0.002  # between a slowed worker's pauses; far less than a step


def slow_a_worker(process: subprocess.Popen[bytes], run: Path) -> None:
    worker = wait_for(lambda: pid_of(run, "worker", 3))
    with contextlib.suppress(ProcessLookupError):
        while process.poll() is None:
            os.kill(worker, signal.SIGSTOP)
            time.sleep((SLOWDOWN - 1) * RUNNING_SECONDS)
            os.kill(worker, signal.SIGCONT)
            time.sleep(RUNNING_SECONDS)


def memory_on_new_ids(sheaf: Path, steps: int, *settings: str) -> float:
    """A server's peak resident megabytes, after steps that each bring 1,024 ids never seen."""
    peak = 0.0

    def watch(process: subprocess.Popen[bytes], run: Path) -> None:
        nonlocal peak
        peak = peak_megabytes(process, run)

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
        f"2 stages, {parts} micro-batches": deepfm(
            f"workers: 2, servers: 0, stages: 2, micro_batches: {parts}"
        )
        for parts in (1, 4)
    }
    compare("deepfm on 2 workers", rounds, {"2 + 2": deepfm("workers: 2, servers: 2"), **staged})

    lengths = (1000, 2000, 4000)
    print(f"\n{'a server in MB, after steps of new ids':<40}", *(f"{n:>6}" for n in lengths))
    for setting in ("tables.admit_after=1", "tables.admit_after=2", "tables.evict_after=200"):
        peaks = (memory_on_new_ids(sheaf, steps, setting) for steps in lengths)
        print(f"{setting:<40}", *(f"{peak:>6.0f}" for peak in peaks), flush=True)
