"""Order a pretrained dictionary by the scripts that a user writes in."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence, Set

from fontTools.unicodedata import script, script_extension

from ...inference.text.direction import page_order
from ...inference.text.spelling import composed

_SHARED = {"Zyyy", "Zinh", "Zzzz"}  # Unicode's codes for common, inherited and unknown
_FULL_WIDTH = {"Hani", "Hira", "Kana", "Hang", "Bopo"}


def characters_of(labels: Iterable[str], right_to_left: bool) -> set[str]:
    """Those that a dictionary needs for these labels, with the mirror images of brackets that get turned."""
    characters: set[str] = set()
    for label in map(composed, labels):
        characters.update(label, page_order(label) if right_to_left else "")
    return characters - {"\r", "\n"}


def characters_to_train(known: Sequence[str], used: Set[str]) -> list[str]:
    """The known characters of every script in use, with digits and punctuation; then the new ones; a space is last."""
    scripts = {script(character) for character in used} - _SHARED

    def is_kept(character: str) -> bool:
        if character in used or script(character) in scripts:
            return True
        if unicodedata.east_asian_width(character) in ("F", "W", "H") and not scripts & _FULL_WIDTH:
            return False
        if character.isascii():
            return not character.isalpha()
        is_sign = unicodedata.category(character).startswith(("P", "Nd", "Sc"))
        return is_sign and script(character) in _SHARED and bool(script_extension(character) & (scripts | _SHARED))

    kept = [entry for entry in dict.fromkeys(known) if len(entry) == 1 and is_kept(entry)]
    characters = [*kept, *sorted(used - set(kept))]
    return sorted(characters, key=" ".__eq__)
