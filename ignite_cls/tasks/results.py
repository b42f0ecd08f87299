"""What a model says of an image, alone and beside the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..pages.intervals import Interval
from ..pages.page import Chart, Table


@dataclass(frozen=True)
class Prediction:
    """The answer for one image.

    Attributes:
        prediction: The class name or the text; None if the image could not be read.
        confidence: The class's probability, or the mean of the characters'.
        path: The image's file, if it came from one.
        top_k: The most probable classes with their probabilities, if they were asked for.
        characters: Each character of the text with its probability.
        error: Why the image could not be read.
    """

    prediction: str | None
    confidence: float | None
    path: str | None = None
    top_k: tuple[tuple[str, float], ...] = ()
    characters: tuple[tuple[str, float], ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class SampleResult:
    sample: int
    name: str
    truth: str
    prediction: str
    confidence: float | None
    logits: np.ndarray | None

    @property
    def is_correct(self) -> bool:
        return self.truth == self.prediction


class Analysis:
    """What a report shows of one evaluation's samples, beyond what every task gets."""

    def __init__(self, samples: Sequence[SampleResult]) -> None:
        self.is_right = [sample.is_correct for sample in samples]

    def intervals(self) -> dict[str, Interval]:
        """By score, for those that are not plain shares."""
        return {}

    def parts(self) -> list[Chart | Table]:
        return []
