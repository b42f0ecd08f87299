"""What ``calibrate`` stores with a model, besides its thresholds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..errors import UserError
from .results import Prediction

CALIBRATION_VERSION = 1


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    """The logits are divided by it."""
    min_confidence: float | None = None
    """Under it, the model abstains."""

    @classmethod
    def stored_in(cls, content: Mapping[str, Any], origin: str) -> Calibration:
        """Of a model file, which may have none."""
        entry = content.get("calibration") or asdict(cls())
        try:
            if entry.get("version", CALIBRATION_VERSION) > CALIBRATION_VERSION:
                raise UserError(f"{origin} was calibrated by a newer release. Upgrade ignite_cls.")
            if 0 < entry["temperature"] < math.inf and 0 <= (entry["min_confidence"] or 0) <= 1:
                return cls(entry["temperature"], entry["min_confidence"])
        except (AttributeError, KeyError, TypeError):
            pass
        raise UserError(f"{origin} is damaged: its entry 'calibration' is not as ignite_cls writes it. Copy it again.")

    def describe(self) -> dict[str, Any]:
        return {"version": CALIBRATION_VERSION, **asdict(self)}

    def answers(self, confidence: float | None) -> bool:
        return self.min_confidence is None or (confidence or 0) >= self.min_confidence

    def decided(self, prediction: Prediction) -> Prediction:
        if self.answers(prediction.confidence):
            return prediction
        return replace(prediction, prediction=None, withheld=prediction.prediction)

    def coverage(self, outcomes: Sequence[tuple[float | None, bool]]) -> dict[str, float]:
        """The scores of abstaining, given each sample's confidence and whether its answer is right."""
        if self.min_confidence is None or not outcomes:
            return {}
        answered = [is_right for confidence, is_right in outcomes if self.answers(confidence)]
        accuracy = sum(answered) / len(answered) if answered else math.nan
        return {"answered": len(answered) / len(outcomes), "answered_acc": accuracy}
