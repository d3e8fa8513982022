"""Sits between a module and PyTorch while the module is traced, and sees every call.

It keeps what a trace would lose, and refuses what a trace would turn into a constant.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import ExportError
from .batch import Batch
from .borrowing import parts_of
from .formulas import FORMULAS
from .nodes import stop_gradient
from .recurrent import Sequences
from .rewrites import REWRITES
from .source import Line

# Each of these holds names of PyTorch's functions.
READ_SHAPE = {"size", "shape", "numel", "nelement", "zeros_like", "ones_like", "full_like"}
READ_SHAPE |= {"__len__", "new_zeros", "new_ones", "new_full"}
GIVE_PYTHON_VALUES = {"__int__", "__index__", "__float__", "tolist", "numpy", "__array__"}
GIVE_PYTHON_VALUES |= {"__contains__", "equal", "allclose", "is_nonzero"}
GIVE_SIZES_BY_VALUE = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}
GIVE_SIZES_BY_VALUE |= {"repeat_interleave", "bincount", "_pack_padded_sequence"}
ASSIGN = {"__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}


def name_of(function: Callable[..., Any]) -> str:
    """A property's getter goes by the property's name."""
    name = getattr(function, "__name__", "")
    return (
        str(getattr(getattr(function, "__self__", None), "__name__", name))
        if name == "__get__"
        else name
    )


def tensors_of(value: Any) -> list[Tensor]:
    leaves = tree_leaves(value)
    bounds = [bound for s in leaves if isinstance(s, slice) for bound in (s.start, s.stop)]
    return [leaf for leaf in leaves + bounds if isinstance(leaf, Tensor)]


def gives_sizes_by_value(name: str, varying: list[Tensor]) -> bool:
    """It may say yes too often, since a lone integer could be a size or a slice's end."""
    has_mask = any(tensor.dtype == torch.bool for tensor in varying)
    has_integer = any(not tensor.ndim and not tensor.is_floating_point() for tensor in varying)
    picks = name == "__getitem__" or (name == "where" and len(varying) == 1)
    return name in GIVE_SIZES_BY_VALUE or (picks and has_mask) or has_integer


def gradients_are_off() -> bool:
    """By the user's wish. They are also off in a custom Function, which has a gradient."""
    by_user = torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    return bool(by_user and not torch.is_grad_enabled())


class Tracer(TorchFunctionMode):
    def __init__(self, model: nn.Module, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.batch = Batch(inputs)
        self.rewrites = REWRITES | FORMULAS | Sequences().rewrites
        self.warnings: list[str] = []
        # Sets of tensors: those that are, or share memory with, a parameter; those whose values
        # depend on inputs or parameters; and the results of any() and all().
        self.parameters: Any = WeakIdKeyDictionary(dict.fromkeys(model.parameters()))
        self.varying: Any = WeakIdKeyDictionary(dict.fromkeys([*inputs, *model.parameters()]))
        self.guards: Any = WeakIdKeyDictionary()
        held = [part for part in parts_of(model) if isinstance(part, Tensor) and part.is_leaf]
        self.strays = {tensor for tensor in held if tensor not in self.parameters}
        self.sizes_vary = False

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = name_of(function), kwargs or {}
        args, kwargs = self.batch.restored((args, kwargs))
        given = tensors_of((args, kwargs))
        varies = any(tensor in self.varying for tensor in given)
        changes = name in ASSIGN or (name.endswith("_") and not name.endswith("__"))
        try:
            self.check_call(name, args, varies, changes)
            self.hold_strays_still(given)
            result = self.call(name, function, args, kwargs, varies)
        except ExportError as error:
            raise ExportError(f"{Line.running()}{error}") from None
        if gradients_are_off() and any(t.requires_grad or t in self.parameters for t in given):
            result = tree_map(lambda part: self.without_gradient(part, given), result)
        self.note_results(name, given, tensors_of(args[0] if changes else result), varies)
        return result

    def call(self, name: str, function: Any, args: Any, kwargs: Any, varies: bool) -> Any:
        if name == "item" and varies and Line.running().is_direct:
            return stop_gradient(args[0].reshape(()))
        result = self.rewrites.get(function, function)(*args, **kwargs)
        self.batch.note(name, result)
        if name in ("size", "shape") and not self.sizes_vary:
            return self.batch.plain_where_fixed(result)
        return result

    def check_call(self, name: str, args: Any, varies: bool, changes: bool) -> None:
        if changes and isinstance(args[0], Tensor) and args[0] in self.parameters:
            raise ExportError("the module changes a parameter as it runs, which Sheaf cannot do")
        builds_from_list = name in ("tensor", "as_tensor") and isinstance(args[0], list | tuple)
        if not varies or not (name == "__bool__" or name in GIVE_PYTHON_VALUES or builds_from_list):
            return
        line = Line.running()
        if not line.is_direct or line.only_checks():
            return
        if name != "__bool__":
            raise ExportError(
                "the module turns a tensor into Python or NumPy values, which would keep the "
                "example's values for every batch; compute with the tensor itself"
            )
        if args[0] not in self.guards:
            raise ExportError(
                "the module branches on a tensor's value, and every batch would take the example's "
                "branch; use torch.where"
            )
        self.warnings.append(
            f"{line}the module branches on any() or all(), and every batch will take the "
            "example's branch. That is right if the other branch only saves work"
        )

    def hold_strays_still(self, given: list[Tensor]) -> None:
        """A trace cannot hold a weight that the module does not list, unless it is a constant."""
        for tensor in given:
            if tensor in self.strays and tensor.requires_grad:
                tensor.requires_grad = False
                self.warnings.append(
                    f"{Line.running()}a weight is not among model.parameters(), so it does not "
                    "train, in PyTorch or in Sheaf; keep it in an nn.ModuleList or nn.ParameterList"
                )

    @staticmethod
    def without_gradient(part: Any, given: list[Tensor]) -> Any:
        is_new = isinstance(part, Tensor) and not any(part is tensor for tensor in given)
        return stop_gradient(part) if is_new else part

    def note_results(
        self, name: str, given: list[Tensor], results: list[Tensor], varies: bool
    ) -> None:
        if not varies or name in READ_SHAPE:
            return
        self.sizes_vary |= gives_sizes_by_value(name, [t for t in given if t in self.varying])
        for result in results:
            self.varying[result] = None
            if name in ("any", "all"):
                self.guards[result] = None
            if name in ("data", "detach") and given[0] in self.parameters:
                self.parameters[result] = None
