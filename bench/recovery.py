"""Times how long a job stands still after a kill -9, and what copies of the servers cost."""

import json
import os
import signal
import tempfile
import time
from functools import partial
from pathlib import Path

import servers
from program import compare, output_of, pid_of, print_medians, said_by, start, train, wait_for

CLUSTER = ("cluster.workers=2", "cluster.servers=2")
COPIES = "cluster.replication=2"
ENDLESS = ("train.epochs=100", "train.log_every=1")


def seconds_to_recover(run: Path, role: str) -> float:
    """From the kill until the new generation has logged a step."""
    victim = pid_of(run, role, 0)
    killed = time.monotonic()
    os.kill(victim, signal.SIGKILL)
    wait_for(lambda: "Recovered" in said_by(run).read_text())
    logged = (run / "metrics.jsonl").stat().st_size
    wait_for(lambda: (run / "metrics.jsonl").stat().st_size > logged)
    return time.monotonic() - killed


def lose_from_light(sheaf: Path, data: Path, role: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        settings = (*CLUSTER, *ENDLESS, "train.checkpoint_every=1000")
        with start(sheaf, data / "light.yaml", run, *settings):
            wait_for(lambda: list(run.glob("checkpoints/*/manifest.json")))
            return seconds_to_recover(run, role)


def lose_a_large_server(sheaf: Path, job: Path) -> dict[str, float]:
    def status(key: str) -> int:
        time.sleep(0.2)
        return int(json.loads(output_of([sheaf, "status", run]))[key])

    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, job, run, *CLUSTER, *ENDLESS, COPIES, "runtime.trace=false"):
            wait_for(lambda: pid_of(run, "server", 1))
            wait_for(lambda: status("step") > servers.STEPS)
            killed = time.monotonic()
            pause = seconds_to_recover(run, "server")
            wait_for(lambda: status("copies") == 2)
            refilled = time.monotonic() - killed
    return {"a server with a copy, at 20 million rows": pause, "until it has one again": refilled}


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = servers.write_job(Path(folder))
        runs = [
            {
                f"a {role} of light": lose_from_light(sheaf, data, role)
                for role in ("worker", "server")
            }
            | lose_a_large_server(sheaf, job)
            for _ in range(rounds)
        ]
    print_medians("seconds after a kill", runs)
    for name, epochs in (("deepfm", 1), ("light", 5)):
        way = partial(train, sheaf, data / f"{name}.yaml", *CLUSTER, f"train.epochs={epochs}")
        compare(f"{name} on 2 + 2", rounds, {"one copy": way, "two": partial(way, COPIES)})
