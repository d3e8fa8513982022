"""Measures how soon a small job starts, and what its processes use while they wait."""

import itertools
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

from program import coordinator_of, pid_of, start, wait_for

SMALL_ROWS = 10_000
IDLE_SECONDS = 5


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def run_once(sheaf: Path, job: Path, small: Path) -> tuple[float, float, float]:
    """Gives the seconds to a logged step, and then, while a worker is frozen, the loads of the
    coordinator and of the busiest other process."""
    cluster = "cluster={workers: 2, servers: 2, peer_timeout: 10}"
    settings = (f"data.train={small}", "train.epochs=1000", "train.log_every=1", cluster)
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        log = run / "metrics.jsonl"
        started = time.monotonic()
        with start(sheaf, job, run, *settings) as process:
            wait_for(lambda: log.exists() and log.stat().st_size)
            first_step = time.monotonic() - started
            frozen = pid_of(run, "worker", 1)
            others = [coordinator_of(process), pid_of(run, "worker", 0), pid_of(run, "server", 0)]
            os.kill(frozen, signal.SIGSTOP)
            time.sleep(0.5)
            before = {pid: cpu_seconds(pid) for pid in others}
            time.sleep(IDLE_SECONDS)
            loads = [(cpu_seconds(pid) - before[pid]) / IDLE_SECONDS for pid in others]
            os.kill(frozen, signal.SIGCONT)
    return first_step, loads[0], max(loads[1:])


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    with tempfile.NamedTemporaryFile("w") as small, open(data / "clicks.tsv") as whole:
        small.writelines(itertools.islice(whole, SMALL_ROWS + 1))
        small.flush()
        runs = [run_once(sheaf, data / "light.yaml", Path(small.name)) for _ in range(rounds)]
    first_step, coordinator, member = map(statistics.median, zip(*runs, strict=True))
    print(f"\nlight on {SMALL_ROWS:,} rows, 2 + 2")
    print(f"{'the first step is logged after':<40} {first_step:>6.2f} s")
    print(f"{'an idle worker or server takes':<40} {member:>6.2%} of a core")
    print(f"{'the coordinator, with its four nodes':<40} {coordinator:>6.2%} of a core", flush=True)
