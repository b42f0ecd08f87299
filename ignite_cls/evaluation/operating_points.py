"""Choose where a model says yes, and where it abstains, and tell what that reaches."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from ..errors import UserError, listed
from ..handlers.metrics.detection_scores import ThresholdSweep
from ..tasks.headlines import Ratio
from ..tasks.targets import RateTarget
from .answers import Answer
from .intervals import effective_count

logger = logging.getLogger(__name__)

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Targets:
    rate: RateTarget = field(default_factory=RateTarget)
    accuracy: float | None = None
    positive_class: str | None = None
    negative_class: str | None = None

    @property
    def move_thresholds(self) -> bool:
        return bool(self.rate.rates) or (self.positive_class, self.negative_class) != (None, None)


def share(are_counted: np.ndarray, group_ids: np.ndarray) -> dict[str, Any]:
    """With its 95% interval for another set of this size. Both sets vary, so that is wider than for the true rate."""
    from scipy.stats import betabinom  # slow to import

    if not len(are_counted):
        return {"value": None, "interval": None, "count": 0}
    score = Ratio.share(are_counted)
    count = max(1, round(effective_count(score, group_ids)))
    hits = score.value * count
    chances = betabinom.pmf(np.arange(count + 1), count, hits + 1, count - hits + 1)  # its own ppf takes seconds
    interval = (np.searchsorted(chances.cumsum(), [0.025, 0.975]) / count).tolist()
    return {"value": score.value, "interval": interval, "count": len(are_counted)}


def calibration_error(confidences: np.ndarray, are_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width (Naeini et al., 2015)."""
    bins = (confidences * _CALIBRATION_BINS).astype(int).clip(0, _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - are_right)).sum() / len(confidences))


def choose_thresholds(
    present: Mapping[str, float], log_odds: np.ndarray, actual: np.ndarray, target: RateTarget
) -> dict[str, float]:
    """A label for which the target cannot be met keeps its ``present`` one, unless that goes for all."""
    chosen, thin = {}, []
    for label, scores, members in zip(present, log_odds.T, actual.T, strict=True):
        sweep = ThresholdSweep(scores, members)
        threshold = target.threshold_of(sweep) if sweep.is_defined else math.inf
        if accepted := int((scores >= threshold).sum()):
            chosen[label] = threshold
            for key, rate in target.rates.items():
                count, what, error_rate = {
                    "target_fpr": (sweep.negatives, "negatives", rate),
                    "target_precision": (accepted, "detections", 1 - rate),
                    "target_recall": (sweep.positives, "positives", 1 - rate),
                }[key]
                if count < (needed := _samples_needed(error_rate)):
                    thin.append(f"{label} has {count:,} {what}, and needs {needed:,}")
    unmet = listed(label for label in present if label not in chosen)
    if not chosen:
        raise UserError(
            f"No threshold finds any {unmet} within the target. The data needs samples with and without it; "
            "if it has them, ease the target."
        )
    if len(chosen) < len(present):
        logger.warning("No threshold meets the target for %s, so these keep the one that they had.", unmet)
    if thin:
        logger.warning("The data is too little for the target: %s. Calibrate on more.", "; ".join(thin[:5]))
    return {**present, **chosen}


def rates_at(threshold: float, log_odds: np.ndarray, members: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    is_given = log_odds >= threshold
    return {
        "threshold": float(expit(threshold)),
        "fpr": share(is_given[~members], groups[~members]),
        "tpr": share(is_given[members], groups[members]),
        "precision": share(members[is_given], groups[is_given]),
    }


def choose_min_confidence(answers: Sequence[Answer], accuracy: float) -> float:
    """The one that answers the most samples at that accuracy. It lies midway between two confidences.

    Alarms are given whatever their confidence, so the target is for the other answers.
    """
    if not (quiet := [(each.confidence, each.is_right) for each in answers if not each.is_alarm]):
        return 0.0
    confidences, are_right = np.array(quiet).T
    negated, group = np.unique(-confidences, return_inverse=True)
    answered = np.bincount(group).cumsum()
    accuracies = np.bincount(group, are_right).cumsum() / answered
    if not (accuracies >= accuracy).any():
        raise UserError(
            f"No confidence gives an accuracy of {accuracy:g}: the best is {accuracies.max():.4f}. Ease the target."
        )
    last = int(np.flatnonzero(accuracies >= accuracy)[-1])
    if answered[last] < (needed := _samples_needed(1 - accuracy)):
        logger.warning(
            "The data is too little for the target: %s samples are answered, and it needs %s. Calibrate on more.",
            *(f"{count:,}" for count in (answered[last], needed)),
        )
    return 0.0 if last == len(negated) - 1 else -float(negated[last] + negated[last + 1]) / 2


def _samples_needed(error_rate: float) -> int:
    """The rule of three: with fewer, not even a faultless result shows that the rate is so low."""
    return math.ceil(round(3 / error_rate, 6))
