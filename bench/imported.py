"""Writes the jobs that import PyTorch's models from ONNX: `deepfm`, and one of many small tensors.

python imported.py DIR    after workloads.py has written there
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch_peer import DeepFM, mlp
from workloads import FIELDS, NUMERIC, WORKLOADS, Workload, job

import sheaf

SEPARATE = Workload("", dim=8, hidden=(32,) * 9, batch=256)  # 20 dense tensors


class Separate(nn.Module):
    """A table for each field."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size, SEPARATE.dim) for size in sizes)
        self.top = mlp([FIELDS * SEPARATE.dim + NUMERIC, *SEPARATE.hidden, 1])

    def forward(self, ids: Tensor, dense: Tensor) -> Tensor:
        vectors = [table(ids[:, field]) for field, table in enumerate(self.tables)]
        return self.top(torch.cat([*vectors, dense], 1)).squeeze(1)


def write_job(stem: Path, workload: Workload, model: nn.Module, data: dict) -> None:
    example = (torch.from_numpy(data["ids"][:4]), torch.from_numpy(data["dense"][:4]))
    sheaf.export(model, example, stem.with_suffix(".onnx"), input_names=["ids", "dense"])
    imported = job(workload)
    inputs = {"ids": imported["data"]["categorical"], "dense": imported["data"]["numeric"]}
    imported["data"] = {"train": f"{stem.name}.csv", "label": "label"}
    imported["model"] = {"onnx": f"{stem.name}.onnx", "inputs": inputs}
    rows = np.column_stack([data["ids"], data["dense"], data["label"]])
    header = ",".join([*inputs["ids"], *inputs["dense"], "label"])
    np.savetxt(stem.with_suffix(".csv"), rows, "%.8g", ",", header=header, comments="")
    stem.with_suffix(".yaml").write_text(json.dumps(imported, indent=2))


def write(folder: Path) -> None:
    data = dict(np.load(folder / "clicks.npz"))
    deepfm = WORKLOADS["deepfm"]
    write_job(folder / "deepfm_imported", deepfm, DeepFM(deepfm, int(data["ids"].max()) + 1), data)
    data["ids"] -= data["ids"].min(0)
    write_job(folder / "separate", SEPARATE, Separate((data["ids"].max(0) + 1).tolist()), data)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
