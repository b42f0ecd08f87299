"""Latin, Greek and Cyrillic share the shapes of many letters. Only the rest of a word tells which is meant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

import regex

from ..results import Prediction

_SHAPES = (
    *("AΑА", "BΒВ", "C-С", "EΕЕ", "HΗН", "IΙІ", "KΚК", "MΜМ", "NΝ-", "OΟО", "PΡР", "TΤТ", "XΧХ", "YΥ-", "ZΖ-"),
    *("a-а", "c-с", "e-е", "i-і", "oοо", "p-р", "x-х", "y-у"),
)
"""Each in Latin, Greek and Cyrillic."""
_SHAPE_OF = {letter: shape for shape in _SHAPES for letter in shape if letter != "-"}
_SCRIPTS = [regex.compile(rf"\p{{{name}}}") for name in ("Latin", "Greek", "Cyrillic")]
_WORD = regex.compile(r"[\p{L}\p{M}]+")


def _scripts_of(letters: Iterable[str]) -> Counter[int]:
    return Counter(k for letter in letters for k, script in enumerate(_SCRIPTS) if script.match(letter))


def _telling(text: str) -> list[int]:
    return list(_scripts_of(letter for letter in text if letter not in _SHAPE_OF))


def in_one_script(text: str, known: Collection[str]) -> str:
    """Each word in the script of its telling letters. One without any that mixes scripts follows its line."""

    def unmixed(word: regex.Match[str]) -> str:
        own = _scripts_of(word[0])
        scripts = _telling(word[0]) or _telling(text) or [k for k, _ in own.most_common(1)]
        if len(own) < 2 or len(scripts) != 1:
            return word[0]
        twins = (_SHAPE_OF.get(letter, "---")[scripts[0]] for letter in word[0])
        return "".join(twin if twin != "-" and twin in known else own for twin, own in zip(twins, word[0], strict=True))

    return text if text.isascii() else _WORD.sub(unmixed, text)


def with_one_script_a_word(answer: Prediction, known: Collection[str]) -> Prediction:
    if (text := in_one_script(answer.text, known)) == answer.text:
        return answer
    is_aligned = [character for character, _ in answer.characters] == list(answer.text)
    characters = zip(text, (confidence for _, confidence in answer.characters), strict=False)
    return replace(answer, prediction=text, characters=tuple(characters) if is_aligned else answer.characters)


def keep_scripts_apart(labels: Collection[str], known: Collection[str]) -> bool:
    """Whether these labels have Greek or Cyrillic, and mix scripts within a word only by a rare slip."""
    counts = _scripts_of({letter for label in labels for letter in label})
    return counts[1] + counts[2] >= 10 and sum(in_one_script(x, known) != x for x in labels) <= 0.02 * len(labels)
