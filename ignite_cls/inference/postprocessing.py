"""From a model's outputs to its answers, for classes and for tags."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..formats.labels import label_of_tags
from ..images.decoding import is_tensor
from .detector import Detector, decide
from .results import Prediction, Thresholded


def as_numpy(outputs: Any) -> np.ndarray:
    """From either back end."""
    return outputs.detach().float().cpu().numpy() if is_tensor(outputs) else outputs


def sigmoid(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -log_odds))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


class Postprocessor(ABC):
    """Holds how a model decides. Evaluation and prediction both ask it, so they cannot disagree."""

    extra_fields: ClassVar[tuple[str, ...]] = ()
    """The attributes of its predictions that get columns of their own in a table."""
    outputs_per_column: float = 0
    """About how many numbers the model gives for each column of an image, if its output grows with the width."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = list(labels)
        self.thresholds: dict[str, float] = {}
        """In log-odds, by what each detects."""

    def load_thresholds(self, scores: Mapping[str, Any]) -> None:  # noqa: B027
        """Decide from now on as the evaluation with these scores did."""

    @abstractmethod
    def predictions(self, outputs: Any) -> list[Prediction]:
        """One for each image of a batch."""


class LogitPostprocessor(Postprocessor):
    """For models that give a logit for each label."""

    top_k = 0
    separator: str | None = None
    """Of several labels in one text."""

    @abstractmethod
    def averaged(self, logits: np.ndarray) -> np.ndarray:
        """From [N, views, labels], the logits of the mean probabilities."""

    def _most_probable(self, probabilities: np.ndarray) -> tuple[tuple[str, float], ...]:
        ranked = np.argsort(-probabilities, kind="stable")[: self.top_k] if self.top_k else ()
        return tuple((self.labels[index], float(probabilities[index])) for index in ranked)


class ClassPostprocessor(LogitPostprocessor):
    """The likeliest class or, with a threshold, the likeliest on that side of it."""

    def __init__(self, labels: Sequence[str], positive_class: str | None, negative_class: str | None) -> None:
        super().__init__(labels)
        self.detector = Detector.of(labels, positive_class, negative_class)

    @property
    def threshold(self) -> float | None:
        return next(iter(self.thresholds.values()), None)

    def load_thresholds(self, scores: Mapping[str, Any]) -> None:
        threshold = scores.get("threshold_log_odds")
        self.thresholds = {self.detector.name: threshold} if self.detector and threshold is not None else {}

    def averaged(self, logits: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(log_softmax(logits), axis=1)

    def predictions(self, outputs: Any) -> list[Prediction]:
        logits, answers = as_numpy(outputs).astype(np.float64), []
        if logits.ndim == 1 or logits.shape[1] == 1:  # the log-odds of the second class
            logits = np.column_stack([np.zeros(len(logits)), logits])
        for best, row in zip(decide(logits, self.detector, self.threshold), np.exp(log_softmax(logits)), strict=True):
            answer = Prediction(self.labels[best], float(row[best]), top_k=self._most_probable(row))
            if self.detector and self.thresholds:
                is_positive = self.detector.is_positive
                entry = Thresholded(self.detector.name, float(row[is_positive].sum()), float(sigmoid(self.threshold)))
                answer = replace(answer, thresholded=(entry,), is_alarm=bool(is_positive[best]))
            answers.append(answer)
        return answers


@dataclass(frozen=True)
class LabelList(Prediction):
    separator: str | None = None

    @property
    def text(self) -> str:
        return label_of_tags(self.prediction or (), self.separator)


class TagPostprocessor(LogitPostprocessor):
    """Every label that reaches its own threshold. If those were set for a target, any label ``raises_alarms``."""

    def __init__(self, labels: Sequence[str], separator: str | None, raises_alarms: bool) -> None:
        super().__init__(labels)
        self.separator, self.raises_alarms = separator, raises_alarms
        self.load_thresholds({})

    @property
    def limits(self) -> np.ndarray:
        """The thresholds, in the order of the labels."""
        return np.array([self.thresholds[label] for label in self.labels])

    def load_thresholds(self, scores: Mapping[str, Any]) -> None:
        by_label = scores.get("thresholds_log_odds") or {}
        self.thresholds = {label: by_label.get(label) or 0.0 for label in self.labels}

    def averaged(self, logits: np.ndarray) -> np.ndarray:
        present, absent = (np.logaddexp.reduce(-np.logaddexp(0, -each), axis=1) for each in (logits, -logits))
        return present - absent

    def predictions(self, outputs: Any) -> list[Prediction]:
        logits, limits = as_numpy(outputs).astype(np.float64), sigmoid(self.limits).tolist()
        are_given = logits >= self.limits
        confidences = sigmoid(np.where(are_given, logits, -logits)).prod(axis=1).tolist()
        return [
            LabelList(
                [self.labels[index] for index in np.flatnonzero(given)],
                confidence,
                top_k=self._most_probable(row),
                thresholded=tuple(map(Thresholded, self.labels, row.tolist(), limits)),
                is_alarm=bool(self.raises_alarms and given.any()),
                separator=self.separator,
            )
            for given, confidence, row in zip(are_given, confidences, sigmoid(logits), strict=True)
        ]
