"""A linear head in closed form, with what it would say of each group had it never seen that group."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional as F

from ..data.samples import ids_by_value
from ..handlers.metrics.detection_scores import column_average_precisions

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
"""For features whose mean squared length is 1."""
_LOG_SCALES = (-3.0, 9.0)
_LEAST_SHARE = 1e-8


@dataclass(frozen=True)
class Labels:
    """What a head is to learn."""

    targets: Tensor
    """[N, K], of 0 and 1."""
    groups: np.ndarray
    are_tags: bool = False
    are_balanced: bool = False
    """Whether every class counts the same, however rare."""

    def keeping(self, rows: np.ndarray) -> Labels:
        return replace(self, targets=self.targets[rows], groups=self.groups[rows])

    @cached_property
    def shares(self) -> Tensor:
        return self.targets.mean(dim=0).clamp(_LEAST_SHARE, 1 - 1e-6)

    @cached_property
    def weights(self) -> Tensor:
        """Of each sample in a loss or a score. They add up to 1."""
        weights = self.targets @ (1 / self.shares) if self.are_balanced else torch.ones(len(self.targets))
        return weights / weights.sum()

    @cached_property
    def prior(self) -> Tensor:
        """The logits of a picture of which nothing is known."""
        if self.are_balanced:
            return torch.where(self.shares > _LEAST_SHARE, 0, math.log(_LEAST_SHARE))
        return self.shares.logit() if self.are_tags else self.shares.log()

    def losses(self, logits: Tensor) -> Tensor:
        """Each sample's weighted cross-entropy. As Platt does, it doubts each label a little, to stay finite."""
        doubt = 1 / (len(self.targets) + 2)
        if self.are_tags:
            targets = self.targets * (1 - 2 * doubt) + doubt
            return self.weights * F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=1)
        return self.weights * F.cross_entropy(logits, self.targets, reduction="none", label_smoothing=doubt)

    @property
    def score_name(self) -> str:
        return "map" if self.are_tags else "balanced_acc" if self.are_balanced else "acc"

    def score(self, logits: Tensor) -> float:
        if self.are_tags:
            return float(column_average_precisions(logits.numpy(), self.targets.numpy() > 0).mean())
        return float(self.weights[logits.argmax(dim=1) == self.targets.argmax(dim=1)].sum().clamp(max=1))


@dataclass(frozen=True)
class Solution:
    penalty: float
    scale: Tensor
    """[K]: from the regression's outputs to logits."""
    logits: Tensor
    """Out of fold."""
    loss: float


class Ridge:
    """Ridge regression with an intercept. One decomposition serves all penalties and all folds."""

    def __init__(self, labels: Labels, components: Tensor, variances: Tensor) -> None:
        self._labels, self._variances = labels, variances
        self._components = F.pad(components, (0, 1), value=1.0)  # the last is the intercept's
        self._correlations = self._components.T @ labels.targets
        self._folds = _by_size(labels.groups)

    @classmethod
    def of_products(cls, labels: Labels, products: Tensor) -> Ridge:
        """From the [N, N] inner products of the samples' features."""
        centred = products - products.mean(dim=0) - products.mean(dim=1, keepdim=True) + products.mean()
        variances, directions = _decomposed(centred)
        return cls(labels, directions * variances.sqrt(), variances)

    @classmethod
    def of_features(cls, labels: Labels, centred: Tensor) -> Ridge:
        return cls(labels, *principal_components(centred))

    def out_of_fold(self, penalty: float) -> Tensor:
        """Each sample's outputs from the other groups alone, less those groups' mean target.

        That mean is lowest for the sample's own class, and would pull every answer away from the truth.
        """
        targets, gains = self._labels.targets, self._gains(penalty)
        residuals = targets - self._components @ (gains[:, None] * self._correlations)
        outputs = torch.empty_like(targets)
        for rows in self._folds:
            errors = _left_out(self._components[rows].mul_(gains.sqrt()), residuals[rows])
            outputs[rows] = targets[rows] - errors - _mean_without(targets, rows)
        return outputs

    def nested(self, penalty: float, subsets: Iterable[np.ndarray]) -> Iterator[Tensor]:
        """For each mask of whole groups: ``out_of_fold`` as if there were no other samples.

        The matrix I - H turns targets into residuals. That of a subset is its Schur complement, so nothing is
        decomposed again.
        """
        hat = (self._components * self._gains(penalty)) @ self._components.T
        whole = torch.eye(len(hat)) - hat
        for is_kept in subsets:
            kept_rows, other_rows, targets = whole[is_kept], whole[~is_kept], self._labels.targets[is_kept]
            own = kept_rows[:, is_kept] - kept_rows[:, ~is_kept] @ solved(
                other_rows[:, ~is_kept], other_rows[:, is_kept]
            )
            residuals, outputs = own @ targets, torch.empty_like(targets)
            for rows in _by_size(self._labels.groups[is_kept]):
                errors = solved(own[rows[:, :, None], rows[:, None, :]], residuals[rows])
                outputs[rows] = targets[rows] - errors - _mean_without(targets, rows)
            yield outputs

    def _gains(self, penalty: float) -> Tensor:
        return F.pad(1 / (self._variances + penalty), (0, 1), value=1 / len(self._components))

    def solve(self) -> Solution:
        """With the penalty and the scale that give the lowest loss out of fold."""
        solutions = (calibrated(self._labels, penalty, self.out_of_fold(penalty)) for penalty in PENALTIES)
        return min(solutions, key=lambda solution: solution.loss)


