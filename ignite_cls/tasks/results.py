"""What a model says of an image, alone and beside the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..pages.intervals import Interval
from ..pages.page import Chart, Table


class Thresholded(NamedTuple):
    """A label is given where its probability reaches its threshold."""

    label: str
    probability: float
    threshold: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one image.

    Attributes:
        prediction: The class name, the list of labels or the text. None if the image could not be read, or if the
            model abstains.
        confidence: The probability of the class, or of just that list. For text it is the mean of the characters',
            and under a pattern or a lexicon the whole text's.
        path: The image's file, if it came from one.
        top_k: The most probable classes with their probabilities, if they were asked for.
        characters: Each character of the text with its probability.
        error: Why the image could not be read.
        columns: For each of the characters, its first column in the image and the one after its last. They are rows
            where the text is vertical. Empty for a model without CTC frames.
        rotation: With ``rotations``, the degrees by which the image was turned counter-clockwise to be read.
        thresholded: The label, probability and threshold of a detector's positive class, or of each of several labels.
        withheld: The answer of a model that abstains.
    """

    prediction: str | list[str] | None
    confidence: float | None
    path: str | None = None
    top_k: tuple[tuple[str, float], ...] = ()
    characters: tuple[tuple[str, float], ...] = ()
    error: str | None = None
    columns: tuple[tuple[int, int], ...] = ()
    rotation: int | None = None
    thresholded: tuple[Thresholded, ...] = ()
    withheld: str | list[str] | None = None

    @property
    def text(self) -> str:
        """The prediction as a label file would hold it."""
        return str(self.prediction or "")

    @property
    def min_confidence(self) -> float | None:
        """The weakest character's probability. It tells errors from right readings better than the mean does."""
        return min((confidence for _, confidence in self.characters), default=None)


@dataclass(frozen=True)
class SampleResult:
    sample: int
    name: str
    truth: str
    prediction: str
    confidence: float | None
    logits: np.ndarray | None
    rotation: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_correct(self) -> bool:
        return self.truth == self.prediction


class Analysis:
    """What a report shows of one evaluation's samples, beyond what every task gets."""

    note = ""
    """What a reader must know to understand the scores."""

    def __init__(self, samples: Sequence[SampleResult]) -> None:
        self.is_right = [sample.is_correct for sample in samples]

    def intervals(self) -> dict[str, Interval]:
        """By score, for those that are not plain shares."""
        return {}

    def parts(self) -> list[Chart | Table]:
        return []
