"""A module with its example: how to call it, and the names of what goes in and comes out."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import torch
from torch import Tensor, nn

from .._errors import ExportError

Inputs: TypeAlias = Tensor | Sequence[Tensor] | Mapping[str, Tensor]

INPUT_TYPES = (torch.float32, torch.int64, torch.int32, torch.bool)


def tensors_in(value: object, name: str) -> Iterator[tuple[str, Tensor]]:
    """Those in a module's result, each with the name that it gets unless the user gives one."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from tensors_in(part, str(key))
    elif isinstance(value, list | tuple):
        names = getattr(value, "_fields", [f"{name}_{i}" for i in range(len(value))])
        for part, part_name in zip(value, names, strict=True):
            yield from tensors_in(part, part_name)


def argument_names(model: nn.Module, count: int) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return names[:count] + [f"input_{i}" for i in range(len(names), count)]


@dataclass(frozen=True)
class Example:
    model: nn.Module
    inputs: tuple[Tensor, ...]
    input_names: list[str]
    keys: list[str] | None  # if the module takes its inputs as one dict

    @staticmethod
    def of(model: nn.Module, given: Inputs, names: Sequence[str] | None) -> "Example":
        keys = list(given) if isinstance(given, Mapping) else None
        inputs = (
            (given,)
            if isinstance(given, Tensor)
            else tuple(given.values() if isinstance(given, Mapping) else given)
        )
        names = list(names or keys or argument_names(model, len(inputs)))
        if not inputs or len(names) != len(inputs):
            raise ExportError(f"there are {len(inputs)} example inputs and {len(names)} names")
        for name, tensor in zip(names, inputs, strict=True):
            if not isinstance(tensor, Tensor) or tensor.dtype not in INPUT_TYPES:
                raise ExportError(
                    f'input "{name}" is {getattr(tensor, "dtype", type(tensor))}, but must be a '
                    "tensor of float32, int64, int32 or bool"
                )
            if not tensor.ndim or not len(tensor) or len(tensor) != len(inputs[0]):
                raise ExportError(
                    f'input "{name}" has the shape {list(tensor.shape)}, but all inputs must have '
                    "the same batch, of one row or more, as their first axis"
                )
        return Example(model, inputs, names, keys)

    @property
    def rows(self) -> int:
        return len(self.inputs[0])

    def resized(self, rows: int) -> "Example":
        """Repeats or skips rows. They keep their order, which a packed sequence may need."""
        chosen = torch.arange(rows) * self.rows // rows
        return replace(self, inputs=tuple(tensor.detach()[chosen] for tensor in self.inputs))

    def outputs(self, inputs: Sequence[Tensor]) -> list[tuple[str, Tensor]]:
        arguments = [dict(zip(self.keys, inputs, strict=True))] if self.keys else inputs
        return list(tensors_in(self.model(*arguments), "output"))
