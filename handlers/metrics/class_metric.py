"""What the metrics of classes and of labels share: the forms of their input, and their averages."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from .exact_metric import Device, ExactMetric, Transform, logits_and_targets, to_numpy, unchanged

logger = logging.getLogger(__name__)

Inputs = Literal["logits", "probabilities", "decisions"]
Average = Literal["macro", "micro", "weighted"] | bool | None

_FEWEST_SUSPECT_ROWS = 4


class ClassMetric(ExactMetric):
    """Takes ``(predictions, class indices)``, or with ``is_multilabel`` two arrays of shape [N, labels].

    Args:
        average: ``"macro"`` or True, ``"micro"``, or ``"weighted"`` by each class's samples. False gives a tensor by
            class, and None a list.
        inputs: What the predictions are. A single column, or shape [N], belongs to class 1 of two. Decisions are class
            indices, or 0 and 1 for each label.
    """

    takes_decisions: ClassVar[bool] = True

    def __init__(
        self,
        output_transform: Transform = unchanged,
        average: Average = "macro",
        is_multilabel: bool = False,
        device: Device = "cpu",
        inputs: Inputs = "logits",
    ) -> None:
        if average not in ("macro", "micro", "weighted", True, False, None):
            raise ValueError(f"average must be 'macro', 'micro', 'weighted', False or None, not {average!r}")
        forms = ("logits", "probabilities", *["decisions"] * self.takes_decisions)
        if inputs not in forms:
            raise ValueError(f"the inputs of {type(self).__name__} must be one of {forms}, not {inputs!r}")
        self.average, self.is_multilabel, self.inputs = average, is_multilabel, inputs
        self._has_warned = False
        super().__init__(output_transform, device)

    def reset(self) -> None:
        super().reset()
        self._rows, self._may_be_probabilities = 0, self.inputs == "logits" and not self._has_warned

    def update(self, output: Sequence[Any]) -> None:
        if self._may_be_probabilities:
            values = to_numpy(output[0])
            self._rows += len(values)
            self._may_be_probabilities = _look_like_probabilities(values, self.is_multilabel)
        super().update(output)

    def compute(self) -> Any:
        if self._may_be_probabilities and self._rows >= _FEWEST_SUSPECT_ROWS:
            self._has_warned, self._may_be_probabilities = True, False
            logger.warning(
                "%s takes logits, but all that it was given looks like probabilities or decisions. "
                "If so, pass inputs='probabilities' or inputs='decisions'.",
                type(self).__name__,
            )
        value = super().compute()
        if self.average is False and isinstance(value, list):
            return torch.tensor(value, dtype=torch.float64).to(self.result_device, _widest_float(self.result_device))
        return value

    def _values(self, predictions: Any) -> np.ndarray:
        values = to_numpy(predictions)
        if self.inputs == "probabilities" and ((values < 0) | (values > 1)).any():
            raise ValueError("probabilities must lie between 0 and 1. For logits, leave out inputs=")
        return values

    def _logits_and_classes(self, predictions: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        """[N, classes] and [N]."""
        values = self._values(predictions)
        if self.inputs == "probabilities":
            is_one_column = values.ndim == 1 or values.shape[1] == 1
            values = _log(values) - _log(1 - values.astype(np.float64)) if is_one_column else _log(values)
        return logits_and_targets(values, targets)

    def _columns_and_members(self, predictions: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        """Both [N, classes]: what ranks the samples for each class or label, and which of them have it."""
        if self.is_multilabel:
            return scores_and_flags(self._values(predictions), targets)
        logits, classes = self._logits_and_classes(predictions, targets)
        members = classes[:, None] == np.arange(logits.shape[1])
        if self.inputs == "probabilities" and logits.shape[1] > 2:
            return logits, members
        return class_log_odds(logits), members

    def _averaged(self, by_class: np.ndarray, support: np.ndarray) -> float | list[float]:
        """Any average but the micro one. Undefined values are left out."""
        if not self.average:
            return by_class.tolist()
        is_defined = ~np.isnan(by_class)
        weights = support[is_defined] if self.average == "weighted" else np.ones(is_defined.sum())
        return math.fsum(by_class[is_defined] * weights) / float(weights.sum()) if weights.any() else 0.0


def scores_and_flags(scores: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
    """Copies of both, [N, labels]."""
    values, flags = to_numpy(scores), to_numpy(targets)
    if values.ndim != 2 or values.shape != flags.shape or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"expected scores and targets of 0 and 1 in one shape, [N, labels], not {values.shape} and {flags.shape}"
        )
    return values.copy(), flags == 1


def class_log_odds(logits: np.ndarray) -> np.ndarray:
    """Of each class against the rest. Unlike probabilities, they do not saturate."""
    wide = torch.from_numpy(logits).double()
    if wide.shape[1] == 2:
        return (wide - wide.flip(1)).numpy()
    ordered = wide.sort(dim=1).values  # so that rows which should tie sum alike
    log_probabilities = wide - ordered.logsumexp(dim=1, keepdim=True)
    odds = log_probabilities - torch.log1p(-log_probabilities.exp())
    return torch.where(wide == ordered[:, -1:], wide - ordered[:, :-1].logsumexp(dim=1, keepdim=True), odds).numpy()


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.astype(np.float64).clip(min=np.finfo(np.float64).tiny))


def _widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def _look_like_probabilities(values: np.ndarray, is_multilabel: bool) -> bool:
    if values.dtype.kind != "f":
        return values.ndim == 1 or bool(np.isin(values, (0, 1)).all())
    if not ((values >= 0) & (values <= 1)).all():
        return False
    return is_multilabel or values.ndim == 1 or values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=0.02)
