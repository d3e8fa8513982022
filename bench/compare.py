"""Runs Sheaf and its peers in turn on each workload, and prints medians and ratios."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import breakdown
import chart
import checkpoints
import fusion
import overheads
import planning
import raw_ids
import reading
import recovery
import scaling
import sequences
import servers
import serving
import splits
import tables
import threads
from program import output_of
from workloads import EPOCHS, WORKLOADS

HERE = Path(__file__).parent
SHEAF = "Sheaf, 2 workers + 2 servers"
PRODUCTS = "Matrix products alone"
COMPARED_STEPS = 50
STUDIES = {
    "breakdown": breakdown.measure,
    "fusion": fusion.measure,
    "servers": servers.measure,
    "checkpoints": checkpoints.measure,
    "overheads": overheads.measure,
    "scaling": scaling.measure,
    "planning": planning.measure,
    "reading": reading.measure,
    "raw-ids": raw_ids.measure,
    "recovery": recovery.measure,
    "sequences": sequences.measure,
    "serving": serving.measure,
    "splits": splits.measure,
    "tables": tables.measure,
    "threads": threads.measure,
}


def train(sheaf: Path, job: Path, *settings: str) -> tuple[float, list[float]]:
    """Gives examples per second and the logged losses."""
    with tempfile.TemporaryDirectory() as run:
        output_of([sheaf, "train", job, "--out", run, *(f"--set={s}" for s in settings)])
        summary = json.loads(Path(run, "summary.json").read_text())
        lines = Path(run, "metrics.jsonl").read_text().splitlines()
    return summary["examples_per_second"], [json.loads(line)["loss"] for line in lines]


def contestants(options: argparse.Namespace, name: str) -> dict[str, Callable[[], float]]:
    def sheaf(*settings: str, variant: str = "") -> float:
        job = options.data / f"{name}{variant}.yaml"
        return train(options.sheaf, job, f"train.epochs={EPOCHS[name]}", *settings)[0]

    def peer(python: Path, script: str, mode: str) -> float:
        return float(output_of([python, HERE / script, options.data, name, mode]).split()[-1])

    torch = partial(peer, Path(sys.executable), "torch_peer.py")
    tensorflow = partial(peer, options.tensorflow, "tf_peer.py")
    cluster = partial(sheaf, "cluster.workers=2", "cluster.servers=2")
    imported = {"Sheaf, 2 + 2, imported from ONNX": partial(cluster, variant="_imported")}
    over_tcp = partial(cluster, "cluster.transport=tcp")
    encrypted = {"Sheaf, 2 + 2, over TCP, encrypted": partial(over_tcp, "cluster.encrypt=true")}
    return {
        SHEAF: cluster,
        "Sheaf, 2 + 2, over TCP": over_tcp,
        **(encrypted if name == "light" else {}),
        **(imported if name == "deepfm" else {}),
        "Sheaf, one process": sheaf,
        "TensorFlow parameter server, 2 + 2": partial(tensorflow, "ps"),
        "PyTorch DDP, 2 ranks": partial(torch, "ddp"),
        "TensorFlow, one process": partial(tensorflow, "single"),
        "PyTorch, one process": partial(torch, "single"),
        f"{PRODUCTS}, torch.mm": partial(torch, "mm"),
        f"{PRODUCTS}, at best": partial(torch, "gemm"),
    }


def loss_gap(options: argparse.Namespace, name: str) -> float:
    """The largest difference between the cluster's and one process's loss at a step."""
    job = options.data / f"{name}.yaml"
    first = partial(train, options.sheaf, job, f"train.steps={COMPARED_STEPS}", "train.log_every=1")
    alone, split = first()[1], first("cluster.workers=2", "cluster.servers=2")[1]
    return max(abs(a - b) for a, b in zip(alone, split, strict=True))


def measure(options: argparse.Namespace, name: str) -> dict[str, float]:
    """Gives the trainers' median rates."""
    runners = contestants(options, name)
    rates: dict[str, list[float]] = {who: [] for who in runners}
    for _ in range(options.rounds):
        for who, run in runners.items():
            rates[who].append(run() / 1000)
    ours = statistics.median(rates[SHEAF])
    print(f"\n{name:<36} {'k examples/s':>12} {'range':>13} {'Sheaf 2 + 2 is':>15}")
    for who, runs in rates.items():
        median = statistics.median(runs)
        spread = f"{min(runs):.0f}-{max(runs):.0f}"
        print(f"{who:<36} {median:>12.1f} {spread:>13} {ours / median:>14.2f}x")
    gap = loss_gap(options, name)
    print(f"Largest loss gap to one process in {COMPARED_STEPS} steps: {gap:.1e}", flush=True)
    if gap > 1e-4:
        sys.exit("The split job's loss differs from one process's.")
    return {who: statistics.median(runs) for who, runs in rates.items() if PRODUCTS not in who}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS | STUDIES)} (all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sheaf", type=Path, required=True, help="the program")
    parser.add_argument("--data", type=Path, required=True, help="written by workloads.py")
    parser.add_argument("--tensorflow", type=Path, required=True, help="a Python that has it")
    options = parser.parse_args()
    rates = {}
    for name in options.workloads or [*WORKLOADS, *STUDIES]:
        if name in STUDIES:
            STUDIES[name](options.sheaf, options.data, options.rounds)
        elif name in WORKLOADS:
            rates[name] = measure(options, name)
        else:
            parser.error(f"there is no workload {name}")
    if len(rates) == len(WORKLOADS):
        chart.draw({name: rates[name] for name in WORKLOADS}, options.data / "speed.svg")


if __name__ == "__main__":
    main()
