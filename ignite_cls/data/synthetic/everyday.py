"""Everyday text in this machine's fonts: what a general recogniser reads, and a tuned one should go on reading."""

from __future__ import annotations

import importlib.util
import os
import random
import re
import string
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from fontTools.unicodedata import script

from .fonts import FONT_SUFFIXES, FontSet

_FONT_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.fonts", "~/.local/share/fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts", "$WINDIR/Fonts"),
)
_FILES_A_FAMILY, _FONT_SIZE = 6, 32
_FORMS = ("99/99/9999", "99:99", "$99.99", "9,999.99", "999-9999", "(999)", "99%", "No.99", "#9999", "9999", "999999")
_SERIALS = ("AA9999", "A9A9A9A", "AAA-999", "99AA99", "a9Aa99a", "AA99 AAA")
_MOST_PLAIN_LETTERS = 120


@cache
def machine_fonts() -> FontSet:
    """With those that come with Matplotlib, so that there always are some."""
    package = importlib.util.find_spec("matplotlib")
    bundled = Path(package.origin).with_name("mpl-data") / "fonts" / "ttf" if package and package.origin else Path()
    files = [*bundled.glob("DejaVuS*"), *bundled.glob("STIXGeneral*")]
    for folder in _FONT_FOLDERS:
        files += Path(os.path.expandvars(folder)).expanduser().rglob("*")
    families: defaultdict[str, list[str]] = defaultdict(list)
    for name, file in sorted({file.name: file for file in files if file.suffix.lower() in FONT_SUFFIXES}.items()):
        families[re.split("[-.]", name)[0]] += [] if "Display" in name else [str(file)]
    return FontSet([file for each in families.values() for file in each[:_FILES_A_FAMILY]], _FONT_SIZE)


class EverydayText:
    """English words, numbers, serial numbers, and strings in the dictionary's other scripts."""

    def __init__(self, characters: Iterable[str], fonts: FontSet) -> None:
        from pydoc_data.topics import topics  # the only long English text that every Python has

        prose = " ".join(topics.values())
        self._words = sorted(set(re.findall(r"\b[a-z]{2,11}\b", prose)))
        letters = defaultdict(list)
        for character in characters:
            if len(character) == 1 and character.isalpha() and not character.isascii() and fonts.can_draw(character):
                letters[script(character)].append(character)
        self._scripts = [each for name, each in sorted(letters.items()) if len(each) >= 20 and name != "Zyyy"]
        self._fonts = fonts

    def __call__(self) -> str:
        """By Python's ``random``."""
        kind = random.random()
        if kind < 0.22:
            choices = {"9": string.digits, "A": string.ascii_uppercase, "a": string.ascii_lowercase}
            form = random.choice(_FORMS if kind < 0.11 else _SERIALS)
            return "".join(random.choice(choices.get(each, each)) for each in form)
        if kind < 0.32 and self._scripts:
            letters = random.choice(self._scripts)
            # An alphabet's plain letters come first, and are the ones that are used most.
            letters = letters if len(letters) > 1000 else letters[:_MOST_PLAIN_LETTERS]
            if self._fonts.can_draw(text := "".join(random.choices(letters, k=random.randint(2, 6)))):
                return text
        text = " ".join(random.choices(self._words, k=2 if kind > 0.9 else 1))
        case = random.choice((str.upper, str.upper, str.title, str.lower))
        return case(text) + (random.choice(".,:!?'&") if random.random() < 0.1 else "")
