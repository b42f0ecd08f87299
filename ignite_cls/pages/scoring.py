"""Score what was read on whole pages against their ground truth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .ground_truth import MarkedPage
from .order import are_mostly_right_to_left, blocks_of
from .results import Page, Word
from .strips import Strip

Distance = Callable[[str, str], int]
"""The edit distance."""


class PageScores:
    """Three error rates, which tell the recogniser's errors from the detector's and from those of the order.

    ``cer`` is of each page's whole text. ``cer_by_place`` compares each true line with the words that were read on
    it, in whatever line they came. ``cer_given_lines`` is of the recogniser alone, on the ground truth's lines.
    """

    def __init__(self, distance: Distance) -> None:
        self._distance, self._counts = distance, Counter[str]()

    def add(self, marked: MarkedPage, along: Page, found: Page) -> None:
        """``along`` was read on the marked lines, and ``found`` on a detector's."""
        given = [(truth, read) for truth, read in zip(marked.lines, along.lines, strict=True) if read.strip]
        strips = [read.strip for _, read in given if read.strip]
        words = [word for line in found.lines for word in line.words]
        places = _places_of(words, strips)
        on_line = [_spelt([word for word, k in zip(words, places, strict=True) if k == n]) for n in range(len(given))]
        extra = [word for word, k in zip(words, places, strict=True) if k < 0]
        # What is read on a line that has no transcription is neither right nor wrong.
        counted = [word for word, k in zip(words, places, strict=True) if k < 0 or given[k][0].is_transcribed]
        order = range(len(given)) if marked.format in ("alto", "page") else _order_of(strips, marked.words)
        truths = {k: " ".join(given[k][0].text.split()) for k in order if given[k][0].is_transcribed}
        self._counts.update(
            pages=1,
            lines=len(truths),
            characters=sum(map(len, truths.values())),
            page_characters=len(whole := " ".join(truths.values())),
            cer=self._distance(whole, _spelt(counted)),
            cer_by_place=sum(self._distance(text, on_line[k]) for k, text in truths.items()) + len(_spelt(extra)),
            cer_given_lines=sum(self._distance(text, given[k][1].text) for k, text in truths.items()),
            missed_lines=sum(not on_line[k] for k in truths),
            extra_words=len(extra),
        )

    def result(self) -> dict[str, Any]:
        counts = self._counts
        totals = {"cer": "page_characters", "cer_by_place": "characters", "cer_given_lines": "characters"}
        rates = {name: counts[name] / max(1, counts[total]) for name, total in totals.items()}
        return rates | {name: counts[name] for name in ("missed_lines", "extra_words", "lines", "pages")}


def _spelt(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words)


def _places_of(words: Sequence[Word], strips: Sequence[Strip]) -> list[int]:
    """The strip that holds each word's middle, or -1."""
    if not words or not strips:
        return [-1] * len(words)
    middles = np.concatenate([word.strip.at([0.5]) for word in words])
    distances = np.array([strip.lengthened(0.3).between(-0.7, 0.7).holds(middles) for strip in strips])
    return np.where(np.isfinite(distances.min(axis=0)), distances.argmin(axis=0), -1).tolist()


def _order_of(strips: Sequence[Strip], words: Sequence[str]) -> list[int]:
    """Quadrilaterals are listed as they were drawn."""
    from_the_right = are_mostly_right_to_left(words)
    rows = (row for block in blocks_of(strips, from_the_right) for row in block)
    return [k for row in rows for k in (reversed(row) if from_the_right else row)]
