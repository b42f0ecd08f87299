"""All classification scores, from one copy of the logits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...handlers.metrics.auroc import class_aurocs, macro_auroc
from ...handlers.metrics.class_scores import Decisions, in_top_k
from ...handlers.metrics.detection_scores import ThresholdSweep
from ...handlers.metrics.exact_metric import ExactMetric, logits_and_targets, undefined
from ...handlers.metrics.row_store import RowStore
from ...inference.detector import Detector, decide
from ..targets import RateTarget

SCORES = ("loss", "acc", "top5", "balanced_acc", "precision", "recall", "f1", "auroc")
DETECTION_SCORES = ("top1", "average_precision", "eer", "tpr", "fpr")
_MOST_CLASSES_IN_MATRIX, _CONFUSIONS_KEPT = 200, 1000


@dataclass(frozen=True)
class ScoreOptions(RateTarget):
    positive_class: str | None = None
    negative_class: str | None = None
    per_class: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.positive_class is not None and self.negative_class is not None:
            raise ValueError("give either positive_class or negative_class")
        if self.rates and not self.has_detector:
            raise ValueError(f"{next(iter(self.rates))} needs a positive_class, or a negative_class")

    @property
    def has_detector(self) -> bool:
        return self.positive_class is not None or self.negative_class is not None


class ClassificationScores(ExactMetric):
    """``threshold`` is in log-odds. With ``chooses_threshold`` it is found on these samples instead."""

    def __init__(self, classes: Sequence[str], options: ScoreOptions, threshold: float | None, chooses_threshold: bool):
        super().__init__()
        self._classes, self._options = classes, options
        self._threshold, self._chooses_threshold = threshold, chooses_threshold

    def reset(self) -> None:
        super().reset()
        self._store = RowStore()

    def summarise(self, predictions: Any, targets: Any, labels: Any = None) -> tuple[np.ndarray, np.ndarray]:
        logits, classes = logits_and_targets(predictions, targets)
        return self._store.keep(logits), classes

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
        if not parts:
            return dict.fromkeys(SCORES, undefined("Every score", "there are no samples")) | {"num_samples": 0}
        batches, targets = [logits for logits, _ in parts], np.concatenate([classes for _, classes in parts])
        detector = Detector.of(self._classes, self._options.positive_class, self._options.negative_class)
        detection = {} if detector is None else self._detection(np.concatenate(batches), targets, detector)
        predicted = np.concatenate([decide(batch, detector, detection.get("threshold_log_odds")) for batch in batches])
        decisions, areas = Decisions(predicted, targets, batches[0].shape[1]), class_aurocs(batches, targets)
        # As Python numbers: a small array that outlived each large temporary one would fragment the heap.
        losses = [loss for part in parts for loss in _cross_entropies(*part)]
        scores: dict[str, Any] = {
            "loss": math.fsum(losses) / len(targets),
            "acc": decisions.accuracy(),
            "top5": sum(int(in_top_k(*part, k=5).sum()) for part in parts) / len(targets),
            "balanced_acc": decisions.balanced_accuracy(),
            **{name: decisions.macro(name) for name in ("precision", "recall", "f1")},
            "auroc": macro_auroc(areas),
            **detection,
            "num_samples": len(targets),
        }
        if self._options.per_class:
            columns = {name: decisions.per_class(name) for name in ("precision", "recall", "f1")}
            columns |= {"auroc": areas, "support": decisions.support()}
            scores["per_class"] = {
                name: {score: values[index] for score, values in columns.items()}
                for index, name in enumerate(self._classes)
            }
            if len(self._classes) <= _MOST_CLASSES_IN_MATRIX:
                scores["confusion"] = decisions.confusion()
            else:
                scores["confusions"] = decisions.commonest_confusions(_CONFUSIONS_KEPT)
        return scores

    def _detection(self, logits: np.ndarray, targets: np.ndarray, detector: Detector) -> dict[str, float]:
        is_positive = detector.is_positive[targets]
        sweep = ThresholdSweep(detector.log_odds(logits), is_positive)
        threshold = self._options.threshold_of(sweep) if self._chooses_threshold else self._threshold
        threshold = math.nan if threshold is None else threshold
        is_flagged = detector.is_positive[decide(logits, detector, threshold)]
        return {
            "tpr": float(is_flagged[is_positive].mean()) if is_positive.any() else math.nan,
            "fpr": float(is_flagged[~is_positive].mean()) if not is_positive.all() else math.nan,
            "top1": float(np.mean(logits.argmax(axis=1) == targets)),
            "average_precision": sweep.average_precision(),
            "eer": sweep.equal_error_rate(),
            "threshold": (1 + math.tanh(threshold / 2)) / 2,
            "threshold_log_odds": threshold,
        }


def _cross_entropies(logits: np.ndarray, targets: np.ndarray) -> list[float]:
    wide = torch.from_numpy(logits).double()
    return torch.nn.functional.cross_entropy(wide, torch.from_numpy(targets), reduction="none").tolist()
