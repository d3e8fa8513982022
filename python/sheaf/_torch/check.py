"""Compares what Sheaf computes from a model file with what PyTorch computes from the module."""

import pickle
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from .. import _program
from .._errors import ExportError, SheafError
from .borrowing import borrowed
from .example import Example
from .recurrent import LongerPadding
from .steady import FixedDraws, NoDropout, scattered_like

STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
TOLERANCE = 1e-4  # as a share of a tensor's largest element
NUDGE = 1e-6  # about ten roundings of a float32


@dataclass
class Results:
    """The gradients are those of the sum of `weights_for(output) * output`, over all outputs."""

    outputs: list[tuple[str, Tensor]]
    gradients: dict[str, Tensor] = field(default_factory=dict)
    draws: bool = False  # it called rand or randn
    is_random: bool = False  # it drew other numbers too, which cannot be held still
    drops: bool = False


def weights_for(output: Tensor) -> Tensor:
    """Equal weights would give no gradient through a softmax or a batch norm."""
    return scattered_like(output.detach()) + 0.25


def nudge(weights: list[Tensor]) -> None:
    for weight in weights:
        weight.data *= 1 + NUDGE * torch.randn_like(weight)


def gradients_of(
    outputs: list[tuple[str, Tensor]], weights: dict[str, Tensor]
) -> dict[str, Tensor]:
    terms = [(y * weights_for(y)).sum() for _, y in outputs if y.requires_grad]
    if not terms or not weights:
        return {}
    found = torch.autograd.grad(terms, list(weights.values()), allow_unused=True)
    return {n: g.to_dense().cpu() for n, g in zip(weights, found, strict=True) if g is not None}


def python_generators() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state()])


def in_pytorch(example: Example, training: bool = True, nudged: bool = False) -> Results:
    """In training, each layer stays in its own mode. Refuses a module that has other state."""
    model = example.model
    before = {name: buffer.data for name, buffer in model.named_buffers()}
    with borrowed(model):
        weights = {name: w for name, w in model.named_parameters() if w.requires_grad}
        if nudged:
            torch.default_generator.manual_seed(1)
            nudge(list(weights.values()))
        if not training:
            model.eval()
        generator, other_generators = torch.get_rng_state(), python_generators()
        with NoDropout() as dropout, FixedDraws() as draws:
            outputs = example.outputs([tensor.clone() for tensor in example.inputs])
        if python_generators() != other_generators:
            raise ExportError(
                "the module draws from Python's or NumPy's random numbers, and every batch would "
                "get the same draw; use PyTorch's"
            )
        for name, buffer in model.named_buffers():
            if not name.endswith(STATISTICS) and name in before and not same(buffer, before[name]):
                raise ExportError(
                    f'the module changes "{name}" as it runs, but Sheaf keeps no such state except '
                    "a batch norm's"
                )
        return Results(
            outputs=[(name, output.detach().cpu().clone()) for name, output in outputs],
            gradients=gradients_of(outputs, weights) if training else {},
            draws=draws.used,
            is_random=not torch.equal(generator, torch.get_rng_state()),
            drops=dropout.used,
        )


def same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(torch.allclose(a, b, 0, 0, equal_nan=True))


def save(tensor: Tensor, path: Path) -> None:
    onnx.save_tensor(numpy_helper.from_array(tensor.detach().cpu().numpy()), path)


def load(path: Path) -> tuple[str, Tensor]:
    proto = onnx.load_tensor(path)
    return proto.name, torch.tensor(numpy_helper.to_array(proto))


def in_sheaf(path: Path, example: Example, like: Results, training: bool = True) -> Results:
    with _program.scratch_folder() as folder:
        for i, tensor in enumerate(example.inputs):
            save(tensor, folder / f"input_{i}.pb")
        for i, (_, output) in enumerate(like.outputs):
            if output.is_floating_point():
                save(weights_for(output).float(), folder / f"output_gradient_{i}.pb")
        mode = "--gradients" if training else "--eval"
        try:
            _program.call("run", path, "--inputs", folder, "--outputs", folder, mode, shown=False)
        except SheafError as error:
            raise ExportError(str(error).removeprefix(f"{path}: "), error.status) from None
        results = Results([load(folder / f"output_{i}.pb") for i in range(len(like.outputs))])
        weights = dict(example.model.named_parameters(remove_duplicate=False))
        own_names = {weight: name for name, weight in example.model.named_parameters()}
        for file in folder.glob("gradient_*.pb"):
            name, values = load(file)
            weight, rows = weights[name], folder / file.name.replace("gradient", "rows")
            if rows.exists():
                table = torch.zeros(len(weight), values.shape[1])
                values = table.index_add_(0, load(rows)[1], values).view(weight.shape)
            results.gradients[own_names[weight]] = values
        return results


def largest(tensor: Tensor) -> float:
    return float(tensor.nan_to_num(0, 0, 0).abs().max()) if tensor.numel() else 0.0


def difference(found: Tensor, expected: Tensor, nudged: Tensor, floor: float) -> str | None:
    """Allows for rounding, which is taken to do less than a nudge to the weights does."""
    if found.shape != expected.shape:
        return f"its shape is {list(found.shape)} in Sheaf and {list(expected.shape)} in PyTorch"
    found, expected = found.float(), expected.float()
    noise = largest(nudged.float() - expected) if nudged.shape == expected.shape else 0
    allowed = TOLERANCE * largest(expected) + 10 * noise + floor
    wrong = ~torch.isclose(found, expected, 0, allowed, equal_nan=True)
    if not wrong.any():
        return None
    place = tuple(wrong.nonzero()[0].tolist())
    return f"at {list(place)}, Sheaf has {found[place]:.6g} and PyTorch {expected[place]:.6g}"


def differences(found: Results, expected: Results, nudged: Results) -> Iterator[str]:
    """Outputs come first. The gradients then go from the last parameter to the first."""
    for (name, a), (_, b), (_, c) in zip(
        found.outputs, expected.outputs, nudged.outputs, strict=True
    ):
        if text := difference(a, b, c, NUDGE):
            yield f'output "{name}" differs: {text}'
    floor = NUDGE * max(map(largest, expected.gradients.values()), default=0)
    for name, known in reversed((found.gradients | expected.gradients).items()):
        a, b, c = (
            r.gradients.get(name, known.new_zeros(()).expand_as(known))
            for r in (found, expected, nudged)
        )
        if text := difference(a, b, c, floor):
            yield f'the gradient of "{name}" differs: {text}'


def first_difference(path: Path, example: Example, expected: Results, training: bool) -> str | None:
    found = in_sheaf(path, example, expected, training)
    if expected.is_random or not any(differences(found, expected, expected)):
        return None
    return next(differences(found, expected, in_pytorch(example, training, nudged=True)), None)


def depends_on_longest_sequence(example: Example, expected: Results) -> bool:
    if not any(isinstance(layer, nn.RNNBase) for layer in example.model.modules()):
        return False
    try:
        with LongerPadding():
            padded = in_pytorch(example)
    except RuntimeError:  # it works only with sequences that are as long as its input
        return False
    return not expected.is_random and any(
        differences(padded, expected, in_pytorch(example, nudged=True))
    )
