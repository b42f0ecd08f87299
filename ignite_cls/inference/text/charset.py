"""Between text and a recogniser's class indices."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...config.schema import MOST_CHARACTERS
from ...images.decoding import is_tensor
from ...support.limits import require_range
from ..results import Prediction
from .spelling import Speller, composed


@dataclass
class Charset(ABC):
    """Index 0 is CTC's blank or the end token, and the labels follow.

    Args:
        lower_case: Lower-case a label before encoding it.
        reverse_labels: Encode CTC labels in the order in which they stand on the page.
        reverse_readings: Put CTC readings back in reading order.
        exact_reversal: Reverse readings as labels are reversed. OpenOCR's two rules differ on Arabic-Indic digits.
        bidi: Reverse by Unicode's bidirectional algorithm, and by neither of those rules.
        normal_form: Of labels, readings and comparisons. None takes text as it comes.
    """

    labels: list[str]
    max_length: int
    lower_case: bool = False
    reverse_labels: bool = False
    reverse_readings: bool = False
    exact_reversal: bool = False
    bidi: bool = False
    normal_form: Literal["NFC"] | None = None

    def __post_init__(self) -> None:
        require_range(1, MOST_CHARACTERS, max_length=self.max_length)
        self.index_of = {label: index for index, label in enumerate(self.labels, 1) if len(label) == 1}
        self.characters = frozenset(self.index_of)
        self._speller = Speller(self.characters)

    def normalised(self, text: str) -> str:
        return composed(text) if self.normal_form else text

    def spelt(self, text: str) -> str:
        """As the dictionary would write it."""
        text = text.lower() if self.lower_case else text
        return self._speller(composed(text)) if self.normal_form and not text.isascii() else text

    def known_part(self, text: str) -> str:
        """The text without the characters that the dictionary lacks."""
        text = self.spelt(text)
        return text if self.characters.issuperset(text) else "".join(filter(self.characters.__contains__, text))

    def encode(self, text: str) -> list[int]:
        """Empty if the text cannot be encoded."""
        return self._indices(self.known_part(text))

    def _indices(self, known: str) -> list[int]:
        return [self.index_of[character] for character in known] if len(known) <= self.max_length else []

    def text_of(self, indices: Sequence[int]) -> str:
        return self.normalised("".join(self.labels[index - 1] for index in indices))

    def reference(self, text: str) -> str:
        """What a perfect model would read: the encoded label decoded again, or the raw one if it has no encoding."""
        return self.text_of(self.encode(text)) or self.normalised(text)

    @abstractmethod
    def decode(self, probabilities: Any) -> list[Prediction]:
        """Greedily, from [batch, positions, classes]."""

    def _characters(self, indices: np.ndarray, confidences: np.ndarray) -> list[tuple[str, float]]:
        return [(self.labels[index - 1], p) for index, p in zip(indices.tolist(), confidences.tolist(), strict=True)]


def best_classes(probabilities: Any) -> tuple[np.ndarray, np.ndarray]:
    """At each position, with their probabilities. A tensor is reduced on its own device."""
    if is_tensor(probabilities):
        confidences, indices = probabilities.detach().float().max(dim=-1)
        return indices.cpu().numpy(), confidences.cpu().numpy()
    indices = probabilities.argmax(axis=-1)
    return indices, np.take_along_axis(probabilities, indices[..., None], axis=-1)[..., 0]
