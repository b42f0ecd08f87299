"""Judge two arms against the drift of twins that differ by a rounding error."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .arm import Arm, Tensors

# The twins are nudged once, while another kernel rounds differently at every step; hence the margin. The floors keep
# a twin that happened not to flip a single ReLU from setting a bar that no honest arm could meet.
_MARGIN = 5
_OUTPUT_FLOOR, _GRADIENT_FLOOR, _UPDATE_FLOOR, _LOSS_FLOOR, _DISTANCE_FLOOR = 1e-4, 2e-2, 1e-8, 2e-3, 5e-2


@dataclass(frozen=True)
class Check:
    name: str
    gap: float
    allowed: float
    where: str = ""

    @property
    def passes(self) -> bool:
        return self.gap <= self.allowed


def run_checks(first: Arm, second: Arm, twins: Sequence[Arm], start: Tensors) -> list[Check]:
    unmatched = sorted(first.weights.keys() ^ second.weights.keys()) + [
        name for name, weight in first.weights.items() if second.weights.get(name, weight).shape != weight.shape
    ]
    other_batches = [step for step, (a, b) in enumerate(zip(first.batches, second.batches, strict=False), 1) if a != b]
    rate_gap = max(abs(a - b) for a, b in zip(first.rates, second.rates, strict=False)) / (max(first.rates) or 1)
    checks = [
        Check("parameters without a counterpart", len(unmatched), 0, "".join(unmatched[:1])),
        Check("steps with other batches", len(other_batches), 0, f"step {other_batches[0]}" if other_batches else ""),
        _by_layer("first step's outputs", first.outputs, second.outputs, [t.outputs for t in twins], _OUTPUT_FLOOR),
        # Backward runs from the last layer to the first, so that is the order in which a fault spreads.
        _by_layer(
            "first step's gradients",
            dict(reversed(first.gradients.items())),
            second.gradients,
            [t.gradients for t in twins],
            _GRADIENT_FLOOR,
        ),
    ]
    if second.update:
        checks.append(_by_layer("update from equal gradients", first.update, second.update, [], _UPDATE_FLOOR))
    loss_drift = max(_loss_gap(first, twin) for twin in twins)
    travelled = _distance(first.weights, start) or 1
    weight_drift = max(_distance(first.weights, twin.weights) for twin in twins) / travelled
    return [
        *checks,
        Check("learning rates", rate_gap, 1e-9),
        Check(
            "later losses",
            _loss_gap(first, second),
            max(_MARGIN * loss_drift, _LOSS_FLOOR * float(np.nanmean(np.abs(first.losses)))),
        ),
        Check(
            "final weights",
            _distance(first.weights, second.weights) / travelled,
            max(_MARGIN * weight_drift, _DISTANCE_FLOOR),
        ),
    ]


def _by_layer(name: str, first: Tensors, second: Tensors, twins: Sequence[Tensors], floor: float) -> Check:
    """The first layer that is out of bounds or, if none is, the one that comes closest."""
    # A gradient that should be zero, such as that of a bias before batch norm, is all rounding error.
    least_norm = 1e-3 * float(np.median([float(tensor.norm()) for tensor in first.values()]))
    checks = []
    for layer, tensor in first.items():
        if layer in second:
            drift = max((_relative_gap(tensor, twin[layer], least_norm) for twin in twins if layer in twin), default=0)
            checks.append(
                Check(name, _relative_gap(tensor, second[layer], least_norm), max(floor, _MARGIN * drift), layer)
            )
    closest = max(checks, key=lambda check: check.gap / check.allowed, default=Check(name, math.inf, 0))
    return next((check for check in checks if not check.passes), closest)


def _relative_gap(first: Tensor, second: Tensor, least_norm: float) -> float:
    if first.shape != second.shape:
        return math.inf
    return float((first - second).norm()) / max(float(first.norm()), least_norm, 1e-30)


def _loss_gap(first: Arm, second: Arm) -> float:
    return float(np.mean([abs(a - b) for a, b in zip(first.losses, second.losses, strict=False)]))


def _distance(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> float:
    shared = [name for name, weight in first.items() if name in second and second[name].shape == weight.shape]
    return math.sqrt(sum(float((first[name] - second[name]).double().square().sum()) for name in shared))
