"""How sure a model was of each sample, and whether it was right."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..formats.description import Calibration
from ..tasks.base import Task
from .loop import Evaluated


class Answer(NamedTuple):
    confidence: float
    is_right: bool
    is_alarm: bool = False


def answers_of(task: Task, batch: Evaluated) -> list[Answer]:
    pairs = zip(task.predictions(batch.outputs), map(task.scoring.truth, batch.labels), strict=True)
    return [Answer(each.confidence or 0.0, each.text == truth, each.is_alarm) for each, truth in pairs]


def coverage(calibration: Calibration, answers: Sequence[Answer]) -> dict[str, float]:
    """The scores of abstaining."""
    if calibration.min_confidence is None or not answers:
        return {}
    given = [each.is_right for each in answers if calibration.gives(each.confidence, each.is_alarm)]
    return {"answered": len(given) / len(answers), "answered_acc": sum(given) / len(given) if given else math.nan}
