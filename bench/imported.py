"""Writes the `deepfm` workload as a job that imports PyTorch's model from ONNX.

python imported.py DIR    after workloads.py has written there
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch_peer import DeepFM
from workloads import WORKLOADS, job


def write(folder: Path) -> None:
    data = np.load(folder / "clicks.npz")
    ids, dense = torch.from_numpy(data["ids"]), torch.from_numpy(data["dense"])
    torch.onnx.export(
        DeepFM(WORKLOADS["deepfm"], int(ids.max()) + 1).eval(),
        (ids[:4], dense[:4]),
        folder / "deepfm.onnx",
        input_names=["ids", "dense"],
        dynamic_shapes={"ids": {0: "batch"}, "dense": {0: "batch"}},
        optimize=False,
        verbose=False,
    )
    imported = job(WORKLOADS["deepfm"])
    inputs = {"ids": imported["data"]["categorical"], "dense": imported["data"]["numeric"]}
    imported["data"] = {"train": "clicks_numbered.csv", "label": "label"}
    imported["model"] = {"onnx": "deepfm.onnx", "inputs": inputs}
    rows = np.column_stack([data["ids"], data["dense"], data["label"]])
    header = ",".join([*inputs["ids"], *inputs["dense"], "label"])
    np.savetxt(folder / "clicks_numbered.csv", rows, "%.8g", ",", header=header, comments="")
    (folder / "deepfm_imported.yaml").write_text(json.dumps(imported, indent=2))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