def _by_size(groups: np.ndarray) -> list[Tensor]:
    """For each size of group, [groups, size]: their rows. Those are solved together."""
    by_size: dict[int, list[np.ndarray]] = {}
    for rows in ids_by_value(groups).values():
        by_size.setdefault(len(rows), []).append(rows)
    return [torch.from_numpy(np.stack(alike)) for alike in by_size.values()]


def _mean_without(targets: Tensor, rows: Tensor) -> Tensor:
    """For each of those groups."""
    return (targets.sum(dim=0) - targets[rows].sum(dim=1, keepdim=True)) / (len(targets) - rows.shape[1])


def calibrated(labels: Labels, penalty: float, out_of_fold: Tensor) -> Solution:
    """Turns a regression's outputs into the logits with the lowest loss."""
    # Least squares gives a rare class small outputs, so that it would seldom win.
    evening = labels.shares.clamp(min=1e-4).rsqrt() if labels.are_balanced else torch.ones_like(labels.shares)
    outputs = out_of_fold * evening

    def loss(log_scale: float) -> float:
        return float(labels.losses(math.exp(log_scale) * outputs + labels.prior).sum())

    best = minimize_scalar(loss, bounds=_LOG_SCALES, options={"xatol": 0.03})
    scale = math.exp(best.x)
    return Solution(penalty, scale * evening, scale * outputs + labels.prior, float(best.fun))


def principal_components(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's coordinates, and the sum of squares along each axis. It decomposes the smaller product."""
    if len(centred) <= centred.shape[1]:
        variances, directions = _decomposed(centred @ centred.T)
        return directions * variances.sqrt(), variances
    variances, directions = _decomposed(centred.T @ centred)
    return centred @ directions, variances


def _decomposed(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    try:
        variances, directions = torch.linalg.eigh(symmetric)
    except torch.linalg.LinAlgError:  # many equal eigenvalues can defeat single precision
        variances, directions = (each.float() for each in torch.linalg.eigh(symmetric.double()))
    return variances.clamp(min=0), directions


def _left_out(roots: Tensor, residuals: Tensor) -> Tensor:
    """(I - R Rᵀ)⁻¹ r for each group, where R Rᵀ is its block of the hat matrix. It solves the smaller system."""
    _, size, rank = roots.shape
    if size == 1:
        return residuals / (1 - torch.linalg.vector_norm(roots, dim=2, keepdim=True).square()).clamp(min=1e-6)
    if size <= rank:
        return solved(torch.eye(size) - roots @ roots.mT, residuals)
    return residuals + roots @ solved(torch.eye(rank) - roots.mT @ roots, roots.mT @ residuals)


def solved(matrices: Tensor, right_sides: Tensor) -> Tensor:
    # torch's batched solver can hang in MKL once the thread count has been set.
    return torch.from_numpy(np.linalg.solve(matrices.numpy(), right_sides.numpy()))


def scale_of(block: Tensor) -> Tensor:
    """[D]: evens out the features of one block, and gives it a mean squared length of 1."""
    spreads = block.std(dim=0, correction=0)
    scale = 1 / (spreads + 0.1 * spreads.mean() + 1e-6)  # a feature that hardly varies is mostly noise
    return scale / (scale * spreads).norm().clamp(min=1e-3)


def products_of(block: Tensor) -> Tensor:
    """[N, N], for ``Ridge.of_products``. Those of several blocks are averaged."""
    evened = (block - block.mean(dim=0)) * scale_of(block)
    return evened @ evened.T


def evened(members: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
    """All blocks side by side, less their mean and times their scale; and those two.

    Members count alike, as do the blocks of each.
    """
    scale = torch.cat([scale_of(block) / math.sqrt(len(own) * len(members)) for own in members for block in own])
    features = torch.cat([block for own in members for block in own], dim=1)
    mean = features.mean(dim=0)
    return features.sub_(mean).mul_(scale), mean, scale


def fit_head(members: Sequence[Sequence[Tensor]], labels: Labels) -> tuple[Tensor, Tensor, Solution]:
    """The weight and bias for all blocks of features, side by side."""
    features, mean, scale = evened(members)
    solution = Ridge.of_features(labels, features).solve()

    targets, is_wide = labels.targets - labels.targets.mean(dim=0), len(features) <= features.shape[1]
    products = features @ features.T if is_wide else features.T @ features
    products.diagonal().add_(solution.penalty)
    weight = features.T @ solved(products, targets) if is_wide else solved(products, features.T @ targets)
    weight = (weight * scale[:, None] * solution.scale).T
    return weight, labels.prior - weight @ mean, solution
