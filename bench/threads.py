"""Measures what a second thread gives, and how much of a step still runs on one thread."""

import tempfile
from collections import Counter
from pathlib import Path

from program import finish, print_medians, spans_of, start, train
from workloads import EPOCHS

WARM_UP = 20  # steps


def share_on_one_thread(run: Path, process: str) -> float:
    """Of the time in which the process works on a step: that in which only one thread does."""
    spans = spans_of(run, process)
    begin = [span["ts"] for span in spans if span["cat"] == "step"][WARM_UP]
    end = max(span["ts"] for span in spans if span["cat"] == "compute")
    signs = {"step": 1, "wait": -1, "help": 1, "idle": -1}
    changes: Counter[int] = Counter()  # in the number of threads that work
    for span in spans:
        is_within_step = span["cat"] == "help" and span["tid"] == span["pid"]
        sign = 0 if is_within_step else signs.get(span["cat"], 0)
        changes[span["ts"]] += sign
        changes[span["ts"] + span["dur"]] -= sign
    microseconds: Counter[bool] = Counter()
    working, before = 0, 0
    for moment in sorted(changes):
        if working and begin <= before < end:
            microseconds[working == 1] += moment - before
        working, before = working + changes[moment], moment
    return microseconds[True] / microseconds.total()


def traced_share(sheaf: Path, job: Path, servers: int) -> float:
    settings = f"cluster.servers={servers}", "runtime={threads: 2, trace: true}", "train.steps=300"
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, job, run, *settings) as process:
            finish(process, run)
        return share_on_one_thread(run, "server:0" if servers else "worker:0")


def run_once(sheaf: Path, job: Path, epochs: int) -> dict[str, float]:
    one, two = (
        train(sheaf, job, f"train.epochs={epochs}", f"runtime.threads={threads}")
        for threads in (1, 2)
    )
    return {
        "two threads, over one": two["examples_per_second"] / one["examples_per_second"],
        "% on one thread, in one process": 100 * traced_share(sheaf, job, 0),
        "% on one thread, in a server": 100 * traced_share(sheaf, job, 1),
    }


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    for name in ("light", "deepfm"):
        runs = [run_once(sheaf, data / f"{name}.yaml", EPOCHS[name]) for _ in range(rounds)]
        print_medians(f"{name}, with threads", runs)
