"""Times how long `light` stands still after a kill -9."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


def seconds_to_recover(sheaf: Path, job: Path, role: str) -> float:
    """From the kill until the new generation has logged a step."""
    settings = ["train.epochs=100", "train.log_every=1", "train.checkpoint_every=1000"]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "said"), "w") as said:
        run = Path(folder, "run")
        command = [sheaf, "train", job, "--workers=2", "--servers=2", f"--out={run}"]
        process = subprocess.Popen(
            [*map(str, command), *(f"--set={s}" for s in settings)], stdout=said, stderr=said
        )
        try:
            wait_for(lambda: list(run.glob("checkpoints/*/manifest.json")))
            members = json.loads((run / "cluster.json").read_text())["processes"]
            killed = time.monotonic()
            os.kill(next(m["pid"] for m in members if m["role"] == role), signal.SIGKILL)
            wait_for(lambda: "Recovered" in Path(said.name).read_text())
            logged = (run / "metrics.jsonl").stat().st_size
            wait_for(lambda: (run / "metrics.jsonl").stat().st_size > logged)
            return time.monotonic() - killed
        finally:
            process.terminate()
            process.wait()


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    print("\nrecovery on light")
    for role in ("worker", "server"):
        times = [seconds_to_recover(sheaf, data / "light.yaml", role) for _ in range(rounds)]
        print(f"a killed {role} {statistics.median(times):>33.2f} s", flush=True)
