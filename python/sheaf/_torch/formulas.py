"""PyTorch's functions that its exporter lacks, or writes in a form that breaks down, as formulas.

Each has the arguments of the function that it stands for.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .nodes import sizes_of, stop_gradient

FORMULAS: dict[Callable[..., Any], Callable[..., Any]] = {}


def stands_for(*functions: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    return lambda formula: FORMULAS.update(dict.fromkeys(functions, formula))


def reduced(losses: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    losses = losses if weight is None else losses * weight
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


@stands_for(F.binary_cross_entropy)
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, **_: Any
) -> Tensor:
    def log(p: Tensor) -> Tensor:
        return p.masked_fill(p == 0, 1).log().masked_fill(p == 0, -100)

    return reduced(-target * log(input) - (1 - target) * log(1 - input), reduction, weight)


@stands_for(F.binary_cross_entropy_with_logits)
def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, pos_weight: Any, **_: Any
) -> Tensor:
    """The exporter takes the logarithm of a sigmoid, which is infinite for a large logit."""
    positive = target if pos_weight is None else target * pos_weight
    losses = positive * F.softplus(-input) + (1 - target) * F.softplus(input)
    return reduced(losses, reduction, weight)


@stands_for(F.l1_loss)
def l1_loss(input: Tensor, target: Tensor, reduction: str, **_: Any) -> Tensor:
    return reduced((input - target).abs(), reduction)


def huber(error: Tensor, delta: float) -> Tensor:
    return torch.where(error.abs() < delta, error * error / 2, delta * (error.abs() - delta / 2))


@stands_for(F.huber_loss)
def huber_loss(input: Tensor, target: Tensor, reduction: str, delta: float, **_: Any) -> Tensor:
    return reduced(huber(input - target, delta), reduction)


@stands_for(F.smooth_l1_loss)
def smooth_l1_loss(input: Tensor, target: Tensor, reduction: str, beta: float, **_: Any) -> Tensor:
    return reduced(
        huber(input - target, beta) / beta if beta else (input - target).abs(), reduction
    )


@stands_for(F.margin_ranking_loss)
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float, reduction: str, **_: Any
) -> Tensor:
    return reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


@stands_for(F.logsigmoid)
def log_sigmoid(input: Tensor) -> Tensor:
    return -F.softplus(-input)


@stands_for(torch.logaddexp, Tensor.logaddexp)
def log_add_exp(input: Tensor, other: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(input, other), -1).logsumexp(-1)


@stands_for(torch.expm1, Tensor.expm1)
def expm1(input: Tensor) -> Tensor:
    """This form stays exact near 0."""
    return (input / 2).tanh() * (input.exp() + 1)


@stands_for(F.celu)
def celu(input: Tensor, alpha: float, inplace: bool) -> Tensor:
    y = F.elu(input / alpha) * alpha
    return input.copy_(y) if inplace else y


@stands_for(F.softmax, torch.softmax, Tensor.softmax)
def softmax(input: Tensor, dim: int | None = None, dtype: Any = None, **more: Any) -> Tensor:
    """ONNX has none of a scalar."""
    return F.softmax(input, more.get("axis", dim), dtype=dtype) if input.ndim else input * 0 + 1


@stands_for(torch.std, Tensor.std)
def deviation(
    input: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, **more: Any
) -> Tensor:
    """The exporter's root has no finite gradient where all elements are equal, and a norm has."""
    dim = more.get("axis", dim)
    centred = input - input.mean(dim, keepdim=True)
    norm: Tensor = torch.linalg.vector_norm(centred, dim=dim, keepdim=keepdim)
    count = torch.ones_like(input).sum(dim, keepdim=keepdim)
    return norm / (count - more.get("correction", int(unbiased))).sqrt()


@stands_for(F.pairwise_distance)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    distance: Tensor = torch.linalg.vector_norm(x1 - x2 + eps, p, -1, keepdim)
    return distance


@stands_for(F.cosine_similarity)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The exporter's has no finite gradient for a vector of zeros, such as padding."""
    dim -= max(x1.ndim, x2.ndim) if dim >= 0 else 0
    return (F.normalize(x1, 2, dim, eps) * F.normalize(x2, 2, dim, eps)).sum(dim)


@stands_for(F.gumbel_softmax)
def gumbel_softmax(logits: Tensor, tau: float, hard: bool, dim: int, **_: Any) -> Tensor:
    noise = -(-torch.rand_like(logits).clamp(min=1e-20).log()).log()
    soft = ((logits + noise) / tau).softmax(dim)
    if not hard:
        return soft
    return (
        torch.zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1.0)
        - stop_gradient(soft)
        + soft
    )


@stands_for(F.rms_norm)
def rms_norm(input: Tensor, shape: list[int], weight: Tensor | None, eps: float | None) -> Tensor:
    squares = (input * input).mean(list(range(-len(shape), 0)), keepdim=True)
    y = input * (squares + (torch.finfo(input.dtype).eps if eps is None else eps)).rsqrt()
    return y if weight is None else y * weight


@stands_for(F.bilinear)
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.linear(
        (input1.unsqueeze(-1) * input2.unsqueeze(-2)).flatten(-2), weight.flatten(1), bias
    )


@stands_for(torch.cumprod, Tensor.cumprod)
def cumulative_product(input: Tensor, dim: int) -> Tensor:
    products = list(input.unbind(dim))
    for i in range(1, len(products)):
        products[i] = products[i - 1] * products[i]
    return torch.stack(products, dim)


@stands_for(torch.count_nonzero, Tensor.count_nonzero)
def count_nonzero(input: Tensor, dim: Any = None) -> Tensor:
    return (input != 0).sum(dim)


@stands_for(torch.diag, Tensor.diag)
def diagonal_or_its_matrix(input: Tensor, diagonal: int = 0) -> Tensor:
    if input.ndim == 2:
        return input.diagonal(diagonal)
    return input.diag(diagonal) if diagonal else input * torch.eye(input.size(0)).to(input)


@stands_for(torch.take_along_dim, Tensor.take_along_dim)
def take_along(input: Tensor, indices: Tensor, dim: int) -> Tensor:
    return input.gather(dim, indices + torch.zeros_like(input.narrow(dim, 0, 1), dtype=torch.int64))


@stands_for(Tensor.mT.__get__)  # type: ignore[attr-defined, unused-ignore]
def transposed(input: Tensor) -> Tensor:
    return input.transpose(-2, -1)


@stands_for(torch.hstack)
def hstack(tensors: Any) -> Tensor:
    return torch.cat(tensors, min(len(sizes_of(tensors[0])) - 1, 1))
