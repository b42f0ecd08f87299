"""Between text and class indices."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..base import Prediction

Scheme = Literal["CTC", "AR", "GTC"]

_LEFT_TO_RIGHT_RUN = re.compile(r"[a-zA-Z0-9 :*./%+-]+|.", re.DOTALL)
_RUN_WITH_ARABIC_DIGITS = re.compile(r"[a-zA-Z0-9\u0660-\u0669 :*./%+-]+|.", re.DOTALL)


def reverse_text(text: str, with_arabic_digits: bool) -> str:
    """Reverse the characters, but keep the order within numbers and Latin words."""
    return "".join(reversed((_RUN_WITH_ARABIC_DIGITS if with_arabic_digits else _LEFT_TO_RIGHT_RUN).findall(text)))


@dataclass
class TextCodec:
    """Index 0 is CTC's blank or the end token; the labels follow; then the start and padding tokens of ``AR``.

    Args:
        lower_case: Lower-case a label before encoding it.
        reverse_labels: Encode CTC labels in the order in which they stand on the page.
        reverse_readings: Put CTC readings back in reading order.
        exact_reversal: Reverse readings as labels are reversed. OpenOCR's two rules differ on Arabic-Indic digits.
    """

    labels: list[str]
    scheme: Scheme
    max_length: int
    lower_case: bool = False
    reverse_labels: bool = False
    reverse_readings: bool = False
    exact_reversal: bool = False

    def __post_init__(self) -> None:
        self.index_of = {label: index for index, label in enumerate(self.labels, 1) if len(label) == 1}
        self.characters = frozenset(self.index_of)
        self.start, self.padding = len(self.labels) + 1, len(self.labels) + 2

    def known_part(self, text: str) -> str:
        """The text without the characters that the dictionary lacks."""
        text = text.lower() if self.lower_case else text
        return text if self.characters.issuperset(text) else "".join(filter(self.characters.__contains__, text))

    def encode(self, text: str, for_ctc: bool) -> list[int]:
        """Empty if the text cannot be encoded."""
        known = self.known_part(reverse_text(text, True) if for_ctc and self.reverse_labels else text)
        return [self.index_of[character] for character in known] if len(known) <= self.max_length else []

    def reference(self, text: str, for_ctc: bool) -> str:
        """What a perfect model would read: the encoded label decoded again, or the raw one if it has no encoding."""
        return self.text_of(self.encode(text, for_ctc), for_ctc) or text

    def text_of(self, indices: Sequence[int], for_ctc: bool) -> str:
        text = "".join(self.labels[index - 1] for index in indices)
        return reverse_text(text, self.exact_reversal) if for_ctc and self.reverse_readings else text

    def __call__(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """The targets of a batch. A label that cannot be encoded has length 0."""
        if self.scheme != "GTC":
            return self._targets(texts, for_ctc=self.scheme == "CTC")
        return self._targets(texts, False) | {f"ctc_{key}": value for key, value in self._targets(texts, True).items()}

    def _targets(self, texts: Sequence[str], for_ctc: bool) -> dict[str, Tensor]:
        encoded = [self.encode(text, for_ctc) for text in texts]
        rows = np.full((len(texts), self.max_length + (0 if for_ctc else 2)), 0 if for_ctc else self.padding)
        for row, indices in zip(rows, encoded, strict=True):
            tokens = indices if for_ctc else [self.start, *indices, 0]
            row[: len(tokens)] = tokens
        return {"label": torch.from_numpy(rows), "length": torch.tensor([len(indices) for indices in encoded])}

    def decode(self, probabilities: Tensor, for_ctc: bool) -> list[Prediction]:
        """Greedily, from [batch, positions, classes]."""
        peaks, best = (values.cpu().numpy() for values in probabilities.float().max(dim=-1))
        if for_ctc:
            is_kept = (best != 0) & (np.diff(best, axis=1, prepend=0) != 0)
        else:
            is_kept = (np.cumsum(best == 0, axis=1) == 0) & (best < self.start)
        readings = []
        for indices, confidences, kept in zip(best, peaks, is_kept, strict=True):
            entries = [self.labels[index - 1] for index in indices[kept].tolist()]
            characters = list(zip(entries, confidences[kept].tolist(), strict=True))
            confidence = float(confidences[kept].mean()) if entries else (0.0 if for_ctc else None)
            if for_ctc and self.reverse_readings:
                characters = self._reversed(characters)
            text = "".join(entry for entry, _ in characters)
            readings.append(Prediction(text, confidence, characters=tuple(characters)))
        return readings

    def _reversed(self, entries: list[tuple[str, float]]) -> list[tuple[str, float]]:
        characters = [(character, confidence) for entry, confidence in entries for character in entry]
        pattern = _RUN_WITH_ARABIC_DIGITS if self.exact_reversal else _LEFT_TO_RIGHT_RUN
        runs = list(pattern.finditer("".join(character for character, _ in characters)))
        return [character for run in reversed(runs) for character in characters[run.start() : run.end()]]
