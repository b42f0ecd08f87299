"""Read CTC's frames: a distribution for each, from which repeats and blanks are dropped."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..results import Prediction
from .charset import Charset, best_classes
from .direction import mirrored, page_order, reading_order

_LEFT_TO_RIGHT_RUN = re.compile(r"[a-zA-Z0-9 :*./%+-]+|.", re.DOTALL)
_RUN_WITH_ARABIC_DIGITS = re.compile(r"[a-zA-Z0-9\u0660-\u0669 :*./%+-]+|.", re.DOTALL)


def reverse_text(text: str, with_arabic_digits: bool) -> str:
    """Reverse the characters, but keep the order within numbers and Latin words."""
    return "".join(reversed((_RUN_WITH_ARABIC_DIGITS if with_arabic_digits else _LEFT_TO_RIGHT_RUN).findall(text)))


class Peak(NamedTuple):
    """A character that a CTC model writes, and the middle of its frames."""

    character: str
    confidence: float
    frame: float


@dataclass(frozen=True)
class FramedPrediction(Prediction):
    """``centres`` has the middle of each character, as a share of the input's width."""

    centres: tuple[float, ...] = ()


class CTCDecoding(Charset):
    """Frames stand in the order of the page, which for some scripts is not that of reading."""

    def encode(self, text: str) -> list[int]:
        if self.bidi:
            return self._indices(self.on_page(text))
        return super().encode(reverse_text(self.normalised(text), True) if self.reverse_labels else text)

    def on_page(self, text: str) -> str:
        """The known part of a label, in the order of the frames."""
        if not self.bidi:
            return self.known_part(reverse_text(text, self.exact_reversal) if self.reverse_readings else text)
        return "".join(filter(self.characters.__contains__, map(self._glyph, page_order(self.spelt(text)))))

    def _glyph(self, character: str) -> str:
        """A dictionary may have just one of a pair of brackets."""
        return character if character in self.characters else mirrored(character)

    def text_of(self, indices: Sequence[int]) -> str:
        if self.bidi or self.reverse_readings:
            return self.reading([Peak(self.labels[index - 1], 1, 0) for index in indices], 1, 1).text
        return super().text_of(indices)

    def decode(self, probabilities: Any) -> list[Prediction]:
        readings: list[Prediction] = []
        for indices, confidences in zip(*best_classes(probabilities), strict=True):
            peaks = self.peaks_of(indices, confidences)
            confidence = float(np.mean([peak.confidence for peak in peaks], dtype=np.float32)) if peaks else 0.0
            readings.append(self.reading(peaks, confidence, len(indices)))
        return readings

    def peaks_of(self, path: np.ndarray, confidences: np.ndarray) -> list[Peak]:
        """Given each frame's class, and its probability."""
        first = np.flatnonzero((path != 0) & (np.diff(path, prepend=0) != 0))
        last = np.flatnonzero((path != 0) & (np.diff(path, append=0) != 0))
        characters, middles = self._characters(path[first], confidences[first]), (first + last + 1) / 2
        return [Peak(*character, middle) for character, middle in zip(characters, middles.tolist(), strict=True)]

    def reading(self, peaks: list[Peak], confidence: float, frames: int) -> FramedPrediction:
        """From peaks in the order of the frames."""
        if self.bidi or self.reverse_readings:
            peaks = self._in_reading_order([peak._replace(character=c) for peak in peaks for c in peak.character])
        return FramedPrediction(
            self.normalised("".join(peak.character for peak in peaks)),
            confidence,
            characters=tuple((peak.character, peak.confidence) for peak in peaks),
            centres=tuple(peak.frame / frames for peak in peaks),
        )

    def _in_reading_order(self, peaks: list[Peak]) -> list[Peak]:
        page = "".join(peak.character for peak in peaks)
        if self.bidi:
            return [peaks[k]._replace(character=self._glyph(c)) for c, k in zip(*reading_order(page), strict=True)]
        runs = list((_RUN_WITH_ARABIC_DIGITS if self.exact_reversal else _LEFT_TO_RIGHT_RUN).finditer(page))
        return [peak for run in reversed(runs) for peak in peaks[run.start() : run.end()]]
