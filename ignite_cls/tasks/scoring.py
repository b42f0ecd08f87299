"""Compare a task's outputs with the truth, sample by sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import UserError
from .headlines import Headlines
from .results import SampleResult
from .targets import RateTarget


class Scoring:
    """What ``calibrate``, ``eval --csv`` and the estimate need beyond the metric. This one suits any task."""

    def truth(self, label: str) -> str:
        """The string that a right prediction equals."""
        return label

    def headlines(self) -> Headlines | None:
        """The scores that get intervals, deciding as the model does now. Without any, a run has no estimate."""
        return None

    def apply_temperature(self, outputs: Any, temperature: float) -> Any:
        """To what the model, or the task's ``infer``, gave."""
        return outputs / temperature

    def losses(self, outputs: Any, targets: Any) -> np.ndarray | None:
        """What a temperature minimises. With None, that is the log loss of each answer's confidence."""
        return None

    def details(self, outputs: Any, targets: Any) -> list[dict[str, Any]] | None:
        """Each sample's loss and probabilities, by the headings of a table."""
        return None

    def score_results(self, samples: Sequence[SampleResult]) -> tuple[dict[str, Any], np.ndarray]:
        """From the answers alone: the scores, and the rows for its ``headlines``."""
        raise NotImplementedError

    def check_thresholds(self, trained_with: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
        """Raise if the config asks for other decisions than those stored with weights of this config and scores."""

    def reset_thresholds(self, positive: str | None, negative: str | None, target: RateTarget) -> dict[str, Any]:
        """Get ready to choose new ones, or raise if there can be none. Gives the keys of ``Metric`` that change."""
        raise UserError("This kind of model has no thresholds. To let it abstain, pass --target-accuracy.")

    def detections(self, outputs: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        """Both [N, thresholds]: the log-odds, and whether the sample has what the threshold detects."""
        raise NotImplementedError
