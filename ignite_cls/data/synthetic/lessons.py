"""Phrases to render, so that a recogniser learns the characters that it lacks."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from fontTools.unicodedata import script

_PHRASES_A_CHARACTER, _LONGEST, _RARE = 8, 18, 50


def phrases_for(new: Sequence[str], labels: Sequence[str], usable: Callable[[str], bool], most: int) -> list[str]:
    """Of the labels' own words, as many for a rare character as for a common one. By Python's ``random``."""
    scripts, counts = {script(each) for each in new if each.isalpha()}, Counter("".join(labels))
    words = {word for label in labels for word in label.split() if len(word) <= _LONGEST}
    words_with = defaultdict(list)
    for word in filter(usable, sorted(words)):
        for character in set(word):
            # A start that lacks some of a script knows the rest poorly too.
            if character in new or (script(character) in scripts and counts[character] < _RARE):
                words_with[character].append(word)
    choices, phrases = [each for _, each in sorted(words_with.items())], []
    for number in range(min(most, _PHRASES_A_CHARACTER * len(choices))):
        word = random.choice(choices[number % len(choices)])
        pair = f"{word} {random.choice(random.choice(choices))}"
        phrases.append(pair if len(pair) <= _LONGEST and usable(pair) else word)
    return phrases
