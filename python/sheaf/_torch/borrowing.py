"""Lets a module run without leaving a mark on it, or on the random generators."""

import contextlib
import copy
import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn


def parts_of(model: nn.Module) -> list[nn.Module | Tensor]:
    """Its modules and tensors, also those in plain lists, which PyTorch does not know of."""
    seen: dict[int, object] = {}
    waiting: list[object] = [model]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or not isinstance(part, nn.Module | Tensor | dict | list | tuple):
            continue
        seen[id(part)] = part
        if isinstance(part, nn.Module):
            waiting += vars(part).values()
        elif not isinstance(part, Tensor):
            waiting += part.values() if isinstance(part, dict) else part
    return [part for part in seen.values() if isinstance(part, nn.Module | Tensor)]


def lend_module(module: nn.Module, undo: contextlib.ExitStack) -> None:
    attributes = vars(module)
    undo.callback(attributes.update, dict(attributes))
    undo.callback(attributes.clear)
    for name, value in attributes.items():
        if isinstance(value, list | dict | set | np.ndarray):
            attributes[name] = copy.copy(value)


def lend_tensor(tensor: Tensor, undo: contextlib.ExitStack) -> None:
    undo.callback(setattr, tensor, "requires_grad", tensor.requires_grad)
    undo.callback(setattr, tensor, "data", tensor.data)
    tensor.data = tensor.data.clone()


@contextlib.contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Within it, the module's tensors and containers are copies, and gradients are on.

    A deep copy would not do: many modules cannot be copied, and a hook or a lambda in the copy
    would still reach the original.
    """
    with contextlib.ExitStack() as undo:
        parts = parts_of(model)
        cards = {part.device.index for part in parts if isinstance(part, Tensor) and part.is_cuda}
        undo.enter_context(torch.random.fork_rng(sorted(cards)))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        for part in parts:
            if isinstance(part, nn.Module):
                lend_module(part, undo)
            elif part.is_leaf:
                lend_tensor(part, undo)
        yield
