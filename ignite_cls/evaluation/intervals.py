"""95% intervals that respect groups: pictures of one thing tend to be right or wrong together.

The score's variance between groups says how many independent samples it is worth. The interval is Clopper and
Pearson's for that many, widened for the fewness of the groups (Korn and Graubard, 1998).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from ..tasks.headlines import Headline, Ratio, Statistic

_TAIL = 0.025
_BLOCKS, _BLOCKS_OF_MANY, _MANY_SAMPLES = 40, 10, 5000


def with_interval(score: Headline, group_ids: np.ndarray, is_out_of_fold: bool = False) -> dict[str, Any] | None:
    """``value``, ``low``, ``high``, and the ``count`` of samples and of ``groups`` behind them. None if undefined."""
    value = score.value
    if math.isnan(value) or not score.weights.any():
        return None
    # Errors in text can outnumber its characters.
    scale, trials = 2 * value if value > 1 else 1, effective_count(score, group_ids)
    if is_out_of_fold:
        # Two alike samples predict each other, and so are right or wrong together. At chance that doubles the variance.
        trials /= 1 + 4 * (value / scale) * (1 - value / scale)
    hits = value / scale * trials
    low = betaincinv(hits, trials - hits + 1, _TAIL) if hits > 0 else 0
    high = betaincinv(hits + 1, trials - hits, 1 - _TAIL) if hits < trials else 1
    is_counted = score.weights > 0 if isinstance(score, Ratio) and score.trials == "samples" else slice(None)
    return {
        "value": value,
        "low": min(value, float(low * scale)),
        "high": max(value, float(high * scale)),
        "count": len(group_ids[is_counted]),
        "groups": len(np.unique(group_ids[is_counted])),
    }


def effective_count(score: Headline, group_ids: np.ndarray) -> float:
    """How many independent samples would tell as much."""
    groups = np.unique(group_ids, return_inverse=True)[1]
    weights = np.bincount(groups, score.weights)
    most = {"weights": weights.sum(), "samples": _evened(score.weights), "groups": _evened(weights)}[score.trials]
    if len(weights) == len(groups) and score.trials == "samples":
        return most
    value = score.value
    variance, freedom = _variance(score, groups, weights) if isinstance(score, Ratio) else _jackknife(score, groups)
    spread = value * (1 - value) if value <= 1 else value**2
    if not (variance > 0 and spread > 0):  # all groups agree, so nothing shows how alike their samples are
        return min(most, _evened(weights))
    # However much the groups differ, each is worth one sample.
    allowance = (ndtri(_TAIL) / stdtrit(freedom, _TAIL)) ** 2
    return float(min(most, max(min(most, spread / variance) * allowance, min(spread / variance, _evened(weights)))))


def _evened(weights: np.ndarray) -> float:
    """Kish's count of equal weights that would be worth as much."""
    return float(weights.sum() ** 2 / np.square(weights, dtype=float).sum())


def _variance(score: Ratio, groups: np.ndarray, weights: np.ndarray) -> tuple[float, int]:
    """With its degrees of freedom."""
    count = int(np.count_nonzero(weights))
    residuals = np.bincount(groups, score.numerators) - score.value * weights
    variance = count / (count - 1) * np.square(residuals).sum() / weights.sum() ** 2 if count > 1 else 0
    return float(variance) if variance > 1e-20 else 0.0, count - 1


def _jackknife(score: Statistic, groups: np.ndarray) -> tuple[float, int]:
    """From the scores without each of a few blocks of groups."""
    blocks = groups % (_BLOCKS if len(groups) <= _MANY_SAMPLES else _BLOCKS_OF_MANY)
    values = np.array([score.of(blocks != block) for block in np.unique(blocks)] if blocks.any() else [])
    values = values[~np.isnan(values)]
    return float(values.var() * (len(values) - 1)) if len(values) else 0.0, len(values) - 1
