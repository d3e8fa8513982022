"""Designs a model in PyTorch, trains it with Sheaf, and serves it with onnxruntime.

    python examples/pytorch_to_onnxruntime.py build/sheaf FOLDER

It needs torch, onnxscript and onnxruntime. The ratings are generated.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

USERS, ITEMS, ROWS = 500, 200, 50_000


class Ratings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 8), nn.Embedding(ITEMS, 8)
        self.top = nn.Sequential(nn.Linear(24, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        u, i = self.users(user), self.items(item)
        return self.top(torch.cat([u, i, u * i], 1))


def write_ratings(path: Path) -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)
    user, item = random.integers(USERS, size=ROWS), random.integers(ITEMS, size=ROWS)
    rating = 3 + np.sin(user) + np.cos(item) + random.normal(0, 0.3, ROWS)
    rows = np.stack([user, item, rating], 1)
    np.savetxt(path, rows, "%g", ",", header="user,item,rating", comments="")
    return {"user": user, "item": item}


def main() -> None:
    sheaf, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    folder.mkdir(parents=True)
    inputs = write_ratings(folder / "generated_ratings.csv")

    torch.onnx.export(
        Ratings(),
        (torch.tensor([0, 1]), torch.tensor([2, 3])),
        folder / "model.onnx",
        input_names=["user", "item"],
        dynamic_shapes={"user": {0: "batch"}, "item": {0: "batch"}},
        optimize=False,  # or the exporter drops, merges and copies parameters
        verbose=False,
    )
    job = {
        "data": {"train": "generated_ratings.csv", "valid_fraction": 0.1, "label": "rating"},
        "model": {"onnx": "model.onnx", "inputs": {"user": ["user"], "item": ["item"]}},
        "loss": "mse",
        "optimizer": {"type": "adam", "lr": 0.02},
        "train": {"batch": 256, "epochs": 3},
    }
    (folder / "job.yaml").write_text(json.dumps(job, indent=2))

    subprocess.run(
        [sheaf, "train", "job.yaml", "--workers=2", "--servers=2"], cwd=folder, check=True
    )
    subprocess.run([sheaf, "export", "run", "--onnx", "trained.onnx"], cwd=folder, check=True)
    printed = subprocess.check_output(
        [sheaf, "predict", "run", "generated_ratings.csv"], cwd=folder
    )

    served = onnxruntime.InferenceSession(folder / "trained.onnx").run(None, inputs)[0]
    gap = np.abs(served[:, 0] - np.array(printed.split()[1:], float)).max()
    if gap > 1e-4:
        sys.exit(f"onnxruntime differs from `sheaf predict` by {gap:.1e}")
    print(f"onnxruntime agrees with `sheaf predict` to {gap:.1e}")


if __name__ == "__main__":
    main()
