"""Metrics of telling one positive class from the other, over all thresholds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .exact_metric import ExactMetric, logits_and_targets, undefined


def positive_log_odds(logits: np.ndarray, positive_class: int) -> np.ndarray:
    if logits.shape[1] != 2:
        raise ValueError(f"a positive class needs two classes, but the logits have {logits.shape[1]}")
    return logits[:, positive_class].astype(np.float64) - logits[:, 1 - positive_class]


class ThresholdSweep:
    """The true and false positives at every distinct score, from the highest down."""

    def __init__(self, log_odds: np.ndarray, is_positive: np.ndarray) -> None:
        self.positives, self.negatives = int(is_positive.sum()), int((~is_positive).sum())
        self.is_defined = bool(self.positives and self.negatives and np.isfinite(log_odds).all())
        negated, group = np.unique(-log_odds, return_inverse=True)
        self._scores = -negated
        self._true = np.bincount(group[is_positive], minlength=len(negated)).cumsum()
        self._false = np.bincount(group[~is_positive], minlength=len(negated)).cumsum()

    def _undefined(self, metric: str) -> float:
        return undefined(metric, "it needs samples of both classes, and finite logits")

    def average_precision(self) -> float:
        if not self.is_defined:
            return self._undefined("average_precision")
        recall_gained = np.diff(self._true, prepend=0) / self.positives
        return math.fsum(recall_gained * self._true / (self._true + self._false))

    def equal_error_rate(self) -> float:
        """Where the ROC curve, drawn with straight lines, has as many misses as false alarms."""
        if not self.is_defined:
            return self._undefined("eer")
        false_alarms, misses = np.r_[0, self._false / self.negatives], np.r_[1, 1 - self._true / self.positives]
        return float(np.interp(0, false_alarms - misses, false_alarms))

    def threshold(self, target_fpr: float | None = None) -> float:
        """The log-odds for the best F1, or for the most recall within ``target_fpr``.

        It lies midway between two scores, so that rounding in another runtime moves no sample across it.
        """
        if not self.is_defined:
            return self._undefined("threshold")
        if target_fpr is None:
            accepted = int(np.argmax(self._true / (self._true + self._false + self.positives))) + 1
        else:
            accepted = int(np.searchsorted(self._false / self.negatives, target_fpr, side="right"))
            if accepted:  # no false alarms are spent where they buy no recall
                accepted = int(np.searchsorted(self._true, self._true[accepted - 1])) + 1
        edges = np.r_[self._scores[0] + 2, self._scores, self._scores[-1] - 2]
        return float(edges[accepted] + edges[accepted + 1]) / 2


class _SweepMetric(ExactMetric):
    def __init__(self, positive_class: int, output_transform: Callable[[Any], Any] = lambda output: output) -> None:
        super().__init__(output_transform)
        self.positive_class = positive_class

    def summarise(self, predictions: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        logits, classes = logits_and_targets(predictions, targets)
        return positive_log_odds(logits, self.positive_class), classes == self.positive_class

    def _sweep(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> ThresholdSweep:
        return ThresholdSweep(*map(np.concatenate, zip(*parts, (np.empty(0), np.empty(0, bool)), strict=True)))


class AveragePrecision(_SweepMetric):
    """The average precision of the positive class of two.

    Example:
        >>> metric = AveragePrecision(positive_class=1)
        >>> metric.update(([[0.0, 1.0], [0.0, 2.0]], [1, 0]))
        >>> metric.compute()
        0.5
    """

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> float:
        return self._sweep(parts).average_precision()


class EqualErrorRate(_SweepMetric):
    """The error rate at the threshold where false alarms and misses are equally common.

    Example:
        >>> metric = EqualErrorRate(positive_class=1)
        >>> metric.update(([[0.0, 1.0], [0.0, 2.0], [0.0, 3.0], [0.0, 4.0]], [0, 1, 0, 1]))
        >>> metric.compute()
        0.5
    """

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> float:
        return self._sweep(parts).equal_error_rate()
