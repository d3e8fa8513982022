"""Puts a run's weights back into the module that it was exported from."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .. import _program
from .._errors import SheafError

KEYS = ":keys"


def map_safetensors(path: Path) -> dict[str, NDArray[Any]]:
    file = np.memmap(path, np.uint8, "c")
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    header = json.loads(file[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: file[start:][slice(*entry["data_offsets"])]
        .view({"F32": np.float32, "I64": np.int64}[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in header.items()
    }


def groups_that_share_ids(keys: dict[str, NDArray[Any]]) -> list[list[str]]:
    """A key is a hash of an id and of its table, so only parameters that share ids share keys."""
    groups: list[list[str]] = []
    for name in keys:
        joined = [g for g in groups if any(np.isin(keys[name], keys[other]).any() for other in g)]
        groups = [g for g in groups if g not in joined] + [sum(joined, []) + [name]]
    return groups


def read_table(path: Path, row_of: dict[str, int]) -> tuple[list[int], NDArray[np.float32]]:
    """Gives the rows' numbers and their weights. A new id gets the next row in `row_of`."""
    numbers, weights = [], bytearray()
    with path.open("rb") as lines:
        for entry in map(json.loads, lines):
            numbers.append(row_of.setdefault(entry["id"], len(row_of) + 1))
            weights += np.array(entry["vector"], np.float32).tobytes()
    return numbers, np.frombuffer(weights, np.float32)


def read_growing_tables(
    folder: Path, tensors: dict[str, NDArray[Any]], keys: dict[str, NDArray[Any]]
) -> dict[str, dict[str, int]]:
    """Replaces each in `tensors`. Those that one input indexes get the same row for an id."""
    files = {unquote(path.stem): path for path in folder.iterdir()}
    rows = {}
    for group in groups_that_share_ids(keys):
        row_of: dict[str, int] = {}
        tables = {name: read_table(files[name], row_of) for name in group}
        for name, (numbers, weights) in tables.items():
            row_shape = tensors[name].shape[1:]
            tensors[name] = np.zeros((len(row_of) + 1, *row_shape), np.float32)
            tensors[name][numbers] = weights.reshape(-1, *row_shape)
            rows[name] = row_of
    return rows


def check_fit(name: str, trained: NDArray[Any], target: Tensor | None, grows: bool) -> None:
    if target is None:
        raise SheafError(f'the run has "{name}", but the module does not')
    if target.shape[grows:] != trained.shape[grows:]:
        raise SheafError(
            f'"{name}" is {list(trained.shape)} in the run, but {list(target.shape)} in the module'
        )


def resize(model: nn.Module, table: Tensor, rows: int) -> None:
    """The Parameter stays the same object, so layers that share it go on doing so."""
    table.grad = None
    table.data = table.new_empty((rows, *table.shape[1:]))
    for layer in model.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.weight is table:
            layer.num_embeddings = rows


def load_into(run: Path, model: nn.Module) -> dict[str, dict[str, int]]:
    targets = dict(model.named_parameters(remove_duplicate=False))
    targets |= model.named_buffers(remove_duplicate=False)
    with _program.scratch_folder() as folder:
        _program.call("export", run, "--safetensors", folder / "weights")
        tensors = map_safetensors(folder / "weights")
        keys = {n.removesuffix(KEYS): tensors.pop(n) for n in list(tensors) if n.endswith(KEYS)}
        for name, trained in tensors.items():
            check_fit(name, trained, targets.get(name), grows=name in keys)
        rows = {}
        if keys:
            _program.call("export", run, "--embeddings", folder / "tables", shown=False)
            rows = read_growing_tables(folder / "tables", tensors, keys)
        with torch.no_grad():
            for name, trained in tensors.items():
                if name in keys:
                    resize(model, targets[name], len(trained))
                targets[name].copy_(torch.from_numpy(np.array(trained)))
    return rows
