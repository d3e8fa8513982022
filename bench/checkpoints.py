"""Measures what a checkpoint of 20 million rows costs training, and what it costs its readers."""

import subprocess
import tempfile
import time
from pathlib import Path

from program import finish, peak_while, pid_of, print_medians, spans_of, start, wait_for
from servers import STEPS, write_job

LAST_STEP = STEPS + STEPS // 2


def train(sheaf: Path, job: Path, run: Path, *settings: str) -> tuple[float, float]:
    """Gives the server's peak megabytes, and the longest step in ms once all rows are made."""
    with start(sheaf, job, run, f"train.steps={LAST_STEP}", *settings) as process:
        peak = peak_while(process, wait_for(lambda: pid_of(run, "server", 0)))
        finish(process, run)
    starts = [span["ts"] for span in spans_of(run, "worker:0") if span["cat"] == "step"]
    starts = starts[STEPS - 1 : LAST_STEP]
    return peak, max(b - a for a, b in zip(starts, starts[1:], strict=False)) / 1e3


def read(*command: object) -> tuple[float, float]:
    """Gives the command's seconds and its own peak megabytes."""
    started = time.monotonic()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        peak = peak_while(process, process.pid)
    assert process.returncode == 0
    return time.monotonic() - started, peak


def bytes_of(run: Path, step: int) -> int:
    return sum(file.stat().st_size for file in run.glob(f"checkpoints/step-{step:012}/*"))


def run_once(sheaf: Path, job: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        plain_peak, plain_step = train(sheaf, job, Path(folder, "run"))
    with tempfile.TemporaryDirectory() as folder:
        run, deltas = Path(folder, "run"), "train.incremental=true"
        peak, step = train(sheaf, job, run, deltas, f"train.checkpoint_every={STEPS}")
        later = LAST_STEP + STEPS // 100
        resume = ("train", "--resume")
        with start(sheaf, job, run, deltas, f"train.steps={later}", how=resume) as process:
            finish(process, run)
        delta = bytes_of(run, later) / bytes_of(run, STEPS)
        opening, _ = read(sheaf, "predict", run, job.with_name("one.csv"))
        scoring, scoring_peak = read(sheaf, "predict", run, job.with_name("ids.csv"))
        changes = ("--embeddings", Path(folder, "vectors"), "--since", LAST_STEP)
        exporting, exporting_peak = read(sheaf, "export", run, *changes)
    return {
        "the longest step with a checkpoint, in ms": step,
        "without one": plain_step,
        "memory that it adds, with deltas, in %": 100 * (peak / plain_peak - 1),
        "a delta of 1% of the rows, in % of the base": 100 * delta,
        "predict for one row, in seconds": opening,
        "for a million rows": scoring,
        "its own memory, in MB": scoring_peak,
        "export of that 1%, in seconds": exporting,
        "the export's own memory, in MB": exporting_peak,
    }


def measure(sheaf: Path, _: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder))
        runs = [run_once(sheaf, job) for _ in range(rounds)]
    print_medians("checkpoints of 20 million rows", runs)
