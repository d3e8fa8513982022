"""Times Sheaf on a card, PyTorch on that card and Sheaf on the CPU, and prints medians and ratios.

    python3 gpu.py SHEAF DIR [--rounds N] [WORKLOAD ...]

It needs PyTorch with CUDA, and writes the click log into DIR unless that has it.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from program import output_of, train
from workloads import GPU_WORKLOADS, ROWS

CARD_EPOCHS = {"light": 20, "deepfm": 20, "dlrm": 20, "large": 10}  # so that a run lasts seconds
CPU_STEPS = {"light": 800, "deepfm": 100, "dlrm": 50, "large": 6}
EAGER, GRAPH = "PyTorch eager, float32", "PyTorch graph, {}"


def contestants(
    sheaf: Path, data: Path, name: str, rows: int
) -> dict[str, tuple[Callable[[], float], str]]:
    """For each, how to time it, and the one that its speed is given against."""

    def ours(*settings: str) -> float:
        return float(train(sheaf, data / f"{name}.yaml", *settings)["examples_per_second"])

    def peer(*words: str) -> float:
        script = Path(__file__).with_name("gpu_peer.py")
        return float(output_of([sys.executable, script, data, name, *words]).split()[-1])

    on_card = partial(ours, "runtime.device=cuda")
    on_cpu = partial(ours, f"train.steps={CPU_STEPS[name]}")
    served = partial(on_card, "train.epochs=2", "cluster.servers=2")
    one_thread, all_cores = "Sheaf on one thread", f"Sheaf on {len(os.sched_getaffinity(0))} cores"
    found: dict[str, tuple[Callable[[], float], str]] = {EAGER: (partial(peer, "eager"), EAGER)}
    for precision in ("float32", "bf16"):
        graph = GRAPH.format(precision)
        settings = f"train.epochs={CARD_EPOCHS[name]}", f"runtime.precision={precision}"
        found[graph] = partial(peer, "graph", precision), graph
        found[f"Sheaf on the card, {precision}"] = partial(on_card, *settings), graph
    return found | {
        "Sheaf on the card, 2 servers": (served, EAGER),
        "and a quarter of the rows cached": (
            partial(served, f"cluster.cache_rows={rows // 4}"),
            EAGER,
        ),
        one_thread: (partial(on_cpu, "runtime.threads=1"), one_thread),
        all_cores: (on_cpu, one_thread),
        "Sheaf on the CPU, 4 + 4": (
            partial(on_cpu, "cluster.workers=4", "cluster.servers=4"),
            one_thread,
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheaf", type=Path, help="the program")
    parser.add_argument("data", type=Path)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(GPU_WORKLOADS)} (all)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    if not (options.data / "large.yaml").exists():
        workloads.write(options.data)
    rows = int(np.load(options.data / "clicks.npz")["ids"].max()) + 1
    print(f"{ROWS:,} examples an epoch, with {rows:,} distinct ids")
    for name in options.workloads or GPU_WORKLOADS:
        print(f"\n{name:<36}{'k examples/s':>12}")
        rates: dict[str, float] = {}
        for who, (run, against) in contestants(options.sheaf, options.data, name, rows).items():
            rates[who] = statistics.median(run() for _ in range(options.rounds))
            ratio = "" if who == against else f"{rates[who] / rates[against]:>7.2f}x {against}"
            print(f"{who:<36}{rates[who] / 1000:>12.1f}{ratio}", flush=True)


if __name__ == "__main__":
    main()
