"""Measures rows on disk and rows of 16 bits, on `light` with wider rows and one server."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import servers
from program import finish, peak_while, pid_of, print_medians, start, wait_for

DIM = 32
ROW_BYTES = (DIM + 1) * 2 * 4  # the vector and the linear weight, each with Adagrad's sum
SETTINGS = (
    f"model.embedding_dim={DIM}",
    "train.epochs=5",
    "cluster.servers=1",
    "runtime.threads=1",
)


@dataclass(frozen=True)
class Outcome:
    rate: float
    own_bytes: float  # the server's peak
    rows: int
    losses: str


@contextlib.contextmanager
def memory_group(limit: int) -> Iterator[Path]:
    """A control group of version 1 inside this process's own. Its limit counts the page cache."""
    (own,) = re.findall(r":memory:/(.*)", Path("/proc/self/cgroup").read_text())
    group = Path("/sys/fs/cgroup/memory", own, f"sheaf-bench-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(limit))
        yield group
    finally:
        group.rmdir()


def train(sheaf: Path, data: Path, *settings: str, group: Path | None = None) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, data / "light.yaml", run, *SETTINGS, *settings) as process:
            server = wait_for(lambda: pid_of(run, "server", 0))
            if group:
                (group / "cgroup.procs").write_text(str(server))
            peak = peak_while(process, server) * 2**20
            summary = finish(process, run)
        losses = (run / "metrics.jsonl").read_text()
    return Outcome(summary["examples_per_second"], peak, summary["servers"][0]["rows"], losses)


def memory_at_scale(sheaf: Path) -> float:
    """A server's peak less 16 bytes a row, over a limit of an eighth of its 20 million rows."""
    limit = servers.ROWS * servers.DIM * 2 * 4 // 8
    settings = (f"tables.memory={limit // 1000}kB", "train.epochs=1", "runtime.trace=false")
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, servers.write_job(Path(folder)), run, *settings) as process:
            peak = peak_while(process, wait_for(lambda: pid_of(run, "server", 0))) * 2**20
            finish(process, run)
    return (peak - 16 * servers.ROWS) / limit


def run_once(sheaf: Path, data: Path) -> dict[str, float]:
    whole = train(sheaf, data)
    rounded = train(sheaf, data, "tables.precision=bf16")
    limit = whole.rows * ROW_BYTES // 8
    spill = f"tables.memory={limit // 1000}kB"
    spilled = train(sheaf, data, spill)
    assert spilled.losses == whole.losses
    figures = {
        "bf16: memory, over float32's": rounded.own_bytes / whole.own_bytes,
        "speed": rounded.rate / whole.rate,
        "an eighth in memory: the limit, in MB": limit / 1e6,
        "own memory less 16 bytes a row, over that": (spilled.own_bytes - 16 * whole.rows) / limit,
        "that with 20 million rows": memory_at_scale(sheaf),
        "speed, over that of all in memory": spilled.rate / whole.rate,
    }
    if os.access("/sys/fs/cgroup/memory", os.W_OK):
        for eighths in (4, 1):
            with memory_group(int(spilled.own_bytes) + eighths * limit) as group:
                squeezed = train(sheaf, data, spill, group=group)
            assert squeezed.losses == whole.losses
            figures[f"with page cache for {eighths}/8 of the table"] = squeezed.rate / whole.rate
    return figures


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    print_medians(f"rows of dimension {DIM}", [run_once(sheaf, data) for _ in range(rounds)])
