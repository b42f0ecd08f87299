"""Metrics of telling one positive class from the other, over all thresholds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .class_metric import Average, ClassMetric, Inputs
from .exact_metric import Device, Transform, unchanged, undefined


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

    def roc_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The rates of false and of true positives, from accepting nothing to accepting all."""
        return np.r_[0, self._false / max(1, self.negatives)], np.r_[0, self._true / max(1, self.positives)]

    def precision_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The recalls and the precisions, likewise."""
        return self.roc_curve()[1], np.r_[1, self._true / (self._true + self._false)]

    def equal_error_rate(self) -> float:
        """Where the ROC curve, drawn with straight lines, has as many misses as false alarms."""
        if not self.is_defined:
            return self._undefined("eer")
        false_alarms, recalls = self.roc_curve()
        return float(np.interp(0, false_alarms - (1 - recalls), false_alarms))

    def threshold(
        self, target_fpr: float | None = None, target_precision: float | None = None, target_recall: float | None = None
    ) -> float:
        """The log-odds for the best F1, or for the most recall within a target, which may accept nothing; or the
        highest that reaches a recall.

        It lies midway between two scores, so that rounding in another runtime moves no sample across it.
        """
        if not self.is_defined:
            return self._undefined("threshold")
        if target_fpr is not None:
            accepted = int(np.searchsorted(self._false / self.negatives, target_fpr, side="right"))
        elif target_recall is not None:
            # A new positive is as likely to fall below the k highest of n as to take any other of n + 1 places.
            needed = min(self.positives, math.ceil(round(target_recall * (self.positives + 1), 9)))
            accepted = int(np.searchsorted(self._true, needed)) + 1
        elif target_precision is not None:
            is_precise = self._true / (self._true + self._false) >= target_precision
            accepted = int(np.flatnonzero(is_precise).max(initial=-1)) + 1
        else:
            accepted = int(np.argmax(self._true / (self._true + self._false + self.positives))) + 1
        if accepted:  # no false alarms are spent where they buy no recall
            accepted = int(np.searchsorted(self._true, self._true[accepted - 1])) + 1
        edges = np.r_[self._scores[0] + 2, self._scores, self._scores[-1] - 2]
        return float(edges[accepted] + edges[accepted + 1]) / 2


def column_average_precisions(scores: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Of each column of [N, labels]. As in scikit-learn, it is 0 for a label that no sample has, and 1 if all do."""
    sweeps = (ThresholdSweep(keys.astype(np.float64), own) for keys, own in zip(scores.T, members.T, strict=True))
    return np.array([s.average_precision() if s.positives and s.negatives else float(s.positives > 0) for s in sweeps])


class _SweepMetric(ClassMetric):
    takes_decisions = False
    positive_class: int

    def summarise(self, predictions: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.is_multilabel:
            return self._columns_and_members(predictions, targets)
        logits, classes = self._logits_and_classes(predictions, targets)
        return positive_log_odds(logits, self.positive_class), classes == self.positive_class

    def _sweep(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> ThresholdSweep:
        return ThresholdSweep(*map(np.concatenate, zip(*parts, (np.empty(0), np.empty(0, bool)), strict=True)))


class AveragePrecision(_SweepMetric):
    """The average precision of the positive class of two. With ``is_multilabel``, the mean over the labels: mAP.

    Args:
        average: Over the labels, as for ``Precision``.

    Example:
        >>> metric = AveragePrecision(positive_class=1)
        >>> metric.update(([[0.0, 1.0], [0.0, 2.0]], [1, 0]))
        >>> metric.compute()
        0.5
    """

    def __init__(
        self,
        positive_class: int = 1,
        output_transform: Transform = unchanged,
        average: Average = "macro",
        is_multilabel: bool = False,
        device: Device = "cpu",
        inputs: Inputs = "logits",
    ) -> None:
        if average not in ("macro", True) and not is_multilabel:
            raise ValueError("average needs is_multilabel: one positive class has one value")
        super().__init__(output_transform, average, is_multilabel, device, inputs)
        self.positive_class = positive_class

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> float | list[float]:
        if not self.is_multilabel or not parts:
            return self._sweep(parts).average_precision()
        scores, members = map(np.concatenate, zip(*parts, strict=True))
        if self.average == "micro":
            return float(column_average_precisions(scores.reshape(-1, 1), members.reshape(-1, 1))[0])
        by_label = column_average_precisions(scores, members)
        return math.nan if self.average and np.isnan(by_label).any() else self._averaged(by_label, members.sum(axis=0))


class EqualErrorRate(_SweepMetric):
    """The error rate at the threshold where false alarms and misses are equally common.

    Example:
        >>> metric = EqualErrorRate(positive_class=1)
        >>> metric.update(([[0.0, 1.0], [0.0, 2.0], [0.0, 3.0], [0.0, 4.0]], [0, 1, 0, 1]))
        >>> metric.compute()
        0.5
    """

    def __init__(
        self,
        positive_class: int,
        output_transform: Transform = unchanged,
        device: Device = "cpu",
        inputs: Inputs = "logits",
    ) -> None:
        super().__init__(output_transform, device=device, inputs=inputs)
        self.positive_class = positive_class

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> float:
        return self._sweep(parts).equal_error_rate()
