"""Put back together the layers that an exporter spelt out. Each then takes one pass over its input, not several."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .graph import Graph, Node

Names = dict[str, str]
"""What each variable of a pattern stands for."""
Pattern = Sequence[tuple[Any, ...]]
"""Nodes that follow each other, each as (operator, *inputs). An input is a variable, a constant, or '#N' for the
output of the pattern's Nth node."""
Fuse = Callable[[Names, Sequence[Node], dict[str, np.ndarray]], tuple[str, list[str], dict[str, Any]] | None]


def _activation(operator: str) -> Fuse:
    return lambda names, nodes, values: (operator, [names["x"]], {})


def _biased_convolution(names: Names, nodes: Sequence[Node], values: dict[str, np.ndarray]) -> Any:
    weight, bias = values.get(names["w"]), values.get(names["b"])
    if weight is None or bias is None or bias.shape != (1, len(weight), 1, 1):
        return None
    values[name := f"{names['b']}/flat"] = bias.ravel()
    return "Conv", [names["x"], names["w"], name], nodes[0].attributes


def _linear(names: Names, nodes: Sequence[Node], values: dict[str, np.ndarray]) -> Any:
    weight, bias = values.get(names["w"]), values.get(names["b"])
    if weight is None or bias is None or weight.ndim != 2 or bias.shape != weight.shape[1:]:
        return None
    values[name := f"{names['w']}/transposed"] = np.ascontiguousarray(weight.T)
    return "Linear", [names["x"], name, names["b"]], {}


def _layer_norm(names: Names, nodes: Sequence[Node], values: dict[str, np.ndarray]) -> Any:
    is_over_last_axis = all(nodes[index].attributes.get("axes") == [-1] for index in (0, 3))
    if not is_over_last_axis or any(names[name] not in values for name in ("epsilon", "w", "b")):
        return None
    return "LayerNormalization", [names[name] for name in "xwb"], {"epsilon": values[names["epsilon"]].item()}


_FUSIONS: list[tuple[Pattern, Fuse]] = [
    ([("Conv", "x", "w"), ("Add", "#0", "b")], _biased_convolution),
    ([("MatMul", "x", "w"), ("Add", "#0", "b")], _linear),
    ([("Sigmoid", "x"), ("Mul", "x", "#0")], _activation("Swish")),
    ([("Mul", "x", 1), ("Sigmoid", "#0"), ("Mul", "x", "#1")], _activation("Swish")),
    ([("Add", "x", 3), ("Clip", "#0", 0, 6), ("Mul", "x", "#1"), ("Div", "#2", 6)], _activation("HardSwish")),
    (
        [("Div", "x", math.sqrt(2)), ("Erf", "#0"), ("Add", "#1", 1), ("Mul", "x", "#2"), ("Mul", "#3", 0.5)],
        _activation("Gelu"),
    ),
    (
        [
            *(("ReduceMean", "x"), ("Sub", "x", "#0"), ("Pow", "#1", 2), ("ReduceMean", "#2")),
            *(("Add", "#3", "epsilon"), ("Sqrt", "#4"), ("Div", "#1", "#5"), ("Mul", "#6", "w"), ("Add", "#7", "b")),
        ],
        _layer_norm,
    ),
]


def fused(graph: Graph) -> Graph:
    """The same function. What matches no pattern stays as it is."""
    values, nodes, position = dict(graph.values), [], 0
    uses = Counter([graph.output, *(name for node in graph.nodes for name in node.inputs)])
    while position < len(graph.nodes):
        node, length = graph.nodes[position], 1
        for pattern, fuse in _FUSIONS:
            run = graph.nodes[position : position + len(pattern)]
            names = _match(pattern, run, values)
            if names is not None and _is_closed(run, uses) and (layer := fuse(names, run, values)):
                node, length = Node(layer[0], layer[1], run[-1].outputs, layer[2]), len(run)
                break
        nodes.append(node)
        position += length
    return replace(graph, nodes=nodes, values=values)


def _is_closed(run: Sequence[Node], uses: Counter[str]) -> bool:
    """Whether only the last node's output is used elsewhere."""
    inner_uses = Counter(name for node in run for name in node.inputs)
    return all(uses[node.outputs[0]] == inner_uses[node.outputs[0]] for node in run[:-1])


def _match(pattern: Pattern, run: Sequence[Node], values: dict[str, np.ndarray]) -> Names | None:
    if [node.operator for node in run] != [step[0] for step in pattern]:
        return None
    names: Names | None = {f"#{index}": node.outputs[0] for index, node in enumerate(run)}
    for (operator, *wanted), node in zip(pattern, run, strict=True):
        if names is None or len(wanted) != len(node.inputs):
            return None
        swapped = _bound(wanted, node.inputs[::-1], names, values) if operator in ("Add", "Mul") else None
        names = _bound(wanted, node.inputs, names, values) or swapped
    return names


def _bound(wanted: Sequence[Any], inputs: Sequence[str], names: Names, values: dict[str, np.ndarray]) -> Names | None:
    names = dict(names)
    for term, name in zip(wanted, inputs, strict=True):
        if isinstance(term, str):
            fits = names.setdefault(term, name) == name
        else:
            fits = name in values and values[name].size == 1 and math.isclose(values[name].item(), term, rel_tol=1e-6)
        if not fits:
            return None
    return names
