"""A linear head that also learns what a better model says of unlabelled pictures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .ridge import PENALTIES, Labels, Solution, calibrated, evened, fit_head, principal_components, solved

Features = Sequence[Sequence[Tensor]]
"""By member, and then by block. The labelled samples come first."""


def distil_head(
    student: Features, teacher: Features, labels: Labels, folds: np.ndarray
) -> tuple[Tensor, Tensor, Solution]:
    """As ``fit_head``. A fold is scored by a student whose teacher has not seen it either."""
    count, (features, mean, scale) = len(folds), evened(student)
    components, variances = principal_components(features)
    by_penalty = {penalty: torch.empty_like(labels.targets) for penalty in PENALTIES}
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        is_kept = torch.from_numpy(~np.isin(np.arange(len(features)), rows))
        targets = _with_answers_of(teacher, labels, np.flatnonzero(folds != fold), count)
        centred = (targets - targets[is_kept].mean(dim=0)) * is_kept[:, None]
        own, correlations = components[rows], components.T @ centred
        for penalty, outputs in by_penalty.items():
            # Woodbury's identity takes the fold's rows out of the one decomposition.
            weighted = own / (variances + penalty)
            outputs[rows] = solved(torch.eye(len(rows)) - weighted @ own.T, weighted @ correlations)
    solution = min((calibrated(labels, *each) for each in by_penalty.items()), key=lambda each: each.loss)

    targets = _with_answers_of(teacher, labels, np.arange(count), count)
    gains = 1 / (variances + solution.penalty) / variances.clamp(min=1e-6)
    duals = components @ (gains[:, None] * (components.T @ (targets - targets.mean(dim=0))))
    weight = (features.T @ duals * scale[:, None] * solution.scale).T
    return weight, labels.prior - weight @ mean, solution


def _with_answers_of(teacher: Features, labels: Labels, rows: np.ndarray, count: int) -> Tensor:
    """The labels' targets, and then the probabilities of a teacher that learns from those rows."""
    weight, bias, _ = fit_head([[block[rows] for block in own] for own in teacher], labels.keeping(rows))
    logits = torch.cat([block[count:] for own in teacher for block in own], dim=1) @ weight.T + bias
    return torch.cat([labels.targets, logits.sigmoid() if labels.are_tags else logits.softmax(dim=1)])
