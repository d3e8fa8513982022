"""Traces a module into an ONNX file that says which of its tensors train."""

import contextlib
import io
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import torch
from onnx import helper
from onnx.numpy_helper import from_array, to_array
from torch import Tensor, nn

from .._errors import ExportError
from .batch import unmistakable_rows
from .borrowing import borrowed
from .example import Example
from .nodes import DOMAIN, STOP_GRADIENT
from .source import Line
from .steady import FixedDraws
from .tracer import Tracer

OPSET = 20
LARGEST_INLINE = 1 << 20  # bytes of one tensor; Sheaf's processes share the memory of larger ones
TYPES = {
    torch.float32: onnx.TensorProto.FLOAT,
    torch.int64: onnx.TensorProto.INT64,
    torch.int32: onnx.TensorProto.INT32,
    torch.bool: onnx.TensorProto.BOOL,
}


class Traced(nn.Module):
    """Runs the module under a Tracer. It shares the module's parts, which so keep their names."""

    def __init__(self, example: Example, fixed_draws: bool) -> None:
        super().__init__()
        for name in ("_modules", "_parameters", "_buffers", "training"):
            self.__dict__[name] = vars(example.model)[name]
        self.__example, self.__fixed_draws = example, fixed_draws
        self.sheaf_warnings: list[str] = []

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        torch._C._jit_set_onnx_log_enabled(False)  # or a failure prints the whole trace
        tracer = Tracer(self.__example.model, inputs)
        with tracer, FixedDraws() if self.__fixed_draws else contextlib.nullcontext():
            outputs = self.__example.outputs(inputs)
        self.sheaf_warnings += tracer.warnings
        return tuple(tensor for _, tensor in outputs)


def in_own_thread(function: Callable[..., object], *args: object, **kwargs: object) -> None:
    """A trace that fails leaves state in its thread, on which every later one would fail."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(function, *args, **kwargs).result()


def trace(
    example: Example, output_names: list[str], fixed_draws: bool
) -> tuple[onnx.ModelProto, list[str]]:
    """Gives a graph that has the weights among its inputs, and warnings for the user."""
    buffer = io.BytesIO()
    with borrowed(example.model), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = Traced(example, fixed_draws)
        try:
            in_own_thread(
                torch.onnx.export,
                traced,
                example.inputs,
                buffer,
                input_names=example.input_names,
                output_names=output_names,
                dynamic_axes={name: {0: "batch"} for name in example.input_names},
                dynamo=False,
                training=torch.onnx.TrainingMode.PRESERVE,
                export_params=False,
                keep_initializers_as_inputs=True,
                do_constant_folding=False,
                opset_version=OPSET,
            )
        except ExportError:
            raise
        except Exception as error:
            line, cause = Line.that_raised(error), str(error).strip().partition("\n")[0][:400]
            what = (
                f"trace it for any batch, here of {example.rows} rows"
                if line.file
                else "export the module"
            )
            raise ExportError(f"{line}PyTorch cannot {what}: {cause}") from error
    return onnx.load_from_string(buffer.getvalue()), list(dict.fromkeys(traced.sheaf_warnings))


def initializer(name: str, tensor: Tensor, data_path: Path) -> onnx.TensorProto:
    """A large one goes to the end of the file `data_path`."""
    if tensor.dtype not in TYPES:
        raise ExportError(f'"{name}" is {tensor.dtype}, but Sheaf computes in float32')
    role = "parameter" if tensor.requires_grad else "frozen parameter"
    proto = onnx.TensorProto(name=name, data_type=TYPES[tensor.dtype], dims=tensor.shape)
    proto.doc_string = f"sheaf: {role if isinstance(tensor, nn.Parameter) else 'buffer'}"
    array = tensor.detach().cpu().contiguous().numpy()
    if array.nbytes <= LARGEST_INLINE:
        proto.raw_data = array.tobytes()
        return proto
    with data_path.open("ab") as data:
        place = {"location": data_path.name, "offset": data.tell(), "length": array.nbytes}
        data.write(array.data)
    proto.data_location = onnx.TensorProto.EXTERNAL
    for key, value in place.items():
        proto.external_data.add(key=key, value=str(value))
    return proto


def narrow_to_float32(graph: onnx.GraphProto) -> None:
    """A float64 within a module, as NumPy leaves them, becomes Sheaf's float32."""
    double, single = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name in ("to", "dtype") and attribute.i == double:
            attribute.i = single
        elif attribute.t.data_type == double:
            attribute.t.CopyFrom(from_array(to_array(attribute.t).astype("float32")))
        narrow_to_float32(attribute.g)
    for value in (*graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == double:
            value.type.tensor_type.elem_type = single


def data_path_of(path: Path) -> Path:
    return path.with_name(path.name + ".data")


def write(
    example: Example, output_names: list[str], path: Path, fixed_draws: bool = False
) -> list[str]:
    """Gives warnings for the user."""
    example = example.resized(unmistakable_rows(example))
    model, notes = trace(example, output_names, fixed_draws)
    graph = model.graph
    narrow_to_float32(graph)
    state = dict(example.model.named_parameters(remove_duplicate=False))
    state |= example.model.named_buffers(remove_duplicate=False)
    for weight in graph.input:
        if weight.name not in example.input_names:
            graph.initializer.append(
                initializer(weight.name, state[weight.name], data_path_of(path))
            )
    del graph.input[:]  # the exporter has left out those that the module does not read
    for name, tensor in zip(example.input_names, example.inputs, strict=True):
        shape = ["batch", *tensor.shape[1:]]
        graph.input.append(helper.make_tensor_value_info(name, TYPES[tensor.dtype], shape))
    for output in graph.output:
        for axis in output.type.tensor_type.shape.dim:
            if axis.dim_value and axis.dim_value % example.rows == 0:
                axis.dim_param = "batch" if axis.dim_value == example.rows else ""
    body, opsets = [helper.make_node("Identity", ["x"], ["y"])], [helper.make_opsetid("", OPSET)]
    model.functions.append(helper.make_function(DOMAIN, STOP_GRADIENT, ["x"], ["y"], body, opsets))
    if DOMAIN not in [opset.domain for opset in model.opset_import]:
        del model.functions[:]
    path.write_bytes(model.SerializeToString())
    return notes
