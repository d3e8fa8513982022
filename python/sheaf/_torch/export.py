"""From a PyTorch module to a model file that Sheaf has been seen to train as PyTorch would."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from .. import _program
from .._errors import ExportError, ExportWarning
from . import check, file
from .example import Example, Inputs


def check_layers(model: nn.Module) -> list[str]:
    """Gives warnings for the user."""
    holders: dict[int, str] = {}
    for name, weight in model.named_parameters():
        if nn.parameter.is_lazy(weight):
            raise ExportError(f'"{name}" has no shape yet; call the module once before exporting')
        if weight.numel() and holders.setdefault(weight.data_ptr(), name) != name:
            raise ExportError(
                f'"{name}" and "{holders[weight.data_ptr()]}" are two parameters in the same '
                "memory; to share a weight, give both layers the same Parameter"
            )
    layers = dict(model.named_modules())
    for name, layer in layers.items():
        if isinstance(layer, _BatchNorm) and layer.training and layer.momentum is None:
            raise ExportError(f'batch norm "{name}" needs a momentum, not None')
    if model.training or not any(
        isinstance(layer, _BatchNorm) or (isinstance(layer, _DropoutNd) and layer.p)
        for layer in layers.values()
    ):
        return []
    return [
        "the module is in eval mode, so Sheaf will train it without dropout and with fixed batch "
        "norm statistics; call model.train() first if that is not meant"
    ]


def names_of_outputs(
    example: Example, results: check.Results, given: Sequence[str] | None
) -> list[str]:
    names = list(given or (name for name, _ in results.outputs))
    if not names or len(names) != len(results.outputs):
        raise ExportError(f"the module gives {len(results.outputs)} tensors for {len(names)} names")
    taken = [*example.input_names, *names, *example.model.state_dict()]
    for name in [*example.input_names, *names]:
        if taken.count(name) > 1:
            raise ExportError(f'two inputs, outputs or parameters are named "{name}"')
    return names


def check_scoring(path: Path, example: Example, training: check.Results) -> list[str]:
    """Sheaf scores with the graph that it trains, without dropout and with running statistics."""
    try:
        expected = check.in_pytorch(example, training=False)
    except Exception as error:
        return [f"the module fails in eval mode, so Sheaf's scoring was not compared: {error}"]
    if len(expected.outputs) != len(training.outputs):
        found: str | None = "it has another number of outputs"
    elif expected.drops:
        found = "its dropout stays on"
    else:
        found = check.first_difference(path, example, expected, training=False)
    if not found:
        return []
    return [f"Sheaf will score as the module does in training mode, but in eval mode {found}"]


def compare(path: Path, example: Example, expected: check.Results) -> list[str]:
    """Gives warnings for the user."""
    if check.depends_on_longest_sequence(example, expected):
        raise ExportError(
            "an example's result depends on the longest sequence in its batch; give "
            "pad_packed_sequence a total_length"
        )
    if found := check.first_difference(path, example, expected, training=True):
        raise ExportError(f"Sheaf would not train the module as PyTorch does: {found}")
    if expected.is_random:
        return ["the module draws random numbers, so Sheaf's results were not compared with it"]
    return check_scoring(path, example, expected)


def export(
    model: nn.Module,
    example_inputs: Inputs,
    path: _program.StrPath,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> Path:
    """Writes the module as ONNX for Sheaf to train, with each layer in the mode that it is in.

    `example_inputs` is a tuple of tensors with the batch first, or a dict of them for a module that
    takes one. The names default to those of forward's arguments, and to "output". Weights above
    1 MiB go into a second file, whose name ends in ".data".

    Sheaf's outputs and gradients on the example are compared with PyTorch's. ExportError names the
    first difference, and then no file is written. The module and the random generators stay as
    they were.
    """
    _program.find()
    notes = check_layers(model)
    example = Example.of(model, example_inputs, input_names)
    example = example.resized(max(example.rows, 2))  # a batch norm cannot train on one row
    expected = check.in_pytorch(example)
    names = names_of_outputs(example, expected, output_names)
    target = Path(path)
    with tempfile.TemporaryDirectory(prefix=".sheaf-", dir=target.absolute().parent) as folder:
        draft = compared = Path(folder, target.name)
        notes += file.write(example, names, draft)
        if expected.draws:
            check.in_sheaf(draft, example, expected)
            compared = Path(folder, "fixed-" + target.name)
            file.write(example, names, compared, fixed_draws=True)
        notes += compare(compared, example, expected)
        for note in notes:
            warnings.warn(note, ExportWarning, stacklevel=2)
        if file.data_path_of(draft).exists():
            os.replace(file.data_path_of(draft), file.data_path_of(target))
        os.replace(draft, target)
    return target
