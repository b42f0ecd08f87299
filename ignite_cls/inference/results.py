"""What a model says of an image."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple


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
        is_alarm: Whether a threshold has detected what it was set for. Such an answer is never withheld.
        novelty: How unlike the training pictures it is. An ordinary one has about 1. None if the model cannot say.
        unfamiliar: Whether that is more than all but 1 in 20 or so of ordinary pictures have.
        features: What a classifier's last layer took, as a NumPy vector, if they were asked for.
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
    is_alarm: bool = False
    novelty: float | None = None
    unfamiliar: bool | None = None
    features: Any = field(default=None, repr=False, compare=False)

    @property
    def text(self) -> str:
        """The prediction as a label file would hold it."""
        return str(self.prediction or "")

    @property
    def min_confidence(self) -> float | None:
        """The weakest character's probability. It tells errors from right readings better than the mean does."""
        return min((confidence for _, confidence in self.characters), default=None)
