"""Text that is rendered on the fly."""

from __future__ import annotations

import logging
import random
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ...errors import listed
from ...handlers.core.limits import require_range
from ...support.text_files import read_lines
from ..string_table import StringTable
from ..synthetic.fonts import FontSet
from ..synthetic.render import render_plain, render_scene
from ..synthetic.texts import random_strings, sign_words, with_stray_marks
from .base import Source

logger = logging.getLogger(__name__)

_FONT_SIZE = 28
_MOST_SAMPLES = 10**8


class SyntheticText(Source):
    """A fixed list of strings, each drawn afresh whenever it is read. It needs no file and no system font.

    Args:
        style: ``plain`` for clean print, ``scene`` for crops from photographs.
        fonts: Font files, or folders to search. By default, the font built into Pillow.
        words: Files with one word or phrase a line. Without them all strings are random.
        text: Files of running text, whose words are used as often as they occur.
        random_share: The share of random strings among the words.
        min_length: The shortest random string.
        max_length: The longest random string.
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

        vocabulary = _vocabulary(_as_list(words), _as_list(text), encoding, usable)
        rng = random.Random(f"{seed}/{split}")
        lengths = range(min_length, min(max_length, max_text_length) + 1)
        strings = filter(usable, random_strings(rng, drawable, lengths, held_out=split != "train"))
        signs = sign_words(rng, vocabulary, drawable, usable)

        def next_text() -> str:
            if vocabulary and rng.random() >= random_share:
                return next(signs)
            string = next(strings)
            return string.upper() if style == "scene" and rng.random() < 0.5 and usable(string.upper()) else string

        self._texts = StringTable(next_text() for _ in range(num_samples))

    def __len__(self) -> int:
        return len(self._texts)

    def label(self, row: int) -> str:
        return self._texts[row]

    def read(self, row: int) -> np.ndarray:
        text = self._texts[row]
        font = self._fonts.choose(text)
        if self._style == "plain":
            return render_plain(text, font)
        marked = with_stray_marks(text, self._alphabet)
        return render_scene(marked if font.characters.issuperset(marked) else text, font, self._colour)


def _as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _vocabulary(lists: list[str], prose: list[str], encoding: str | None, usable: Callable[[str], bool]) -> list[str]:
    entries = [line.strip() for file in lists for line in read_lines(file, encoding, "The word list") if line.strip()]
    for file in prose:
        entries += [word.strip('.,;:!?"()') or word for line in read_lines(file, encoding) for word in line.split()]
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
