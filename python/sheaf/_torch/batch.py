"""Keeps the batch's size out of a trace, even where the module takes it as a plain number.

The module is traced on a prime number of rows, so that any multiple of that number can be taken to
follow the batch. A comparison on the example, which has another size, then shows whether it did.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import ExportError
from .example import Example
from .nodes import sizes_of, untraced

GIVE_NUMBERS = ("__len__", "__int__", "__index__", "item")
TAKE_PYTHON_VALUES = ("tensor", "as_tensor")


def unmistakable_rows(example: Example) -> int:
    """A prime that is not the example's size, and divides no other that the module is known by."""
    tensors = [*example.inputs, *example.model.parameters(), *example.model.buffers()]
    sizes = {size for tensor in tensors for size in tensor.shape if size}
    rows = 37
    while any(rows % k == 0 for k in range(2, rows)) or any(size % rows == 0 for size in sizes):
        rows += 1
    return rows


class Batch:
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.rows, self.size = sizes_of(inputs[0])[0], inputs[0].size(0)
        self.has_left_trace = False
        # The tensors that the trace computes. One that Python made is here with its replacement.
        self.known: Any = WeakIdKeyDictionary(dict.fromkeys(inputs))

    def follows(self, size: int) -> bool:
        return size > 0 and size % self.rows == 0

    def plain_where_fixed(self, sizes: Any) -> Any:
        """A size that does not follow the batch is a plain number, as it is outside a trace."""
        if not isinstance(sizes, Tensor):
            return torch.Size([self.plain_where_fixed(size) for size in sizes])
        return sizes if self.follows(int(sizes)) else int(sizes)

    def note(self, function_name: str, result: Any) -> None:
        if function_name == "unbind" and self.follows(len(result)):
            raise ExportError("the module loops over the batch, whose size changes; use tensor ops")
        if function_name in GIVE_NUMBERS and isinstance(result, int | Tensor):
            self.has_left_trace |= self.follows(int(result))
        if function_name not in TAKE_PYTHON_VALUES:
            for part in tree_leaves(result):
                if isinstance(part, Tensor):
                    self.known.setdefault(part)

    def restored(self, arguments: Any) -> Any:
        """Ties to the batch again what the module has made from len(x) and the like."""
        if not self.has_left_trace:
            return arguments
        return tree_map(self.restored_value, arguments, is_leaf=self.counts_examples)

    def counts_examples(self, value: Any) -> bool:
        is_plain = isinstance(value, range | list) and all(type(item) is int for item in value)
        return is_plain and list(value) == list(range(self.rows))

    def restored_value(self, value: Any) -> Any:
        if type(value) is int and self.follows(value):
            return self.size * (value // self.rows)
        if self.counts_examples(value):
            return torch.arange(self.size)
        if not isinstance(value, Tensor):
            return value
        if value not in self.known:
            self.known[value] = self.replacement_for(value)
        return value if self.known[value] is None else self.known[value]

    def replacement_for(self, constant: Tensor) -> Tensor | None:
        """For one that has the same row for each example, or the examples' numbers."""
        with untraced():
            if constant.shape[:1] != (self.rows,):
                return None
            row = constant[:1].clone()
            repeats = bool((constant == row).all())
            counts = constant.flatten().tolist() == list(range(self.rows))
        if repeats:
            return row.repeat(self.size, *[1] * (row.ndim - 1))
        return torch.arange(self.size).to(row).view(-1, *sizes_of(row)[1:]) if counts else None
