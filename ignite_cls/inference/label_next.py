"""Choose the pictures whose labels would teach a classifier most."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

import numpy as np

from .results import Prediction

_CANDIDATES_A_PICK, _MOST_CANDIDATES = 5, 5000


def most_worth_labelling(answers: Iterable[Prediction], count: int) -> list[Prediction]:
    """Of the least sure, those that stand best for all the others. The answers need their ``features``."""
    wanted = max(count, min(_CANDIDATES_A_PICK * count, _MOST_CANDIDATES))
    candidates = heapq.nsmallest(wanted, answers, key=lambda answer: answer.confidence or 0)
    if len(candidates) <= count:
        return candidates
    doubts = 1 - np.nan_to_num([answer.confidence or 0 for answer in candidates])
    features = np.stack([answer.features for answer in candidates])
    return [candidates[index] for index in representatives(features, doubts + 1e-6, count)]


def representatives(features: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedy facility location: each pick is the one most like the rows that no earlier pick is like."""
    spreads = features.std(axis=0)
    points = (features - features.mean(axis=0)) / (spreads + 0.1 * spreads.mean() + 1e-6)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    likeness, covered, picks = points @ points.T, np.zeros(len(points)), list[int]()

    def loss_of(row: int) -> float:
        return -float((likeness[row] - covered).clip(min=0) @ weights)

    # A row's gain can only shrink, so most need no second look.
    queue = sorted((loss_of(row), row) for row in range(len(points)))
    while len(picks) < count:
        row = heapq.heappop(queue)[1]
        if queue and (loss := loss_of(row)) > queue[0][0]:
            heapq.heappush(queue, (loss, row))
        else:
            picks.append(row)
            covered = np.maximum(covered, likeness[row])
    return picks
