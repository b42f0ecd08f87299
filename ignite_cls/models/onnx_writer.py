"""From a torch model to ONNX."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import first_line, import_extra

logger = logging.getLogger(__name__)

FreeAxes = Mapping[str, Mapping[int, str]]
"""The names of the axes whose size is free: under the input's name, and then under the output's."""

OPSET = 20  # the first with Gelu, whose five parts ONNX Runtime would not fuse
_IR_VERSION = 9  # that opset's own. The exporter writes a later one, which ONNX Runtime 1.17 refuses


def exported(model: nn.Module, example: Tensor, free_axes: FreeAxes) -> Any:
    """An ``onnx.ModelProto``, from torch's present exporter wherever that can do it. Raises ``ValueError``."""
    # It fixes an LSTM's length, and takes a minute to find that out.
    if not any(isinstance(layer, nn.RNNBase) for layer in model.modules()):
        try:
            return _captured(model, example, free_axes)
        except (torch.onnx.OnnxExporterError, ValueError) as error:
            cause = first_line(error.__cause__ or error)
            logger.info("torch.export cannot follow this model (%s), so its older tracer is used.", cause[:200])
    return import_extra("onnx", "onnx").load_from_string(traced(model, example, free_axes, opset_version=OPSET))


def _captured(model: nn.Module, example: Tensor, free_axes: FreeAxes) -> Any:
    import_extra("onnxscript", "onnx")
    input_name, output_name = free_axes
    with _quietly():
        program = torch.onnx.export(
            model,
            (example,),
            input_names=[input_name],
            output_names=[output_name],
            dynamic_shapes=(dict.fromkeys(free_axes[input_name], torch.export.Dim.DYNAMIC),),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    graph.ir_version = _IR_VERSION
    _set_gates_apart(graph.graph)
    names: dict[str, str] = {}
    for value, axes in zip((graph.graph.input[0], graph.graph.output[0]), free_axes.values(), strict=True):
        for axis, name in axes.items():
            if not (symbol := value.type.tensor_type.shape.dim[axis].dim_param):
                raise ValueError(f"it fixes the {name}")
            names.setdefault(symbol, name)
    for value in (*graph.graph.input, *graph.graph.output, *graph.graph.value_info):
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in names:
                dimension.dim_param = names[dimension.dim_param]
    values = (*graph.graph.input, *graph.graph.output, *graph.graph.value_info, *graph.graph.initializer)
    for part in (graph.graph, *graph.graph.node, *values):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return graph


def _set_gates_apart(graph: Any) -> None:
    """OpenCV takes any product with a ``HardSigmoid`` for a ``HardSwish``, and so misreads MobileNetV3 in silence."""
    make_node = import_extra("onnx", "onnx").helper.make_node
    for index in reversed(range(len(graph.node))):
        if (gate := graph.node[index]).op_type == "HardSigmoid":
            name = gate.output[0]
            gate.output[0] = f"{name}_gate"
            graph.node.insert(index + 1, make_node("Identity", [f"{name}_gate"], [name]))


def traced(model: nn.Module, example: Tensor, free_axes: FreeAxes, **options: Any) -> bytes:
    """With torch's older exporter, which takes a second and keeps each weight's name. Raises ``ValueError``."""
    file, (input_name, output_name) = io.BytesIO(), free_axes
    options.setdefault("opset_version", 17)  # the one whose operators our graphs know
    try:
        with _quietly():
            torch.onnx.export(
                model,
                (example,),
                file,  # type: ignore[arg-type]
                input_names=[input_name],
                output_names=[output_name],
                dynamic_axes=free_axes,
                dynamo=False,
                **options,
            )
    except RuntimeError as error:
        raise ValueError(first_line(error)) from None
    return file.getvalue()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporters print guesses at what may go wrong. Verification finds what does."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
