"""A graph as plain data, and the module that runs it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .operators import OPERATORS, whole_numbers


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    """An empty name stands for an optional input that is left out."""
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    """One input and one output. ``values`` holds all that no node computes, by name."""

    input: str
    output: str
    nodes: list[Node]
    values: dict[str, np.ndarray]

    def describe(self, weights: Mapping[str, bool]) -> dict[str, Any]:
        """What ``GraphModule`` is built from. ``weights`` names the values of the state dict, and which are trained."""
        used = {name for node in self.nodes for name in node.inputs}
        constants = {name: value for name, value in self.values.items() if name in used and name not in weights}
        return {
            "input": self.input,
            "output": self.output,
            "nodes": [list(node) for node in self.nodes],
            "constants": {name: [value.ravel().tolist(), list(value.shape)] for name, value in constants.items()},
            "weights": {name: [list(self.values[name].shape), is_trained] for name, is_trained in weights.items()},
        }


class GraphModule(nn.Module):
    """Runs a described graph. It can do nothing but the listed operators, so a description needs no trust.

    Batch norm always uses its stored statistics. The weights start at zero.
    """

    def __init__(self, description: Mapping[str, Any]) -> None:
        super().__init__()
        self._input, self._output = description["input"], description["output"]
        self._nodes = [Node(*node) for node in description["nodes"]]
        if unknown := {node.operator for node in self._nodes} - OPERATORS.keys():
            raise ValueError(f"it needs the operators {', '.join(sorted(unknown))}, which this release lacks")
        self._given: dict[str, Any] = {"": None}
        self._tensors: dict[str, tuple[nn.Module, str]] = {}
        for name, (numbers, shape) in description["constants"].items():
            if all(isinstance(number, int) for number in numbers):
                self._given[name] = whole_numbers(numbers).reshape(shape)
            else:
                self._tensors[name] = self, f"constant_{len(self._tensors)}"
                self.register_buffer(self._tensors[name][1], torch.tensor(numbers).reshape(shape), persistent=False)
        for name, (shape, is_trained) in description["weights"].items():
            owner, attribute = self._tensors[name] = self._place_of(name)
            if is_trained:
                owner.register_parameter(attribute, nn.Parameter(torch.zeros(shape)))
            else:
                owner.register_buffer(attribute, torch.zeros(shape))
        self._spent_after: dict[int, list[str]] = defaultdict(list)
        for name, index in {name: index for index, node in enumerate(self._nodes) for name in node.inputs}.items():
            if name != self._output:
                self._spent_after[index].append(name)

    def _place_of(self, name: str) -> tuple[nn.Module, str]:
        """A dotted name gets its submodules, so that the state dict has that very name."""
        owner: nn.Module = self
        *path, attribute = name.split(".")
        for child in path:
            if child not in owner._modules:
                owner.add_module(child, nn.Module())
            owner = owner.get_submodule(child)
        return owner, attribute

    def forward(self, x: Tensor) -> Tensor:
        values = self._given | {name: getattr(*place) for name, place in self._tensors.items()} | {self._input: x}
        for index, node in enumerate(self._nodes):
            result = OPERATORS[node.operator](*(values[name] for name in node.inputs), **node.attributes)
            values.update(zip(node.outputs, result if isinstance(result, tuple) else [result], strict=False))
            for name in self._spent_after.get(index, ()):
                del values[name]
        return values[self._output]
