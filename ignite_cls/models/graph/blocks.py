"""Cut a graph into a chain of blocks, which can be frozen and given rates by name."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .graph import Graph, GraphModule, Node

_LAYERS = {"Conv": "conv", "Linear": "linear", "Gemm": "linear", "MatMul": "linear"}
_NORMS = {"BatchNormalization": "norm", "LayerNormalization": "norm"}
_ROLES = ("weight", "bias", "running_mean", "running_var")


def blocks_of(graph: Graph) -> list[Graph]:
    """A block ends where one value is all that the rest needs, and the next node has weights of its own."""
    last_use = {name: index for index, node in enumerate(graph.nodes) for name in node.inputs}
    blocks, live, start, first = [], {graph.input}, 0, graph.input
    for index, node in enumerate(graph.nodes):
        if len(live) == 1 and index > start and (node.operator in _LAYERS or node.operator == "LayerNormalization"):
            (last,) = live
            blocks.append(Graph(first, last, graph.nodes[start:index], graph.values))
            start, first = index, last
        live = {name for name in (*live, *node.outputs) if last_use.get(name, -1) > index}
    return [*blocks, Graph(first, graph.output, graph.nodes[start:], graph.values)]


def describe_block(block: Graph) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Its description and its state dict, with names such as ``conv1.weight`` in place of the exporter's."""
    values, counts, nodes = dict(block.values), Counter[str](), []
    weights: dict[str, bool] = {}
    for node in block.nodes:
        inputs = list(node.inputs)
        positions = [k for k, name in enumerate(inputs) if name in block.values and _is_weight(block.values[name])]
        kind = (_LAYERS | _NORMS).get(node.operator, node.operator.lower())
        counts[kind] += bool(positions)
        for position in positions:
            role = _ROLES[position - 1] if kind in ("conv", "linear", "norm") and position else f"operand{position}"
            name = f"{kind}{counts[kind]}.{role}"
            values[name], weights[name] = block.values[inputs[position]], not role.startswith("running")
            inputs[position] = name
        nodes.append(Node(node.operator, inputs, node.outputs, node.attributes))
    description = Graph(block.input, block.output, nodes, values).describe(weights)
    return description, {name: torch.tensor(values[name]) for name in weights}


def _is_weight(value: np.ndarray) -> bool:
    """A lone number is taken for part of a formula."""
    return value.dtype.kind == "f" and value.size > 1


def loaded_block(description: dict[str, Any], weights: dict[str, Tensor]) -> GraphModule:
    module = GraphModule(description)
    module.load_state_dict(weights)
    return module
