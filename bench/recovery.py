"""Times how long `light` stands still after a kill -9."""

import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

from program import pid_of, said_by, start, wait_for


def seconds_to_recover(sheaf: Path, job: Path, role: str) -> float:
    """From the kill until the new generation has logged a step."""
    settings = ["train.epochs=100", "train.log_every=1", "train.checkpoint_every=1000"]
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, job, run, "cluster={workers: 2, servers: 2}", *settings):
            wait_for(lambda: list(run.glob("checkpoints/*/manifest.json")))
            victim = wait_for(lambda: pid_of(run, role, 0))
            killed = time.monotonic()
            os.kill(victim, signal.SIGKILL)
            wait_for(lambda: "Recovered" in said_by(run).read_text())
            logged = (run / "metrics.jsonl").stat().st_size
            wait_for(lambda: (run / "metrics.jsonl").stat().st_size > logged)
            return time.monotonic() - killed


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    print("\nrecovery on light")
    for role in ("worker", "server"):
        times = [seconds_to_recover(sheaf, data / "light.yaml", role) for _ in range(rounds)]
        print(f"a killed {role} {statistics.median(times):>33.2f} s", flush=True)
