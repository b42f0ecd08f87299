"""From an ONNX model to a ``Graph``."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from ...errors import import_extra, listed
from .graph import Graph, Node
from .operators import OPERATORS

_PASS_THROUGH = ("Identity", "Dropout")


def read_graph(model: Any) -> Graph:
    """Of an ``onnx.ModelProto``. Raises ``ValueError`` for one that torch cannot run here."""
    onnx = import_extra("onnx", "onnx")
    values = {tensor.name: _array(onnx, tensor) for tensor in model.graph.initializer}
    same_as: dict[str, str] = {}
    nodes = []
    for node in (inner for outer in model.graph.node for inner in _without_size_test(onnx, outer)):
        inputs = [same_as.get(name, name) for name in node.input]
        attributes = {each.name: _attribute(onnx, each) for each in node.attribute}
        if node.op_type == "Constant":
            values[node.output[0]] = np.asarray(next(iter(attributes.values())))
        elif node.op_type in _PASS_THROUGH:
            same_as[node.output[0]] = inputs[0]
        else:
            plain = {
                key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in attributes.items()
            }
            if node.op_type == "Split":
                plain["num_outputs"] = len(node.output)
            domain = "" if node.domain in ("", "ai.onnx") else f"{node.domain}."
            nodes.append(Node(domain + node.op_type, inputs, list(node.output), plain))
    images = [each.name for each in model.graph.input if each.name not in values]
    if len(images) != 1 or not model.graph.output:
        raise ValueError(f"it has {len(images)} inputs, where one image is expected")
    output = same_as.get(model.graph.output[0].name, model.graph.output[0].name)
    graph = Graph(images[0], output, _needed_for(output, nodes), values)
    _check_operators(graph.nodes)
    return graph


def _without_size_test(onnx: Any, node: Any) -> list[Any]:
    """torch exports a squeeze as 'if that size is 1'. In a network it always is, as verification then confirms."""
    branch = next((each.g for each in node.attribute if each.name == "then_branch"), None)
    if branch is None or [each.op_type for each in branch.node if each.op_type != "Constant"] != ["Squeeze"]:
        return [node]
    return [*branch.node, onnx.helper.make_node("Identity", [branch.output[0].name], node.output)]


def _array(onnx: Any, tensor: Any) -> np.ndarray:
    array = onnx.numpy_helper.to_array(tensor)
    return array.astype(np.float32) if array.dtype.kind == "f" else array


def _attribute(onnx: Any, attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _array(onnx, value)
    return value.decode() if isinstance(value, bytes) else value


def _needed_for(output: str, nodes: list[Node]) -> list[Node]:
    needed, kept = {output}, []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _check_operators(nodes: list[Node]) -> None:
    unknown = {node.operator for node in nodes if node.operator not in OPERATORS}
    for node in nodes:
        if node.operator in OPERATORS and node.attributes:
            known = OPERATORS[node.operator]
            taken = inspect.signature(known).parameters if inspect.isfunction(known) else ()
            unknown.update(f"{node.operator} with {key}" for key in node.attributes if key not in taken)
    if unknown:
        raise ValueError(f"it uses the ONNX operator{'s' * (len(unknown) > 1)} {listed(sorted(unknown), 10)}")
