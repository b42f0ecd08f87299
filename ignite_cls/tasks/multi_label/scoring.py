"""Compare a multi-label model's logits with the truth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from torch import Tensor

from ...config.section import Section
from ...errors import UserError
from ...formats.labels import label_of_tags
from ...handlers.metrics.class_metric import scores_and_flags
from ...inference.postprocessing import TagPostprocessor
from ..classification.scoring import LogitScoring
from ..targets import RateTarget
from .headlines import LabelHeadlines
from .labels import TagIndex
from .scores import ScoreOptions, cross_entropies


@dataclass
class TagScoring(LogitScoring):
    postprocessor: TagPostprocessor
    options: ScoreOptions
    _index: TagIndex
    _section: Section

    def headlines(self) -> LabelHeadlines:
        return LabelHeadlines(self.postprocessor.limits, self.options)

    def truth(self, label: str) -> str:
        return label_of_tags(
            [self.postprocessor.labels[index] for index in self._index.known(label)], self._index.separator
        )

    def check_thresholds(self, trained_with: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
        for key, rate in self.options.rates.items():
            if rate != (trained_with.get("Metric") or {}).get(key):
                raise self._section.error("only training and ignite-cls calibrate choose thresholds.", key)

    def reset_thresholds(self, positive: str | None, negative: str | None, target: RateTarget) -> dict[str, Any]:
        if positive is not None or negative is not None:
            flag = "--negative-class" if positive is None else "--positive-class"
            raise UserError(f"{flag} is for a model that gives one class. Here each label has its own threshold.")
        self.options = replace(self.options, **vars(target))
        self.postprocessor.raises_alarms = bool(target.rates)
        return vars(target)

    def detections(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        logits, actual = scores_and_flags(outputs, targets)
        return logits.astype(np.float64), actual

    def losses_and_probabilities(self, outputs: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
        logits, actual = self.detections(outputs, targets)
        return cross_entropies(logits, actual), expit(logits)
