"""Metrics of which class was predicted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .class_metric import ClassMetric, Inputs, scores_and_flags
from .exact_metric import Device, Transform, to_numpy, unchanged, undefined


@dataclass(frozen=True)
class Counts:
    """For each class or label: the samples that were rightly given it, that were given it, and that have it."""

    hits: np.ndarray
    claimed: np.ndarray
    support: np.ndarray

    @classmethod
    def of_labels(cls, predicted: np.ndarray, actual: np.ndarray) -> Counts:
        """From two boolean arrays, [N, labels]."""
        return cls((predicted & actual).sum(axis=0), predicted.sum(axis=0), actual.sum(axis=0))

    def per_class(self, score: str) -> np.ndarray:
        """``precision``, ``recall`` or ``f1``; 0 where the denominator is."""
        total = {"precision": self.claimed, "recall": self.support, "f1": (self.claimed + self.support) / 2}[score]
        return np.divide(self.hits, total, out=np.zeros(len(total)), where=total > 0)

    def micro(self, score: str) -> float:
        pooled = Counts(*(each.sum(keepdims=True) for each in (self.hits, self.claimed, self.support)))
        return float(pooled.per_class(score)[0])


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

    def counts(self) -> Counts:
        hits = self._count(self.actual[self.predicted == self.actual])
        return Counts(hits, self._count(self.predicted), self.support())

    def per_class(self, score: str) -> np.ndarray:
        return self.counts().per_class(score)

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


class _DecisionMetric(ClassMetric):
    def summarise(self, predictions: Any, targets: Any) -> Decisions | Counts:
        if self.is_multilabel:
            scores, actual = scores_and_flags(self._values(predictions), targets)
            return Counts.of_labels(scores > (0 if self.inputs == "logits" else 0.5), actual)
        values = to_numpy(predictions)
        if self.inputs == "decisions" and values.shape[1:] in ((), (1,)):
            return _given_decisions(values.reshape(-1), to_numpy(targets).reshape(-1))
        logits, actual = self._logits_and_classes(values, targets)
        return Decisions(logits.argmax(axis=1), actual, logits.shape[1])

    def combine(self, parts: list[Any]) -> Any:
        if not any(self.is_multilabel or len(part.actual) for part in parts):
            return undefined(type(self).__name__, "there are no samples")
        if self.is_multilabel:
            return self._score(Counts(*np.sum([(part.hits, part.claimed, part.support) for part in parts], axis=0)))
        predicted, actual = np.concatenate([p.predicted for p in parts]), np.concatenate([p.actual for p in parts])
        return self._score(Decisions(predicted, actual, max(part.class_count for part in parts)))

    def _score(self, decisions: Any) -> Any:
        raise NotImplementedError


def _given_decisions(predicted: np.ndarray, actual: np.ndarray) -> Decisions:
    both = np.concatenate([predicted, actual])
    if len(predicted) != len(actual) or (both < 0).any() or (both % 1).any():
        raise ValueError("expected a class index as each decision, and one as each target")
    return Decisions(predicted.astype(np.int64), actual.astype(np.int64), max(2, int(both.max(initial=0)) + 1))


class _SingleLabelMetric(_DecisionMetric):
    def __init__(
        self, output_transform: Transform = unchanged, device: Device = "cpu", inputs: Inputs = "logits"
    ) -> None:
        super().__init__(output_transform, device=device, inputs=inputs)


class _ClassAverage(_DecisionMetric):
    _name: str

    def _score(self, decisions: Decisions | Counts) -> float | list[float]:
        counts = decisions if isinstance(decisions, Counts) else decisions.counts()
        if self.average == "micro":
            return counts.micro(self._name)
        if self.average in ("macro", True) and isinstance(decisions, Decisions):
            return decisions.macro(self._name)
        return self._averaged(counts.per_class(self._name), counts.support)


class Precision(_ClassAverage):
    """Macro precision of ``(logits, class indices)``, or of labels.

    The average is over the classes that are present or predicted. Ignite's own counts every output column, so an
    absent class drags it down. With ``is_multilabel`` every label counts, as in scikit-learn.

    Args:
        average: ``"macro"``, ``"micro"`` or ``"weighted"``. False gives a tensor by class, and None a list.
        is_multilabel: Predictions and targets are [N, labels], and a label is given above a probability of one half.
        inputs: Whether the predictions are ``"logits"``, ``"probabilities"`` or ``"decisions"``.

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


class BalancedAccuracy(_SingleLabelMetric):
    """The mean recall of the classes that are present.

    Example:
        >>> metric = BalancedAccuracy()
        >>> metric.update((np.eye(2)[[0, 0, 0, 0]], [0, 0, 0, 1]))
        >>> metric.compute()
        0.5
    """

    def _score(self, decisions: Decisions) -> float:
        return decisions.balanced_accuracy()


class ConfusionMatrix(_SingleLabelMetric):
    """Counts, with a row for each true class and a column for each predicted one.

    Example:
        >>> metric = ConfusionMatrix()
        >>> metric.update((np.eye(2)[[0, 0, 1]], [0, 1, 1]))
        >>> metric.compute().tolist()
        [[1, 0], [1, 1]]
    """

    def _score(self, decisions: Decisions) -> np.ndarray:
        return decisions.confusion()


class TopKAccuracy(ClassMetric):
    """The share of samples whose class is among the ``k`` highest logits; 1 when there are at most k classes.

    Example:
        >>> metric = TopKAccuracy(k=2)
        >>> metric.update(([[3.0, 2.0, 1.0], [3.0, 2.0, 1.0]], [1, 2]))
        >>> metric.compute()
        0.5
    """

    takes_decisions = False

    def __init__(
        self, k: int = 5, output_transform: Transform = unchanged, device: Device = "cpu", inputs: Inputs = "logits"
    ) -> None:
        super().__init__(output_transform, device=device, inputs=inputs)
        self.k = k

    def summarise(self, predictions: Any, targets: Any) -> tuple[int, int]:
        hits = in_top_k(*self._logits_and_classes(predictions, targets), self.k)
        return int(hits.sum()), len(hits)

    def combine(self, parts: list[tuple[int, int]]) -> float:
        count = sum(size for _, size in parts)
        return math.fsum(hits for hits, _ in parts) / count if count else undefined("top-k", "there are no samples")
