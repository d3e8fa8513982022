"""Designs a model in PyTorch, trains it with Sheaf, and serves it with onnxruntime.

    python examples/pytorch_to_onnxruntime.py FOLDER

It needs the package in python/, torch, onnx and onnxruntime. The ratings are generated.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
from torch import Tensor, nn

import sheaf

USERS, ITEMS, ROWS = 500, 200, 50_000


class Ratings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding(2, 8), nn.Embedding(2, 8)  # they will grow
        self.top = nn.Sequential(nn.Linear(24, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        u, i = self.users(user), self.items(item)
        return self.top(torch.cat([u, i, u * i], 1))


def generate_ratings() -> pd.DataFrame:
    random = np.random.default_rng(1)
    user, item = random.integers(USERS, size=ROWS), random.integers(ITEMS, size=ROWS)
    rating = 3 + np.sin(user) + np.cos(item) + random.normal(0, 0.3, ROWS)
    return pd.DataFrame(
        {"user": [f"u{u}" for u in user], "item": [f"i{i}" for i in item], "rating": rating}
    )


def main() -> None:
    folder, ratings = Path(sys.argv[1]), generate_ratings()
    folder.mkdir(parents=True)

    ids = torch.tensor([0, 1])
    model = sheaf.export(Ratings(), (ids, ids), folder / "model.onnx")
    job = {
        "data": {"valid_fraction": 0.1, "label": "rating"},
        "features": {"user": "category", "item": "category"},
        "model": {"onnx": model, "inputs": {"user": "user", "item": "item"}},
        "loss": "mse",
        "optimizer": {"type": "adam", "lr": 0.02},
        "train": {"batch": 256, "epochs": 3},
    }
    run = sheaf.train(job, data=ratings, workers=2, servers=2, out=folder / "run")

    program = os.environ.get("SHEAF_PROGRAM", "sheaf")
    subprocess.run([program, "export", run.path, "--onnx", folder / "trained.onnx"], check=True)
    columns = {name: ratings[name].tolist() for name in ("user", "item")}
    (served,) = onnxruntime.InferenceSession(folder / "trained.onnx").run(None, columns)

    gap = np.abs(served - run.predict(ratings)["prediction"]).max()
    if gap > 1e-4:
        sys.exit(f"onnxruntime differs from `sheaf predict` by {gap:.1e}")
    print(f"onnxruntime agrees with `sheaf predict` to {gap:.1e}")


if __name__ == "__main__":
    main()
