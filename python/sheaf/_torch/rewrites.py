"""PyTorch's functions whose meaning its exporter changes, written in those that it keeps.

Each has the arguments of the function that it stands for.
"""

import math
import types
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._errors import ExportError
from .nodes import sizes_of, stop_gradient


def is_padding(ids: Tensor, weight: Tensor, padding_idx: int) -> Tensor:
    return (ids == padding_idx % sizes_of(weight)[0]).unsqueeze(-1)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    if max_norm is not None or scale_grad_by_freq:
        raise ExportError("an embedding's max_norm and scale_grad_by_freq are not supported")
    rows = F.embedding(input, weight)
    if padding_idx is None:
        return rows
    return torch.where(is_padding(input, weight, padding_idx), stop_gradient(rows), rows)


def pool_bags(rows: Tensor, mode: str, offsets: Tensor | None, include_last: bool) -> Tensor:
    """`rows` is [bags, ids, width], or with `offsets` [ids, width]. `mode` is sum or max."""
    if offsets is None:
        return rows.sum(1) if mode == "sum" else first_max(rows, 1).values
    places = torch.arange(rows.size(0), device=rows.device)
    return F.embedding_bag(
        places, rows, offsets.long(), mode=mode, include_last_offset=include_last
    )


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    rows = embedding(input, weight, max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.unsqueeze(-1)
    kept = torch.ones_like(input, dtype=rows.dtype).unsqueeze(-1)
    if padding_idx is not None:
        padded = is_padding(input, weight, padding_idx)
        rows = rows.masked_fill(padded, -math.inf if mode == "max" else 0)
        kept = (~padded).to(rows.dtype)
    pooled = pool_bags(rows, "max" if mode == "max" else "sum", offsets, include_last_offset)
    if mode == "sum":
        return pooled
    counts = pool_bags(kept, "sum", offsets, include_last_offset)
    return pooled / counts.clamp(min=1) if mode == "mean" else pooled.masked_fill(counts == 0, 0)


def extreme(function: Callable[..., Any], find: Callable[..., Tensor]) -> Callable[..., Any]:
    """Along an axis, the gradient of max or min goes to one of several equal elements."""

    def rewritten(input: Tensor, dim: Any = None, keepdim: bool = False, **more: Any) -> Any:
        dim = more.pop("axis", dim)
        if not isinstance(dim, int):
            return function(input, *([] if dim is None else [dim]), **more)
        places = find(input, dim, True)
        pair = [input.gather(dim, places), places]
        kind = getattr(torch.return_types, function.__name__)
        return kind(pair if more.get("keepdims", keepdim) else [part.squeeze(dim) for part in pair])

    return rewritten


first_max, first_min = extreme(torch.max, torch.argmax), extreme(torch.min, torch.argmin)


def squeeze(input: Tensor, dim: Any = None, **more: Any) -> Tensor:
    """The axes are named, so that a batch of one row keeps its own."""
    dim, sizes = more.get("axis", dim), sizes_of(input)
    axes = range(len(sizes)) if dim is None else [dim] if isinstance(dim, int) else dim
    for axis in sorted((axis % len(sizes) for axis in axes if sizes), reverse=True):
        input = input.squeeze(axis) if sizes[axis] == 1 else input
    return input


def set_item(target: Tensor, index: Any, value: Any) -> None:
    """The exporter spreads the values wrongly under a mask that has fewer axes than the target."""
    if not isinstance(index, Tensor) or index.dtype != torch.bool:
        target[index] = value
    elif isinstance(value, Tensor) and value.ndim:
        places = index.nonzero()
        target.index_put_([places[:, axis] for axis in range(index.ndim)], value)
    else:
        target.masked_fill_(index[(..., *[None] * (target.ndim - index.ndim))], value)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The exporter loses the dropout, and gives NaN for a query whose keys are all masked."""
    if enable_gqa:
        repeats = sizes_of(query)[-3] // sizes_of(key)[-3]
        key, value = key.repeat_interleave(repeats, -3), value.repeat_interleave(repeats, -3)
    scale = sizes_of(query)[-1] ** -0.5 if scale is None else scale
    scores = query @ key.transpose(-2, -1) * scale
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], device=scores.device).tril() > 0
    if attn_mask is None:
        return F.dropout(scores.softmax(-1), dropout_p) @ value
    is_bool = attn_mask.dtype == torch.bool
    scores = scores.masked_fill(~attn_mask, -math.inf) if is_bool else scores + attn_mask
    sees_nothing = scores.amax(-1, keepdim=True) == -math.inf
    shares = scores.masked_fill(sees_nothing, 0).softmax(-1).masked_fill(sees_nothing, 0)
    return F.dropout(shares, dropout_p) @ value


def multi_head_attention(*args: Any, **kwargs: Any) -> Any:
    """PyTorch's own code, which calls the function above in place of its own."""
    own = F.multi_head_attention_forward
    names = {**own.__globals__, "scaled_dot_product_attention": attention}
    return types.FunctionType(own.__code__, names, argdefs=own.__defaults__)(*args, **kwargs)


def channel_dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    channels = input[(slice(None), slice(None), *[slice(1)] * (input.ndim - 2))]
    mask = F.dropout(torch.ones_like(channels), p, training)
    return input.mul_(mask) if inplace else input * mask


def batch_norm(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, **more: Any
) -> Tensor:
    """Without running statistics, it uses the batch's in scoring too."""
    if running_mean is not None:
        for name, fill in (("weight", 1.0), ("bias", 0.0)):  # the exporter may not know their size
            if more[name] is None:
                more[name] = torch.full(sizes_of(running_mean), fill, device=input.device)
        return F.batch_norm(input, running_mean, running_var, **more)
    axes, by_channel = [0, *range(2, input.ndim)], (..., *[None] * (input.ndim - 2))
    centred = input - input.mean(axes, keepdim=True)
    y = centred / ((centred * centred).mean(axes, keepdim=True) + more["eps"]).sqrt()
    y = y if more["weight"] is None else y * more["weight"][by_channel]
    return y if more["bias"] is None else y + more["bias"][by_channel]


def tensor(data: Any, **more: Any) -> Tensor:
    """A copy of a tensor has no gradient."""
    if not isinstance(data, Tensor):
        return torch.tensor(data, **more)
    return stop_gradient(data).to(more.get("dtype") or data.dtype)


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    """The exporter keeps only one of the rows that share an index."""
    shape = [-1 if axis == dim % source.ndim else 1 for axis in range(source.ndim)]
    return input.scatter_add(dim, index.long().view(shape).expand_as(source), source * alpha)


def index_add_in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return input.copy_(index_add(input, *args, **kwargs))


def index_put(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def rewritten(input: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
        if accumulate:
            raise ExportError("index_put cannot accumulate here; use scatter_add or index_add")
        return function(input, indices, values)

    return rewritten


def with_bool_as_tensor(function: Callable[..., Any]) -> Callable[..., Any]:
    """A trace cannot hold True or False as an operand."""

    def rewritten(input: Tensor, other: Any, **more: Any) -> Any:
        return function(input, torch.tensor(other) if isinstance(other, bool) else other, **more)

    return rewritten


REWRITES: dict[Callable[..., Any], Callable[..., Any]] = {
    F.embedding: embedding,
    F.embedding_bag: embedding_bag,
    torch.max: first_max,
    Tensor.max: first_max,
    torch.min: first_min,
    Tensor.min: first_min,
    torch.squeeze: squeeze,
    Tensor.squeeze: squeeze,
    Tensor.__setitem__: set_item,
    F.scaled_dot_product_attention: attention,
    F.multi_head_attention_forward: multi_head_attention,
    F.dropout1d: channel_dropout,
    F.dropout2d: channel_dropout,
    F.batch_norm: batch_norm,
    **{f: with_bool_as_tensor(f) for f in (Tensor.mul, Tensor.eq, Tensor.__eq__, Tensor.ne)},
    **{f: index_put(f) for f in (torch.index_put, Tensor.index_put, Tensor.index_put_)},
    torch.index_add: index_add,
    Tensor.index_add: index_add,
    Tensor.index_add_: index_add_in_place,
    torch.tensor: tensor,
    torch.detach: stop_gradient,
    Tensor.detach: stop_gradient,
    Tensor.data.__get__: stop_gradient,  # type: ignore[attr-defined, unused-ignore]
}
