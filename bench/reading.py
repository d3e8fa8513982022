"""Measures how fast each format is read, and how time and memory grow with the rows."""

import gzip
import json
import os
import resource
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import pyarrow
from program import finish, start
from pyarrow import csv, parquet
from workloads import FIELDS, ROWS


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read(sheaf: Path, job: Path, file: Path) -> tuple[float, float]:
    """Gives the CPU seconds of a one-step job on one core, and its peak anonymous megabytes."""
    cores = os.sched_getaffinity(0)
    peak = 0
    before = children_cpu_seconds()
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
            finish(process, run)
    return children_cpu_seconds() - before, peak / 1024


def write_cases(plain: Path, folder: Path) -> dict[str, tuple[Path, int]]:
    """Gives each file, and how many times it holds the click log's rows."""
    with open(plain, "rb") as source, gzip.open(folder / "once.tsv.gz", "wb", 6) as target:
        shutil.copyfileobj(source, target)
    header, rows = plain.read_bytes().split(b"\n", 1)
    with open(folder / "ten.tsv", "wb") as out:
        out.writelines([header, b"\n", *[rows] * 10])
    texts = {f"C{i + 1}": pyarrow.string() for i in range(FIELDS)}
    table = csv.read_csv(
        plain,
        parse_options=csv.ParseOptions(delimiter="\t"),
        convert_options=csv.ConvertOptions(column_types=texts),
    )
    parquet.write_table(table, folder / "once.parquet")
    parquet.write_table(pyarrow.concat_tables([table] * 10), folder / "ten.parquet", ROWS)
    with open(folder / "once.jsonl", "w") as lines:
        for batch in table.to_batches():
            lines.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())
    return {
        "text": (plain, 1),
        "text under gzip": (folder / "once.tsv.gz", 1),
        "text, ten times": (folder / "ten.tsv", 10),
        "Parquet": (folder / "once.parquet", 1),
        "Parquet, ten times": (folder / "ten.parquet", 10),
        "JSON lines": (folder / "once.jsonl", 1),
    }


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = write_cases(data / "clicks.tsv", Path(folder))
        runs = [
            {name: read(sheaf, data / "light.yaml", file) for name, (file, _) in cases.items()}
            for _ in range(rounds)
        ]
    print(f"\n{'reading on one core':<24} {'CPU seconds':>12} {'k rows/s':>9} {'heap MB':>8}")
    for name, (_, copies) in cases.items():
        seconds, heap = (statistics.median(run[name][i] for run in runs) for i in (0, 1))
        rate = copies * ROWS / 1000 / seconds
        print(f"{name:<24} {seconds:>12.2f} {rate:>9.0f} {heap:>8.0f}", flush=True)
