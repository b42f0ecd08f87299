"""Compare a classifier's logits with the truth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from ...config.section import Section
from ...errors import UserError, listed
from ...handlers.metrics.exact_metric import logits_and_targets
from ...inference.detector import Detector
from ...inference.postprocessing import ClassPostprocessor, Postprocessor, log_softmax
from ..scoring import Scoring
from ..targets import CLASS_KEYS, RATE_KEYS, RateTarget
from .headlines import ClassHeadlines
from .labels import ClassIndex
from .loss import main_logits
from .scores import ScoreOptions


class LogitScoring(Scoring, ABC):
    postprocessor: Postprocessor

    @abstractmethod
    def losses_and_probabilities(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """[N] and [N, labels]."""

    def apply_temperature(self, outputs: Any, temperature: float) -> Tensor:
        return main_logits(outputs) / temperature

    def losses(self, outputs: Tensor, targets: Tensor) -> np.ndarray:
        return self.losses_and_probabilities(outputs, targets)[0]

    def details(self, outputs: Tensor, targets: Tensor) -> list[dict[str, Any]]:
        headings = ["loss", *(f"p_{label}" for label in self.postprocessor.labels)]
        rows = np.column_stack(self.losses_and_probabilities(outputs, targets)).tolist()
        return [dict(zip(headings, row, strict=True)) for row in rows]


@dataclass
class ClassScoring(LogitScoring):
    postprocessor: ClassPostprocessor
    options: ScoreOptions
    _index: ClassIndex
    _section: Section

    def headlines(self) -> ClassHeadlines:
        own = self.postprocessor
        return ClassHeadlines(len(own.labels), own.detector, own.threshold, self.options)

    def truth(self, label: str) -> str:
        index = self._index.get(label)
        return label if index is None else self.postprocessor.labels[index]

    def check_thresholds(self, trained_with: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
        section, before = self._section, trained_with.get("Metric") or {}
        if scores.get("threshold_log_odds") is None:
            for key, rate in self.options.rates.items():
                if rate != before.get(key):
                    raise section.error(
                        "these weights have no threshold. Give them one with ignite-cls calibrate.", key
                    )
        elif self.options.has_detector:
            for key in (*CLASS_KEYS, *RATE_KEYS):
                if str(section.get(key)) != str(before.get(key)):
                    raise section.error(
                        f"the model's threshold was chosen with {key}: {before.get(key)}. "
                        "Keep that, or choose another with ignite-cls calibrate.",
                        key,
                    )

    def reset_thresholds(self, positive: str | None, negative: str | None, target: RateTarget) -> dict[str, Any]:
        if positive is None and negative is None:
            positive, negative = self.options.positive_class, self.options.negative_class
        if (negative if positive is None else positive) not in self.postprocessor.labels:
            raise UserError(
                "Name the class that is to be detected with --positive-class, or the good one with --negative-class "
                f"to detect any other: {listed(self.postprocessor.labels, 20)}."
            )
        keys = {"positive_class": positive, "negative_class": negative, **vars(target)}
        self.options = replace(self.options, **keys)
        self.postprocessor.detector = Detector.of(self.postprocessor.labels, positive, negative)
        self.postprocessor.load_thresholds({"threshold_log_odds": 0.0})
        return keys

    def detections(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        detector, (logits, classes) = self.postprocessor.detector, logits_and_targets(outputs, targets)
        assert detector is not None
        return detector.log_odds(logits)[:, None], detector.is_positive[classes][:, None]

    def losses_and_probabilities(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        logits, classes = logits_and_targets(outputs, targets)
        log_probabilities = log_softmax(logits.astype(np.float64))
        return -log_probabilities[np.arange(len(classes)), classes], np.exp(log_probabilities)
