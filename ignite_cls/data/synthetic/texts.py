"""The strings that get rendered."""

from __future__ import annotations

import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from .clusters import Clusters

# How often words of 1, 2, 3... letters stand on signs. A word list alone is far too rich in long ones.
_LENGTH_WEIGHTS = (1, 8, 13, 16, 15, 14, 12, 9, 6, 4, 2, 1, 0.5, 0.3, 0.2)
_DIGITS = "0123456789"


def is_held_out(text: str) -> bool:
    """A fixed tenth of all random strings is rendered only for evaluation, and the rest only for training."""
    return zlib.crc32(text.encode()) % 10 == 0


def random_strings(
    rng: random.Random, alphabet: Sequence[str], lengths: range, held_out: bool, clusters: Clusters | None = None
) -> Iterator[str]:
    digits = [character for character in alphabet if character in _DIGITS]
    while True:
        # An alphabet too small to have strings on both sides of the divide must not loop for ever.
        for _ in range(200):
            characters, length = digits if digits and rng.random() < 0.2 else alphabet, rng.choice(lengths)
            if clusters and characters is not digits:
                text = clusters.text(rng, length)
            else:
                text = "".join(rng.choices(characters, k=length))
            if is_held_out(text) == held_out:
                break
        yield text


def line_of(rng: random.Random, words: Iterator[str], lengths: range) -> str:
    """The next words, up to a random one of the lengths. It falls short only if no word fits the room that is left."""
    line, wanted, misfits = "", rng.choice(lengths), 0
    while len(line) < max(lengths[0], wanted - 1) and misfits < (20 if len(line) >= lengths[0] else 500):
        longer = f"{line} {next(words)}".lstrip(" ")
        if len(longer) <= (wanted if len(line) >= lengths[0] else lengths[-1]):
            line = longer
        else:
            misfits += 1
            if misfits % 25 == 0:  # too short, with too little room for any word
                line = line.rpartition(" ")[0]
    return line or next(words)


def running_words(rng: random.Random, words: Sequence[str], in_order: bool) -> Iterator[str]:
    while True:
        start = rng.randrange(len(words))
        yield from words[start : start + (30 if in_order else 1)]


def sign_words(
    rng: random.Random, words: Sequence[str], alphabet: Sequence[str], usable: Callable[[str], bool]
) -> Iterator[str]:
    """Words as signs have them: mostly short, in capitals, title case or as listed, and some numbers."""
    by_length: dict[int, list[str]] = {}
    for word in words:
        by_length.setdefault(min(len(word), len(_LENGTH_WEIGHTS)), []).append(word)
    groups = list(by_length.values())
    cumulative = list(accumulate(_LENGTH_WEIGHTS[length - 1] for length in by_length))
    has_digits = set(_DIGITS) <= set(alphabet)
    while True:
        word = rng.choice(rng.choices(groups, cum_weights=cumulative)[0])
        kind = rng.random()
        if has_digits and kind < 0.08:
            text = str(rng.randrange(10 ** rng.choice((1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 10))))
        elif kind < 0.53:
            text = word.upper()
        else:
            text = word.capitalize() if kind < 0.78 else word
        yield text if usable(text) else word


def with_stray_marks(text: str, alphabet: frozenset[str]) -> str:
    """The text, now and then with punctuation that the dictionary lacks, which the model must learn to pass over."""
    if random.random() > 0.1:
        return text
    mark = random.choice(".....,,,'-:!!?\")(/")
    if mark in alphabet:
        return text
    inside = random.randint(0, len(text))
    position = 0 if mark == "(" else inside if mark in "'-/\"" or random.random() < 0.2 else len(text)
    return text[:position] + mark + text[position:]
