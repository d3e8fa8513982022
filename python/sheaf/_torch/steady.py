"""Takes the chance out of a module, since Sheaf's random numbers are not PyTorch's."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .recurrent import CELLS

DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, torch.dropout)
UNIFORM, NORMAL = (torch.rand, torch.rand_like), (torch.randn, torch.randn_like)
ATTENTION_ARGUMENTS = {
    F.scaled_dot_product_attention: (
        "query",
        "key",
        "value",
        "attn_mask",
        "dropout_p",
        "is_causal",
    ),
    F.multi_head_attention_forward: tuple(
        inspect.signature(F.multi_head_attention_forward).parameters
    ),
}


def scattered_like(x: Tensor) -> Tensor:
    """Numbers between 0 and 1 that depend only on the shape."""
    places = torch.ones_like(x, dtype=torch.int64).flatten().cumsum(0)
    return ((places * 7919 % 1009).float() / 1009).view_as(x)


class FixedDraws(TorchFunctionMode):
    """Replaces rand and randn with arithmetic, which can be exported as well as run."""

    def __init__(self) -> None:
        super().__init__()
        self.used = False

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function not in UNIFORM + NORMAL:
            return function(*args, **kwargs)
        self.used = True
        zeros = torch.zeros_like if function.__name__.endswith("_like") else torch.zeros
        kwargs.pop("generator", None)
        uniform = scattered_like(zeros(*args, **kwargs))
        return uniform if function in UNIFORM else uniform * 4 - 2


class NoDropout(TorchFunctionMode):
    """Turns dropout off, as `sheaf run --gradients` does, and notes whether any was on."""

    def __init__(self) -> None:
        super().__init__()
        self.used = False

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in DROPOUTS:
            self.used |= bool(kwargs.get("training") and kwargs.get("p"))
            return args[0]
        if function in ATTENTION_ARGUMENTS:
            named = dict(zip(ATTENTION_ARGUMENTS[function], args, strict=False))
            return function(**(named | kwargs | {"dropout_p": 0.0}))
        if any(function is cell.function for cell in CELLS):
            args = [0.0 if isinstance(argument, float) else argument for argument in args]
        return function(*args, **kwargs)
