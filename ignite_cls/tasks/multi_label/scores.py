"""All multi-label scores, from one copy of the logits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ...handlers.metrics.auroc import column_aurocs, macro_auroc
from ...handlers.metrics.class_metric import scores_and_flags
from ...handlers.metrics.class_scores import Counts
from ...handlers.metrics.detection_scores import ThresholdSweep, column_average_precisions
from ...handlers.metrics.exact_metric import ExactMetric, undefined
from ...handlers.metrics.row_store import RowStore
from ..targets import RateTarget

SCORES = ("loss", "map", "auroc", "f1", "micro_f1", "precision", "recall", "acc")
_FEWEST_POSITIVES = 3


@dataclass(frozen=True)
class ScoreOptions(RateTarget):
    per_class: bool = True


def best_thresholds(logits: np.ndarray, actual: np.ndarray, target: RateTarget) -> np.ndarray:
    """In log-odds, for each label. With too few samples to go by, it is a probability of one half."""
    sweeps = (ThresholdSweep(column.astype(np.float64), own) for column, own in zip(logits.T, actual.T, strict=True))
    return np.array(
        [target.threshold_of(s) if s.is_defined and s.positives >= _FEWEST_POSITIVES else 0.0 for s in sweeps]
    )


def cross_entropies(logits: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Each sample's mean over the labels."""
    return np.logaddexp(0, np.where(actual, -logits, logits).astype(np.float64)).mean(axis=1)


def mean_scores(logits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    counts = Counts.of_labels(predicted, actual)
    return {
        "map": float(column_average_precisions(logits, actual).mean()),
        "f1": float(counts.per_class("f1").mean()),
        "micro_f1": counts.micro("f1"),
        **{name: float(counts.per_class(name).mean()) for name in ("precision", "recall")},
    }


def scores_by_label(logits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    counts = Counts.of_labels(predicted, actual)
    return {
        "average_precision": column_average_precisions(logits, actual),
        **{name: counts.per_class(name) for name in ("precision", "recall", "f1")},
        "auroc": column_aurocs(logits, actual),
        "support": counts.support,
    }


class MultiLabelScores(ExactMetric):
    """``thresholds`` are in log-odds. None has them chosen on these samples."""

    def __init__(self, labels: Sequence[str], options: ScoreOptions, thresholds: np.ndarray | None) -> None:
        super().__init__()
        self._labels, self._options, self._thresholds = labels, options, thresholds

    def reset(self) -> None:
        super().reset()
        self._store = RowStore()

    def summarise(self, predictions: Any, targets: Any, labels: Any = None) -> tuple[np.ndarray, np.ndarray]:
        logits, actual = scores_and_flags(predictions, targets)
        return self._store.keep(logits), actual

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
        if not parts:
            return dict.fromkeys(SCORES, undefined("Every score", "there are no samples")) | {"num_samples": 0}
        logits, actual = map(np.concatenate, zip(*parts, strict=True))
        thresholds = best_thresholds(logits, actual, self._options) if self._thresholds is None else self._thresholds
        predicted = logits >= thresholds
        by_label = scores_by_label(logits, actual, predicted) | {"threshold": expit(thresholds)}
        scores: dict[str, Any] = {
            "loss": math.fsum(cross_entropies(logits, actual)) / len(actual),
            **mean_scores(logits, actual, predicted),
            "auroc": macro_auroc(by_label["auroc"]),
            "acc": float((predicted == actual).all(axis=1).mean()),
            "num_samples": len(actual),
            "thresholds_log_odds": dict(zip(self._labels, thresholds.tolist(), strict=True)),
        }
        if self._options.per_class:
            scores["per_class"] = {
                label: {name: values[index] for name, values in by_label.items()}
                for index, label in enumerate(self._labels)
            }
        return scores
