"""Measures fusion and segments on a model with many small tensors, with and without delay."""

import os
from functools import partial
from pathlib import Path

from hosts import delayed, throttled, train_across
from program import compare, train

WAYS = {
    "fusion: none": "cluster.fusion=none",
    "fusion: peer": "cluster.fusion=peer",
    "peer, in 2 segments": "cluster.segments=[20]",
    "peer, in 4 segments": "cluster.segments=[10,20,40]",
}


def measure(sheaf: Path, data: Path, rounds: int) -> None:
    job = data / "separate.yaml"
    local = partial(train, sheaf, job, "cluster={workers: 2, servers: 2, transport: tcp}")
    compare("26 tables on 2 + 2", rounds, {n: partial(local, way) for n, way in WAYS.items()})
    if os.geteuid():
        print("The same across a delayed link needs root.")
        return
    with delayed(0.001) as hosts:
        apart = partial(train_across, hosts, sheaf, job, 2, 2, "train.steps=600")
        compare("1 ms apart", rounds, {name: partial(apart, way) for name, way in WAYS.items()})
    with throttled(1) as hosts:
        apart = partial(train_across, hosts, sheaf, data / "deepfm.yaml", 1, 1, "train.steps=80")
        ways = {"fusion: peer": "[]", "peer, in 4 segments": "[7,9,11]"}
        cuts = {name: partial(apart, f"cluster.segments={way}") for name, way in ways.items()}
        compare("deepfm on 1 + 1, at 1 Gbit/s", rounds, cuts)
