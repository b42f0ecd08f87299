"""A pattern, a lexicon or both, for one model."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UserError, listed
from ....support.text_files import read_lines
from ...postprocessing import as_numpy
from ...results import Prediction
from ..charset import Charset
from ..ctc import CTCDecoding
from .automaton import Automaton
from .pattern import pattern_automaton
from .search import Search, best_alignment

logger = logging.getLogger(__name__)


def read_lexicon(path: str, encoding: str | None) -> list[str]:
    """One entry a line. Spaces at its ends and blank lines do not count."""
    entries = [entry for line in read_lines(path, encoding, "The lexicon") if (entry := line.strip())]
    if not entries:
        raise UserError(f"The lexicon {path} is empty. Write one allowed string a line.")
    return list(dict.fromkeys(entries))


class Constraint:
    """With both, it allows the lexicon's entries that match the pattern."""

    def __init__(self, codec: Charset, pattern: str | None, lexicon: Sequence[str] | None) -> None:
        if not isinstance(codec, CTCDecoding):
            raise UserError("A pattern or a lexicon needs a CTC model, and this one writes a character at a time.")
        self._codec, self._entries = codec, dict[tuple[int, ...], str]()
        automaton = None
        if pattern is not None:
            automaton = pattern_automaton(
                codec.normalised(pattern), codec.index_of, codec.reverse_readings, codec.lower_case
            )
        if lexicon is not None:
            self._entries = _spelt(lexicon, codec)
            if automaton:
                self._entries = {word: entry for word, entry in self._entries.items() if automaton.allows(word)}
            if not self._entries:
                raise UserError(f"No entry of the lexicon matches the pattern {pattern!r}. Change one of them.")
            automaton = Automaton.trie(self._entries)
        assert automaton
        self._search = Search(automaton)

    def decode(self, probabilities: Any) -> list[Prediction]:
        """The confidence is the string's probability. It is 0, for an empty reading, if none fits the frames."""
        return [self._read(frames) for frames in as_numpy(probabilities)]

    def _read(self, frames: np.ndarray) -> Prediction:
        path = frames.argmax(axis=1)
        greedy = path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist()
        if not np.isfinite(frames).all() or (found := self._search.best(frames, greedy)) is None:
            return self._codec.reading([], 0.0, len(frames))
        word, probability = found
        if word != greedy:
            path = best_alignment(frames, word)
        peaks = self._codec.peaks_of(path, frames[np.arange(len(path)), path])
        reading = self._codec.reading(peaks, min(1.0, probability), len(frames))
        return replace(reading, prediction=self._entries.get(tuple(word), reading.prediction))


def _spelt(lexicon: Sequence[str], codec: CTCDecoding) -> dict[tuple[int, ...], str]:
    """The entries by their classes. Of those that a model without capitals cannot tell apart, the first stands."""
    entries, unspellable = dict[tuple[int, ...], str](), []
    for entry in lexicon:
        if codec.characters.issuperset(codec.spelt(entry)):
            entries.setdefault(tuple(map(codec.index_of.__getitem__, codec.on_page(entry))), codec.normalised(entry))
        else:
            unspellable.append(entry)
    examples = listed(map(repr, unspellable), 3)
    if not entries:
        raise UserError(f"The model's dictionary can spell no entry of the lexicon, such as {examples}. Name another.")
    if unspellable:
        logger.warning(
            "%d entries of the lexicon can never be read, as the model's dictionary lacks their characters: %s.",
            len(unspellable),
            examples,
        )
    return entries
