"""What a model said of a sample, beside the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..html.page import Chart, Table
from ..inference.results import Prediction


@dataclass(frozen=True)
class SampleResult:
    sample: int
    name: str
    truth: str
    prediction: str
    confidence: float | None
    rotation: int | None = None
    is_alarm: bool = False
    logits: np.ndarray | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, sample: int, name: str, truth: str, answer: Prediction, **more: Any) -> SampleResult:
        return cls(sample, name, truth, answer.text, answer.confidence, answer.rotation, answer.is_alarm, **more)

    @property
    def is_correct(self) -> bool:
        return self.truth == self.prediction


class Analysis:
    """What a report shows of one evaluation's samples, beyond what every task gets."""

    note = ""
    """What a reader must know to understand the scores."""

    def __init__(self, samples: Sequence[SampleResult]) -> None:
        self.is_right = [sample.is_correct for sample in samples]

    def parts(self) -> list[Chart | Table]:
        return []
