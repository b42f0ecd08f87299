"""Decide by a threshold: one class against the others, or any other class against a good one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Detector:
    name: str
    """What is detected, such as ``crack`` or ``not good``."""
    is_positive: np.ndarray
    """For each class."""

    @classmethod
    def of(cls, labels: Sequence[str], positive: str | None, negative: str | None) -> Detector | None:
        if positive is not None:
            return cls(positive, np.array([label == positive for label in labels]))
        if negative is None:
            return None
        others = [label for label in labels if label != negative]
        return cls(others[0] if len(others) == 1 else f"not {negative}", np.array([x != negative for x in labels]))

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """Of all the positive classes together."""
        wide = logits.astype(np.float64)
        with np.errstate(invalid="ignore"):
            sides = [np.logaddexp.reduce(wide[:, side], axis=1) for side in (self.is_positive, ~self.is_positive)]
            return sides[0] - sides[1]

    def likeliest(self, logits: np.ndarray, is_positive: bool) -> np.ndarray:
        """Each sample's best class on that side."""
        classes = np.flatnonzero(self.is_positive == is_positive)
        return classes[logits[:, classes].argmax(axis=1)]


def decide(logits: np.ndarray, detector: Detector | None, threshold: float | None) -> np.ndarray:
    """The predicted classes. Evaluation and prediction both call this, so they cannot disagree."""
    if detector is None or threshold is None or math.isnan(threshold):
        return logits.argmax(axis=1)
    is_flagged = detector.log_odds(logits) >= threshold
    return np.where(is_flagged, detector.likeliest(logits, True), detector.likeliest(logits, False))
