"""Starts `sheaf train` in the background, and looks at it while it runs."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def wait_for[T](condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)
    return outcome


def said_by(run: Path) -> Path:
    """The file that gets the command's messages."""
    return run.with_suffix(".said")


@contextlib.contextmanager
def start(sheaf: Path, job: Path, run: Path, *settings: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(sheaf), "train", str(job), f"--out={run}", *(f"--set={s}" for s in settings)]
    with (
        open(said_by(run), "w") as said,
        subprocess.Popen(command, stdout=said, stderr=said) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def finish(process: subprocess.Popen[bytes], run: Path) -> dict[str, Any]:
    """Gives the run's summary."""
    if process.wait(timeout=600):
        sys.exit(f"{process.args!r} failed:\n{said_by(run).read_text()}")
    return dict(json.loads((run / "summary.json").read_text()))


def pid_of(run: Path, role: str, rank: int) -> int:
    """0 until that process has joined."""
    listing = run / "cluster.json"
    members = json.loads(listing.read_text())["processes"] if listing.exists() else []
    return next((m["pid"] for m in members if (m["role"], m["rank"]) == (role, rank)), 0)
