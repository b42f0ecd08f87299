"""All that a model file says of its model, besides the weights."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..errors import UserError
from .versions import VERSIONS, damaged


@dataclass(frozen=True)
class Calibration:
    """What ``calibrate`` stores with a model, besides its thresholds."""

    temperature: float = 1.0
    """The logits are divided by it."""
    min_confidence: float | None = None
    """Under it, the model abstains."""

    @classmethod
    def stored_in(cls, content: Mapping[str, Any], origin: str) -> Calibration:
        match content.get("calibration") or asdict(cls()):
            case {"temperature": int() | float() as temperature, "min_confidence": int() | float() | None as limit}:
                if 0 < temperature < math.inf and 0 <= (limit or 0) <= 1:
                    return cls(temperature, limit)
        raise damaged(origin, "calibration")

    def describe(self) -> dict[str, Any]:
        return {"version": VERSIONS["calibration"], **asdict(self)}

    def gives(self, confidence: float | None, is_alarm: bool) -> bool:
        """Whether an answer is given. An alarm always is: a threshold raises it at a low probability on purpose."""
        return is_alarm or self.min_confidence is None or (confidence or 0) >= self.min_confidence


@dataclass(frozen=True)
class Description:
    config: dict[str, Any]
    task: dict[str, Any]
    """Its ``kind`` and ``labels``, and whatever else that kind needs to turn outputs into answers."""
    preprocessing: dict[str, Any]
    scores: dict[str, Any]
    """Of these weights, with the thresholds that were chosen for them."""
    calibration: Calibration

    @classmethod
    def of(cls, content: Mapping[str, Any], origin: str) -> Description:
        """From the migrated content of a ``.pth`` or ``.onnx`` file."""
        task, preprocessing = content["task"], content.get("preprocessing", ())
        if preprocessing is None:
            raise UserError(
                f"{origin} was trained on batches of your own, so it does not know how to prepare an image. Load its "
                "state_dict yourself, or train with Eval.dataset.transforms set to your preprocessing."
            )
        labels = task.get("labels") if isinstance(task, dict) else None
        is_sound = {
            "config": isinstance(content.get("config"), dict),
            "task": isinstance(labels, list) and labels and all(isinstance(label, str) for label in labels),
            "preprocessing": isinstance(preprocessing, dict) and preprocessing.keys() >= {"channels", "transforms"},
            "evaluation": isinstance(content.get("evaluation", ()), dict | None),
        }
        for entry in (entry for entry, verdict in is_sound.items() if not verdict):
            raise damaged(origin, entry)
        calibration = Calibration.stored_in(content, origin)
        return cls(content["config"], task, preprocessing, content["evaluation"] or {}, calibration)
