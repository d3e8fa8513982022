"""Measures a server's cost for many workers, and checks `plan --estimate` against runs."""

import json
import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hosts import throttled, train_across
from program import Summary, output_of, train

SLICE, STEPS = 256, 400
COUNTS = (1, 2, 4, 8, 16, 32)


def sized(workers: int) -> tuple[str, ...]:
    """Every worker has the same slice, however many there are."""
    steps = (f"train.steps={STEPS}", f"train.epochs={STEPS}")
    return (f"train.batch={workers * SLICE}", *steps, "runtime.threads=1")


def train_here(sheaf: Path, job: Path, workers: int, servers: int, *settings: str) -> Summary:
    """Over TCP, as between hosts."""
    cluster = f"cluster={{workers: {workers}, servers: {servers}, transport: tcp}}"
    return train(sheaf, job, cluster, *settings)


def print_server_costs(title: str, rounds: int, run: Callable[[int], Summary]) -> None:
    runs = [[run(n)["servers"][0]["cpu_seconds"] / STEPS for n in COUNTS] for _ in range(rounds)]
    costs = [statistics.median(column) * 1e6 for column in zip(*runs, strict=True)]
    slope = statistics.linear_regression(COUNTS, costs).slope
    fit = statistics.correlation(COUNTS, costs) ** 2
    cells = "".join(f"{cost:>7.0f}" for cost in costs)
    print(f"{title:<28}{cells} {slope:>10.0f} {fit:>6.3f}", flush=True)


def estimate(sheaf: Path, job: Path, workers: int, servers: int, *flags: str) -> Summary:
    size = (f"--workers={workers}", f"--servers={servers}", f"--set=train.batch={workers * SLICE}")
    plan = output_of([sheaf, "plan", job, *size, "--estimate", "--json", *flags])
    return dict(json.loads(plan)["estimate"])


def check_estimates(
    sheaf: Path, data: Path, rounds: int, link: str, flag: str, run: Callable[..., Summary]
) -> None:
    for name, workers, servers in (("light", 1, 1), ("light", 2, 1), ("deepfm", 2, 1)):
        job = data / f"{name}.yaml"
        guessed, taken = [], []
        for _ in range(rounds):
            guessed.append(estimate(sheaf, job, workers, servers, flag, "--latency=0"))
            summary = run(sheaf, job, workers, servers, *sized(workers))
            taken.append(summary["seconds"] / summary["steps"] * 1e3)
        guess = statistics.median(each["seconds"]["step"] for each in guessed) * 1e3
        took = statistics.median(taken)
        case = f"{name}, {workers} + {servers}, {link}"
        print(f"{case:<28} {guess:>9.2f} {took:>7.2f} {guess / took - 1:>+6.0%}", flush=True)


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    def light(*settings: str) -> Callable[[int], Summary]:
        return lambda n: train_here(sheaf, data / "light.yaml", n, 1, *sized(n), *settings)

    counts = "".join(f"{n:>7}" for n in COUNTS)
    print(f"\n{'a server, in CPU µs a step':<28}{counts} {'one more':>10} {'R²':>6}")
    print_server_costs("light", rounds, light())
    print_server_costs("nothing but a bias", rounds, light("model.type=lr", "data.categorical=[]"))

    print(f"\n{'a step, in ms':<28} {'estimate':>9} {'run':>7} {'error':>6}")
    check_estimates(sheaf, data, rounds, "loopback", "--link=1000000", train_here)
    if os.geteuid():
        print("The same across a slow link needs root.")
    else:
        with throttled(1) as hosts:
            across = partial(train_across, hosts)
            check_estimates(sheaf, data, rounds, "1 Gbit/s", "--link=1", across)

    print(f"\n{'estimates at 25 Gbit/s':<28} {'ms a step':>9} {'k examples/s':>13}  bottleneck")
    for name in ("light", "deepfm"):
        for workers, servers in ((32, 4), (32, 32), (256, 128)):
            guess = estimate(sheaf, data / f"{name}.yaml", workers, servers, "--link=25")
            print(
                f"{f'{name}, {workers} + {servers}':<28} {guess['seconds']['step'] * 1e3:>9.1f} "
                f"{guess['examples_per_second'] / 1e3:>13.0f}  {guess['bottleneck']}",
                flush=True,
            )
