"""What counts as a better score."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

from .errors import DataError

Mode = Literal["max", "min"]

_LOWER_IS_BETTER = ("loss", "cer", "eer")


def direction(metric: str, mode: Mode | None) -> int:
    """1 if higher is better, -1 if lower is. Without a mode, losses and error rates are minimised."""
    if mode not in (None, "max", "min"):
        raise ValueError(f"mode must be 'max' or 'min', not {mode!r}")
    is_minimised = mode == "min" if mode else metric.rsplit("_", 1)[-1] in _LOWER_IS_BETTER
    return -1 if is_minimised else 1


def score_of(scores: Mapping[str, Any], metric: str) -> float | None:
    """The named score, or None where it is undefined, so that it never compares as better."""
    if metric not in scores:
        raise DataError(f"The evaluation has no metric '{metric}'. Choose from: {', '.join(scores)}.")
    return None if scores[metric] is None or math.isnan(scores[metric]) else float(scores[metric])
