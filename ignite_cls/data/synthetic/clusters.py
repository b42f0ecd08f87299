"""Random text in scripts whose marks need a letter to sit on."""

from __future__ import annotations

import random
import unicodedata
from collections.abc import Sequence

import regex
from fontTools.unicodedata import script, script_extension

_KINDS = {
    "consonant": r"\p{InSC=Consonant}",
    "vowel": r"\p{InSC=Vowel_Independent}",
    "nukta": r"\p{InSC=Nukta}",
    "joiner": r"[\p{InSC=Virama}\p{InSC=Invisible_Stacker}]",
    "sign": r"(?=\p{M})[\p{InSC=Vowel_Dependent}\p{InSC=Pure_Killer}]|[\u0e33\u0eb3]",
    "ending": r"(?=\p{M})[\p{InSC=Bindu}\p{InSC=Visarga}\p{InSC=Tone_Mark}]",
    "mark": r"\p{M}",
    "letter": r"\p{L}",
    "other": r"(?s).",
}
# What may follow a first character of each kind, in this order, and how often it does.
_FOLLOWERS = {
    "consonant": (("nukta", 0.03), ("joiner", 0.15), ("sign", 0.55), ("ending", 0.12), ("mark", 0.05)),
    "vowel": (("ending", 0.15),),
    "letter": (("mark", 0.25),),
    "other": (),
}


def has_marks(alphabet: Sequence[str]) -> bool:
    return any(unicodedata.category(character).startswith("M") for character in alphabet)


class Clusters:
    def __init__(self, alphabet: Sequence[str]) -> None:
        self._kind_of = {c: next(kind for kind, test in _KINDS.items() if regex.match(test, c)) for c in alphabet}
        self._firsts = [character for character, kind in self._kind_of.items() if kind in _FOLLOWERS]
        if not self._firsts:
            raise ValueError("the dictionary has only combining marks. Add the letters that they sit on")
        self._by_script: dict[tuple[str, str], list[str]] = {}
        for character, kind in self._kind_of.items():
            for name in sorted(script_extension(character)):
                self._by_script.setdefault((kind, name), []).append(character)

    def text(self, rng: random.Random, length: int) -> str:
        text = ""
        while len(text) < length:
            cluster = unicodedata.normalize("NFC", self._cluster(rng))
            text += cluster if len(text) + len(cluster) <= length else cluster[0]
        return text

    def _cluster(self, rng: random.Random) -> str:
        cluster = rng.choice(self._firsts)
        own = script(cluster)
        for kind, share in _FOLLOWERS[self._kind_of[cluster]]:
            choices = self._by_script.get((kind, own))
            if choices and rng.random() < share:
                cluster += rng.choice(choices)
                if kind == "joiner":
                    cluster += rng.choice(self._by_script["consonant", own])
        return cluster
