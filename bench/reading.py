"""Measures how fast text is parsed, and how time and memory grow with the rows."""

import gzip
import json
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from program import finish, start


def read(sheaf: Path, job: Path, file: Path) -> tuple[float, float]:
    """Gives the seconds of parsing on one core, and the peak anonymous megabytes."""
    cores = os.sched_getaffinity(0)
    peak = 0
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        os.sched_setaffinity(0, {min(cores)})  # which the child inherits
        name = json.dumps(str(file.resolve()))
        with start(sheaf, job, run, "train.steps=1", f"data.train={name}") as process:
            os.sched_setaffinity(0, cores - {min(cores)} or cores)
            while process.poll() is None:
                _, found, rest = (
                    Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")
                )
                peak = max(peak, int(rest.split()[0]) if found else 0)
                time.sleep(0.005)
            os.sched_setaffinity(0, cores)
            return finish(process, run)["time"]["reading"], peak / 1024


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    plain = data / "clicks.tsv"
    with tempfile.TemporaryDirectory() as folder:
        packed, longer = Path(folder, "clicks.tsv.gz"), Path(folder, "longer.tsv")
        with open(plain, "rb") as source, gzip.open(packed, "wb", 6) as target:
            shutil.copyfileobj(source, target)
        header, rows = plain.read_bytes().split(b"\n", 1)
        with open(longer, "wb") as out:
            out.writelines([header, b"\n", *[rows] * 10])
        cases = {
            "the click log": (plain, 1),
            "under gzip": (packed, 1),
            "its rows ten times": (longer, 10),
        }
        runs = [
            {name: read(sheaf, data / "light.yaml", file) for name, (file, _) in cases.items()}
            for _ in range(rounds)
        ]
    print(f"\n{'reading on one core':<24} {'seconds':>8} {'MB/s':>6} {'heap MB':>8}")
    for name, (_, copies) in cases.items():
        seconds, heap = (statistics.median(run[name][i] for run in runs) for i in (0, 1))
        rate = copies * plain.stat().st_size / 1e6 / seconds
        print(f"{name:<24} {seconds:>8.2f} {rate:>6.0f} {heap:>8.0f}", flush=True)
