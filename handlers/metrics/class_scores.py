"""Metrics of which class was predicted."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .exact_metric import ExactMetric, logits_and_targets, undefined


@dataclass(frozen=True)
class Decisions:
    """Predicted and true classes, and the scores that follow from them, as scikit-learn defines them."""

    predicted: np.ndarray
    actual: np.ndarray
    class_count: int

    def _count(self, classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=self.class_count)

    def support(self) -> np.ndarray:
        return self._count(self.actual)

    def per_class(self, score: str) -> np.ndarray:
        """``precision``, ``recall`` or ``f1``; 0 where the denominator is."""
        hits, claimed = self._count(self.actual[self.predicted == self.actual]), self._count(self.predicted)
        total = {"precision": claimed, "recall": self.support(), "f1": (claimed + self.support()) / 2}[score]
        return np.divide(hits, total, out=np.zeros(self.class_count), where=total > 0)

    def macro(self, score: str) -> float:
        """The mean over the classes that are present or predicted."""
        return float(self.per_class(score)[self.support() + self._count(self.predicted) > 0].mean())

    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.actual))

    def balanced_accuracy(self) -> float:
        return float(self.per_class("recall")[self.support() > 0].mean())

    def confusion(self) -> np.ndarray:
        """Rows are true classes, columns predicted ones."""
        cells = np.bincount(self.actual * self.class_count + self.predicted, minlength=self.class_count**2)
        return cells.reshape(self.class_count, self.class_count)

    def commonest_confusions(self, most: int) -> np.ndarray:
        """Rows of true class, predicted class and count. Unlike the matrix, it does not grow with the classes."""
        mistakes = np.column_stack([self.actual, self.predicted])[self.actual != self.predicted]
        pairs, counts = np.unique(mistakes, axis=0, return_counts=True)
        return np.column_stack([pairs, counts])[np.argsort(-counts, kind="stable")[:most]]


def in_top_k(logits: np.ndarray, targets: np.ndarray, k: int) -> np.ndarray:
    """Among equal logits the higher class index ranks first, as in scikit-learn. A NaN is never right."""
    own = logits[np.arange(len(targets)), targets][:, None]
    is_later = np.arange(logits.shape[1]) > targets[:, None]
    return (((logits > own) | ((logits == own) & is_later)).sum(axis=1) < k) & ~np.isnan(own[:, 0])


class _DecisionMetric(ExactMetric):
    def summarise(self, predictions: Any, targets: Any) -> Decisions:
        logits, actual = logits_and_targets(predictions, targets)
        return Decisions(logits.argmax(axis=1), actual, logits.shape[1])

    def combine(self, parts: list[Decisions]) -> Any:
        if not any(len(part.actual) for part in parts):
            return undefined(type(self).__name__, "there are no samples")
        predicted, actual = np.concatenate([p.predicted for p in parts]), np.concatenate([p.actual for p in parts])
        return self._score(Decisions(predicted, actual, parts[0].class_count))

    def _score(self, decisions: Decisions) -> Any:
        raise NotImplementedError


class _ClassAverage(_DecisionMetric):
    _name: str

    def __init__(
        self, output_transform: Callable[[Any], Any] = lambda output: output, average: Literal["macro"] | None = "macro"
    ) -> None:
        super().__init__(output_transform)
        if average not in ("macro", None):
            raise ValueError(f"average must be 'macro' or None, not {average!r}")
        self.average = average

    def _score(self, decisions: Decisions) -> float | list[float]:
        return decisions.macro(self._name) if self.average else decisions.per_class(self._name).tolist()


class Precision(_ClassAverage):
    """Macro precision of ``(logits, class indices)``, or with ``average=None`` a list by class.

    The average is over the classes that are present or predicted. Ignite's own counts every output column, so an
    absent class drags it down.

    Example:
        >>> import torch
        >>> from ignite.engine import Engine
        >>> evaluator = Engine(lambda engine, batch: batch)
        >>> Precision().attach(evaluator, "precision")
        >>> evaluator.run([(torch.eye(3)[[0, 0, 1]], torch.tensor([0, 1, 1]))]).metrics["precision"]
        0.75
    """

    _name = "precision"


class Recall(_ClassAverage):
    """Recall, averaged as ``Precision`` is.

    Example:
        >>> metric = Recall(average=None)
        >>> metric.update((np.eye(2)[[0, 0, 1]], [0, 1, 1]))
        >>> metric.compute()
        [1.0, 0.5]
    """

    _name = "recall"


class F1(_ClassAverage):
    """F1, averaged as ``Precision`` is.

    Example:
        >>> metric = F1()
        >>> metric.update((np.eye(2)[[0, 0, 1, 1]], [0, 1, 0, 1]))
        >>> metric.compute()
        0.5
    """

    _name = "f1"


class BalancedAccuracy(_DecisionMetric):
    """The mean recall of the classes that are present.

    Example:
        >>> metric = BalancedAccuracy()
        >>> metric.update((np.eye(2)[[0, 0, 0, 0]], [0, 0, 0, 1]))
        >>> metric.compute()
        0.5
    """

    def _score(self, decisions: Decisions) -> float:
        return decisions.balanced_accuracy()


class ConfusionMatrix(_DecisionMetric):
    """Counts, with a row for each true class and a column for each predicted one.

    Example:
        >>> metric = ConfusionMatrix()
        >>> metric.update((np.eye(2)[[0, 0, 1]], [0, 1, 1]))
        >>> metric.compute().tolist()
        [[1, 0], [1, 1]]
    """

    def _score(self, decisions: Decisions) -> np.ndarray:
        return decisions.confusion()


class TopKAccuracy(ExactMetric):
    """The share of samples whose class is among the ``k`` highest logits; 1 when there are at most k classes.

    Example:
        >>> metric = TopKAccuracy(k=2)
        >>> metric.update(([[3.0, 2.0, 1.0], [3.0, 2.0, 1.0]], [1, 2]))
        >>> metric.compute()
        0.5
    """

    def __init__(self, k: int = 5, output_transform: Callable[[Any], Any] = lambda output: output) -> None:
        super().__init__(output_transform)
        self.k = k

    def summarise(self, predictions: Any, targets: Any) -> tuple[int, int]:
        hits = in_top_k(*logits_and_targets(predictions, targets), self.k)
        return int(hits.sum()), len(hits)

    def combine(self, parts: list[tuple[int, int]]) -> float:
        count = sum(size for _, size in parts)
        return math.fsum(hits for hits, _ in parts) / count if count else undefined("top-k", "there are no samples")
