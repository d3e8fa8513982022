"""Puts ONNX nodes of our own choice into a trace."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

DOMAIN, STOP_GRADIENT = "sheaf", "StopGradient"


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)


def sizes_of(tensor: Tensor) -> list[int]:
    """As numbers. In a trace, `tensor.shape` holds tensors."""
    with untraced():
        return list(tensor.shape)


def traced_as(write: Callable[..., Any], inputs: Sequence[Tensor], result: Tensor) -> Tensor:
    """Gives a copy of `result`, which the file computes by `write(graph, *inputs)`."""

    class Node(torch.autograd.Function):
        symbolic = staticmethod(write)

        @staticmethod
        def forward(*_: Any) -> Tensor:
            with untraced():
                value = result.detach()
            return value.clone()

    copy: Tensor = Node.apply(*inputs)
    return copy


def all_traced_as(
    write: Callable[..., Any], inputs: Sequence[Tensor], results: Sequence[Tensor]
) -> list[Tensor]:
    """The same for several. The exporter fails on a Function that gives a tuple and is not used."""
    written: list[Any] = []

    def write_one(place: int, graph: Any, *values: Any) -> Any:
        written[:] = written or write(graph, *values)
        return written[place]

    return [traced_as(functools.partial(write_one, i), inputs, y) for i, y in enumerate(results)]


def stop_gradient(x: Tensor) -> Tensor:
    def write(graph: Any, value: Any) -> Any:
        return graph.op(f"{DOMAIN}::{STOP_GRADIENT}", value).setType(value.type())

    return traced_as(write, [x], x) if x.is_floating_point() else x
