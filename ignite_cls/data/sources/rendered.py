"""Text that is rendered on the fly."""

from __future__ import annotations

import logging
import random
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from PIL import features

from ...errors import listed
from ...files.string_table import StringTable
from ...handlers.core.limits import require_range
from ...inference.text.direction import is_right_to_left
from ...support.text_files import read_lines
from ..synthetic.clusters import Clusters, has_marks
from ..synthetic.fonts import FontSet
from ..synthetic.render import render_plain, render_scene
from ..synthetic.texts import line_of, random_strings, running_words, sign_words, with_stray_marks
from .base import Source

logger = logging.getLogger(__name__)

_FONT_SIZE = 28
_LONGEST_WORD = 15
_MOST_SAMPLES = 10**8


class SyntheticText(Source):
    """A fixed list of strings, each drawn afresh whenever it is read. It needs no file and no system font.

    Args:
        style: ``plain`` for clean print, ``scene`` for crops from photographs.
        fonts: Font files, or folders to search. By default, the font built into Pillow.
        words: Files with one word or phrase a line. Without them all strings are random.
        text: Files of running text, whose words are used as often as they occur.
        random_share: The share of random strings among the words.
        min_length: The shortest random string or line.
        max_length: The longest one.
        lines: Join words into lines of those lengths. By default, if the dictionary has a space and ``max_length``
            is above 15.
        text_version: Given by the task. A run that began with version 1, which has no clusters and no lines, keeps it.
        colour: Tint the scenes. A model with one input channel has no use for it.
    """

    is_generated = True

    def __init__(
        self,
        split: Literal["train", "test"],
        alphabet: Sequence[str],
        can_encode: Callable[[str], bool],
        max_text_length: int,
        num_samples: int = 10_000,
        style: Literal["plain", "scene"] = "plain",
        fonts: str | Sequence[str] = (),
        words: str | Sequence[str] = (),
        text: str | Sequence[str] = (),
        random_share: float = 0.1,
        min_length: int = 1,
        max_length: int = 10,
        colour: bool = False,
        seed: int = 0,
        encoding: str | None = None,
        lines: bool | None = None,
        text_version: Literal[1, 2] = 2,
    ) -> None:
        if not 1 <= min_length <= min(max_length, max_text_length):
            raise ValueError("min_length must be at least 1, and at most max_length and Global.max_text_length")
        require_range(0, _MOST_SAMPLES, num_samples=num_samples)
        require_range(0, 1, random_share=random_share)
        self.title, self._style, self._colour = f"SyntheticText/{split}", style, colour
        self._fonts = FontSet(_as_list(fonts), _FONT_SIZE)
        self._alphabet = frozenset(alphabet)
        characters = [entry for entry in alphabet if len(entry) == 1 and not entry.isspace()]
        drawable = [character for character in characters if self._fonts.can_draw(character)]
        if missing := sorted(set(characters) - set(drawable)):
            if not drawable:
                raise ValueError("no font has any character of the dictionary. Set 'fonts' to fonts of its script")
            logger.warning("No font has %s, so these are never rendered. Add to 'fonts'.", listed(missing, 10))

        def usable(candidate: str) -> bool:
            return len(candidate) <= max_text_length and can_encode(candidate) and self._fonts.can_draw(candidate)

        if lines and " " not in self._alphabet:
            raise ValueError("lines need a space in the dictionary. Set Global.use_space_char: true")
        lengths = range(min_length, min(max_length, max_text_length) + 1)
        if lines is None:
            lines = text_version > 1 and " " in self._alphabet and max_length > _LONGEST_WORD
        self._has_lines, is_shaped = lines, has_marks(drawable) or any(map(is_right_to_left, drawable))
        if is_shaped and not features.check("raqm"):
            raise ValueError("Pillow cannot join and reorder this script here. Install the FriBiDi library")

        vocabulary = _vocabulary(_as_list(words), _as_list(text), encoding, usable, keeps_punctuation=lines)
        rng = random.Random(f"{seed}/{split}")
        clusters = Clusters(drawable) if text_version > 1 and has_marks(drawable) else None
        word_lengths = range(1, min(10, lengths[-1]) + 1) if lines else lengths
        strings = filter(usable, random_strings(rng, drawable, word_lengths, split != "train", clusters))
        signs, prose = sign_words(rng, vocabulary, drawable, usable), running_words(rng, vocabulary, not words)

        def next_text() -> str:
            uses_words = bool(vocabulary) and rng.random() >= random_share
            if lines:
                # Each word has a font, but perhaps not the same one.
                candidates = (line_of(rng, prose if uses_words else strings, lengths) for _ in range(100))
                return next(filter(usable, candidates), None) or next(strings)
            if uses_words:
                return next(signs)
            string = next(strings)
            return string.upper() if style == "scene" and rng.random() < 0.5 and usable(string.upper()) else string

        self._texts = StringTable(next_text() for _ in range(num_samples))

    def __len__(self) -> int:
        return len(self._texts)

    def label(self, row: int) -> str:
        return self._texts[row]

    def recorded_size(self, row: int) -> tuple[int, int]:
        """A typical one, as each rendering has its own."""
        return 8 + sum(map(_typical_width, self._texts[row])), 32

    def read(self, row: int) -> np.ndarray:
        text = self._texts[row]
        font = self._fonts.choose(text)
        if self._style == "plain":
            return render_plain(text, font)
        marked = with_stray_marks(text, self._alphabet)
        widest = max(192, 20 * len(text)) if self._has_lines else 192
        return render_scene(marked if font.characters.issuperset(marked) else text, font, self._colour, widest)


def _typical_width(character: str) -> int:
    return (
        28 if unicodedata.east_asian_width(character) == "W" else 6 if unicodedata.category(character) == "Mn" else 15
    )


def _as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _vocabulary(
    lists: list[str], prose: list[str], encoding: str | None, usable: Callable[[str], bool], keeps_punctuation: bool
) -> list[str]:
    entries = [line.strip() for file in lists for line in read_lines(file, encoding, "The word list") if line.strip()]
    for file in prose:
        for word in (word for line in read_lines(file, encoding) for word in line.split()):
            entries.append(word if keeps_punctuation and usable(word) else word.strip('.,;:!?"()') or word)
    vocabulary = [entry for entry in entries if usable(entry)]
    if (lists or prose) and not vocabulary:
        raise ValueError(f"no word in {listed(lists + prose)} fits the dictionary, the fonts and max_text_length")
    if len(vocabulary) < len(entries):
        logger.info(
            "Rendering %d of %d words; the rest are too long, or need characters outside the dictionary or the fonts.",
            len(vocabulary),
            len(entries),
        )
    return vocabulary
