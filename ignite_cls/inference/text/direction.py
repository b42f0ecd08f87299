"""Between reading order and the order on the page, by Unicode's bidirectional algorithm.

A line with right-to-left letters is taken as a right-to-left paragraph. Any other line stands as it is read.
"""

from __future__ import annotations

from collections.abc import Sequence

import regex
from bidi import get_display
from bidi.mirror import MIRRORED

Run = tuple[int, int]

_LETTER = regex.compile(r"[\p{bc=R}\p{bc=AL}]")
_BETWEEN_LETTERS = regex.compile(r"(?<!\p{M})(?=\P{M})[^\p{bc=R}\p{bc=AL}]+|[^\p{bc=R}\p{bc=AL}\p{M}]+")
# The algorithm starts afresh after these, but a crop is one line.
_BREAKS = regex.compile(r"[\p{bc=B}\p{bc=S}]")
_RIGHT_TO_LEFT = regex.compile(r"[\p{bc=R}\p{bc=AL}]|^\P{bc=L}*\p{bc=AN}\P{bc=L}*$")
_MIRROR = str.maketrans(MIRRORED)


def is_right_to_left(text: str) -> bool:
    """Whether it has such a letter, or Arabic digits and no letter of another script."""
    return not text.isascii() and bool(_RIGHT_TO_LEFT.search(text))


def mirrored(text: str) -> str:
    """In right-to-left text, an opening bracket looks like ')'."""
    return text.translate(_MIRROR)


def _runs(text: str) -> list[Run]:
    """The stretches of a right-to-left line that go from left to right: numbers and Latin words."""
    text = _BREAKS.sub(" ", text)
    # Read from the right, the page has each character in its place, except that each run is turned round.
    from_right = get_display(text, base_dir="R")[::-1]
    runs, start = [], 0
    while start < len(text):
        letter = _LETTER.search(text, start)
        ends = range(letter.start() if letter else len(text), start + 1, -1)
        end = next((end for end in ends if _is_turned(text[start:end], from_right[start:end])), None)
        if end:
            runs.append((start, end))
        start = end or start + 1
    return runs


def _is_turned(ours: str, theirs: str) -> bool:
    return ours == theirs[::-1] and any(map(str.isalnum, ours))


def _turned(text: str, runs: Sequence[Run]) -> str:
    """Its own inverse."""
    for start, end in runs:
        text = text[:start] + mirrored(text[start:end])[::-1] + text[end:]
    return text


def page_order(text: str) -> str:
    """The glyphs from left to right."""
    return mirrored(_turned(text, _runs(text)))[::-1] if is_right_to_left(text) else text


def reading_order(page: str) -> tuple[str, list[int]]:
    """A text that looks like this on the page, and the position there of each of its characters.

    Several texts can look alike. A number beside a Latin word is then read with it, from left to right.
    """
    if not is_right_to_left(page):
        return page, list(range(len(page)))
    length, from_right = len(page), mirrored(page)[::-1]
    # From the right, a number is seen after its Arabic word, as '50%' needs; from the left, after its Latin one.
    chosen, from_left = _runs(from_right), [(length - end, length - start) for start, end in _runs(page)]
    for stretch in _BETWEEN_LETTERS.finditer(from_right):
        start, end = stretch.span()
        trial = [run for run in chosen if not start <= run[0] < end] + [
            run for run in from_left if start <= run[0] < end
        ]
        if (
            set(trial) != set(chosen)
            and page_order(_turned(from_right, trial))[::-1][start:end] == page[::-1][start:end]
        ):
            chosen = trial
    positions = list(reversed(range(length)))
    for start, end in chosen:
        positions[start:end] = reversed(positions[start:end])
    return _turned(from_right, chosen), positions
