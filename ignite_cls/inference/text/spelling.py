"""One spelling for text that Unicode can spell in several ways."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def composed_dictionary(entries: Sequence[str]) -> list[str]:
    """Each entry keeps its index. One that would become several characters, or repeat another, stays as it is."""
    present = set(entries)
    return [new if len(new := composed(entry)) == 1 and new not in present else entry for entry in entries]


class Speller:
    """Writes composed text with a dictionary's characters, also if that has only an 'e' and an accent for 'é'."""

    def __init__(self, characters: frozenset[str]) -> None:
        self._characters = characters
        self._precomposed = {composed(entry): entry for entry in sorted(characters) if composed(entry) != entry}

    def __call__(self, text: str) -> str:
        if self._characters.issuperset(text):
            return text
        for spelling, entry in self._precomposed.items():
            if spelling in text and not set(spelling) <= self._characters:
                text = text.replace(spelling, entry)
        return "".join(map(self._in_parts, text))

    def _in_parts(self, character: str) -> str:
        """The fewest that the dictionary has."""
        parts = unicodedata.normalize("NFD", character)
        spellings = (composed(parts[:count]) + parts[count:] for count in range(len(parts), 0, -1))
        return next(filter(self._characters.issuperset, spellings), character)


def is_invisible(character: str) -> bool:
    """Controls, joiners, direction marks, variation selectors, and spaces that pass for the ordinary one."""
    is_selector = "\ufe00" <= character <= "\ufe0f"
    return character != " " and (unicodedata.category(character) in ("Cc", "Cf", "Zs", "Zl", "Zp") or is_selector)


def named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
