"""Runs `sheaf`, and looks at a job while it runs and afterwards."""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

type Summary = dict[str, Any]


def output_of(command: list[object]) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=600, check=False
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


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
def start(
    sheaf: Path, job: Path, run: Path, *settings: str, how: tuple[str, ...] = ("train",)
) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(sheaf), *how, str(job), f"--out={run}", *(f"--set={s}" for s in settings)]
    with (
        open(said_by(run), "a") as said,
        subprocess.Popen(command, stdout=said, stderr=said) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def finish(process: subprocess.Popen[bytes], run: Path) -> Summary:
    if process.wait(timeout=600):
        sys.exit(f"{process.args!r} failed:\n{said_by(run).read_text()}")
    return dict(json.loads((run / "summary.json").read_text()))


def pid_of(run: Path, role: str, rank: int) -> int:
    """0 until that process has joined."""
    listing = run / "cluster.json"
    members = json.loads(listing.read_text())["processes"] if listing.exists() else []
    return next((m["pid"] for m in members if (m["role"], m["rank"]) == (role, rank)), 0)


def coordinator_of(process: subprocess.Popen[bytes]) -> int:
    """The command of a job with servers is only its keeper. 0 while that has no child."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return int(children[0]) if children else 0


def peak_megabytes(process: subprocess.Popen[bytes], run: Path) -> float:
    """Of server 0's resident memory. It returns when the job ends."""
    status = Path(f"/proc/{wait_for(lambda: pid_of(run, 'server', 0))}/status")
    peak = 0.0
    with contextlib.suppress(OSError, IndexError):
        while process.poll() is None:
            peak = int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
            time.sleep(0.005)
    return peak


def anonymous_megabytes(pid: int) -> float:
    """The process's own memory, without the files that it maps; 0 once it has ended."""
    try:
        _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")
    except OSError:
        return 0
    return int(rest.split()[0]) / 1024 if found else 0


def peak_while(process: subprocess.Popen[bytes], pid: int) -> float:
    """The most megabytes of its own that `pid` has until `process` ends."""
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, anonymous_megabytes(pid))
        time.sleep(0.005)
    return peak


def print_medians(title: str, runs: list[dict[str, float]]) -> None:
    print(f"\n{title:<44} {'median':>7} {'range':>14}")
    for name in runs[0]:
        values = [run[name] for run in runs]
        spread = f"{min(values):.2f}-{max(values):.2f}"
        print(f"{name:<44} {statistics.median(values):>7.2f} {spread:>14}", flush=True)


def spans_of(run: Path, name: str) -> list[dict[str, Any]]:
    """One process's, from the trace."""
    events = json.loads((run / "trace.json").read_text())["traceEvents"]
    pid = next(e["pid"] for e in events if e["ph"] == "M" and e["args"]["name"] == name)
    return [e for e in events if e["ph"] == "X" and e["pid"] == pid]


def train(
    sheaf: Path, job: Path, *settings: str, meanwhile: Callable[..., None] | None = None
) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with start(sheaf, job, run, *settings) as process:
            if meanwhile:
                meanwhile(process, run)
            return finish(process, run)


def compare(title: str, rounds: int, ways: Mapping[str, Callable[[], Summary]]) -> None:
    """The ratios are to the first way."""
    runs = [{name: way() for name, way in ways.items()} for _ in range(rounds)]
    rates = {n: statistics.median(r[n]["examples_per_second"] for r in runs) for n in ways}
    first = next(iter(ways))
    print(f"\n{title:<36} {'k examples/s':>12} {'speed':>7} {'bytes':>7}")
    for name, summary in runs[0].items():
        sent = summary["rpc"]["bytes"] / (runs[0][first]["rpc"]["bytes"] or float("nan"))
        more = {"staleness": summary["staleness"]} if summary["staleness"]["max"] else {}
        more |= summary.get("cache", {})
        print(
            f"{name:<36} {rates[name] / 1000:>12.1f} {rates[name] / rates[first]:>6.2f}x "
            f"{sent:>6.2f}x {json.dumps(more) if more else ''}",
            flush=True,
        )
