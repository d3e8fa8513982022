"""Recurrent layers and packed sequences, as ONNX's RNN, GRU and LSTM on padded tensors.

PyTorch's exporter loses the dropout between layers, and takes a packed sequence only if it goes
straight into one layer and straight out again.
"""

import functools
import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import ExportError
from .nodes import all_traced_as, sizes_of, untraced


@dataclass(frozen=True)
class Cell:
    function: Callable[..., Any]
    op: str
    gates: tuple[int, ...]  # PyTorch's, in ONNX's order
    activation: str | None = None


CELLS = (
    Cell(torch.gru, "GRU", (1, 0, 2)),
    Cell(torch.lstm, "LSTM", (0, 3, 1, 2)),
    Cell(torch.rnn_tanh, "RNN", (0,), "Tanh"),
    Cell(torch.rnn_relu, "RNN", (0,), "Relu"),
)


def evaluate_layer(
    cell: Cell, x: Tensor, lengths: Tensor, states: list[Tensor], weights: Sequence[Tensor]
) -> list[Tensor]:
    """What the node gives: [steps, directions, batch, width], and the last states."""
    directions = len(states[0])
    packed = pack_padded_sequence(x, lengths.cpu())
    first = states if cell.op == "LSTM" else states[0]
    biased = len(weights) == 4 * directions
    y, *last = cell.function(*packed[:2], first, weights, biased, 1, 0.0, False, directions == 2)
    y = pad_packed_sequence(PackedSequence(y, packed.batch_sizes), total_length=len(x))[0]
    return [y.unflatten(2, (directions, -1)).transpose(1, 2), *last]


def layer(
    cell: Cell, x: Tensor, lengths: Tensor, states: list[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """x is [steps, batch, width]. `weights` has those of each direction in turn."""
    directions, _, width = sizes_of(states[0])
    each = len(weights) // directions
    if each not in (2, 4):
        raise ExportError("an LSTM's proj_size is not supported")

    def stacked(kind: int) -> Tensor:
        ordered = [
            torch.cat([weight[gate * width : (gate + 1) * width] for gate in cell.gates])
            for weight in weights[kind::each]
        ]
        return torch.stack(ordered)

    def write(graph: Any, *inputs: Any) -> Any:
        attributes: dict[str, Any] = {"hidden_size_i": width}
        attributes["direction_s"] = "bidirectional" if directions == 2 else "forward"
        if cell.op == "GRU":
            attributes["linear_before_reset_i"] = 1
        if cell.activation:
            attributes["activations_s"] = [cell.activation] * directions
        return graph.op(cell.op, *inputs, **attributes, outputs=1 + len(states))

    if each == 4:
        bias = torch.cat([stacked(2), stacked(3)], 1)
    else:
        bias = torch.zeros(directions, 2 * len(cell.gates) * width, device=x.device)
    with untraced():
        results = evaluate_layer(cell, x, lengths, states, weights)
    y, *last = all_traced_as(
        write, [x, stacked(0), stacked(1), bias, lengths.int(), *states], results
    )
    return y.transpose(1, 2).flatten(2), last


def layers(
    cell: Cell, x: Tensor, lengths: Tensor, first: Any, weights: Sequence[Tensor], *options: Any
) -> tuple[Tensor, ...]:
    _, count, dropout, training, bidirectional = options
    directions, each = 1 + bidirectional, len(weights) // count
    # PyTorch sizes a packed sequence's first states by its lengths. This shows it is the batch.
    zeros = torch.zeros_like(lengths, dtype=x.dtype, device=x.device).unsqueeze(1)
    first = [state + zeros for state in (first if cell.op == "LSTM" else [first])]
    last = []
    for i in range(count):
        states = [state[i * directions : (i + 1) * directions] for state in first]
        x = F.dropout(x, dropout, training) if i and dropout else x
        x, states = layer(cell, x, lengths, states, weights[i * each : (i + 1) * each])
        last.append(states)
    return x, *(torch.cat(states) for states in zip(*last, strict=True))


def within(padded: Tensor, lengths: Tensor) -> Tensor:
    """Gives [steps, batch]."""
    return torch.arange(padded.size(0), device=lengths.device).unsqueeze(1) < lengths


def pads_to_longest() -> bool:
    """Whether the pad_packed_sequence that is running has no total_length.

    The file then pads as far as the input was padded, since a worker does not know the longest
    sequence of the others.
    """
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    caller = next((frame for frame in frames if frame.f_code is pad_packed_sequence.__code__), None)
    return caller is not None and caller.f_locals["total_length"] is None


class LongerPadding(TorchFunctionMode):
    """Pads one step past the longest sequence, to show whether that matters to a module."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch._pad_packed_sequence and pads_to_longest():
            args = (*args[:-1], args[-1] + 1)
        return function(*args, **(kwargs or {}))


class Sequences:
    """Remembers the padded tensor behind each packed one, so that the file seldom packs at all."""

    def __init__(self) -> None:
        self.padded: Any = WeakIdKeyDictionary()  # by a packed sequence's data
        self.extents: Any = WeakIdKeyDictionary()  # by its batch sizes: its lengths, and `within`
        self.rewrites: dict[Callable[..., Any], Callable[..., Any]] = {
            torch._pack_padded_sequence: self.pack,
            torch._pad_packed_sequence: self.pad,
            **{cell.function: functools.partial(self.run, cell) for cell in CELLS},
        }

    def packed(self, padded: Tensor, mask: Tensor) -> Tensor:
        data = padded[mask]
        self.padded[data] = padded
        return data

    def unpacked(self, data: Tensor, batch_sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the padded tensor, whose padding may be anything, the lengths, and `within`."""
        if batch_sizes not in self.extents:
            raise ExportError("a packed sequence must come from pack_padded_sequence")
        lengths, mask = self.extents[batch_sizes]
        if data in self.padded:
            return self.padded[data], lengths, mask
        places = mask.flatten().long().cumsum(0).clamp(min=1) - 1
        return data[places.view_as(mask)], lengths, mask

    def pack(self, x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
        x = x.transpose(0, 1) if batch_first else x
        mask = within(x, lengths)
        batch_sizes = mask.sum(1)[: lengths.max().clamp(min=1)]  # a slice may be empty
        self.extents[batch_sizes] = lengths, mask
        return self.packed(x, mask), batch_sizes

    def pad(
        self, data: Tensor, batch_sizes: Tensor, batch_first: bool, padding: float, steps: Any
    ) -> tuple[Tensor, Tensor]:
        x, lengths, mask = self.unpacked(data, batch_sizes)
        x = x.masked_fill(~mask.to(x.device)[(..., *[None] * (x.ndim - 2))], padding)
        missing = 0 if pads_to_longest() else int(steps) - sizes_of(x)[0]
        if missing:
            x = F.pad(x, [0, 0] * (x.ndim - 1) + [0, missing], value=padding)
        return x.transpose(0, 1) if batch_first else x, lengths

    def run(self, cell: Cell, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        if isinstance(rest[2], bool):
            *arguments, batch_first = rest
            x = x.transpose(0, 1) if batch_first else x
            lengths = torch.ones(x.size(1), dtype=torch.int64) * x.size(0)
            y, *last = layers(cell, x, lengths, *arguments)
            return y.transpose(0, 1) if batch_first else y, *last
        x, lengths, mask = self.unpacked(x, rest[0])
        y, *last = layers(cell, x, lengths, *rest[1:])
        return self.packed(y, mask), *last
