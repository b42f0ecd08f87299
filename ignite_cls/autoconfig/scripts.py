"""Choose a pretrained recogniser by the labels' letters, and say which of them it lacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from fontTools import unicodedata

from ..errors import listed
from ..inference.text.spelling import composed

_PUBLISHED = {
    "Cyrl": "cyrillic",
    "Arab": "arabic",
    "Deva": "devanagari",
    "Hang": "korean",
    "Thai": "th",
    "Grek": "el",
    "Taml": "ta",
    "Telu": "te",
    "Latn": "latin",
}
"""By ISO 15924's code: how the name of PaddleOCR's model for that script begins."""
_AS_GOOD = 0.01
"""A start that lacks only this share of the letters more than another is no worse: it soon learns a few."""


class Letters:
    """Those of some labels, with the marks that some scripts write vowels with."""

    def __init__(self, labels: Iterable[str]) -> None:
        characters = Counter(character for label in labels for character in composed(label))
        self._counts = Counter({c: n for c, n in characters.items() if unicodedata.category(c)[0] in "LM"})

    def share_in(self, known: Collection[str]) -> float:
        """Each counts as often as it is written."""
        return sum(self._counts[each] for each in set(known)) / self._counts.total() if self._counts else 1.0

    def best_of(self, dictionaries: Mapping[str, Collection[str]]) -> tuple[str, list[str]]:
        """The first start that has about the most of them, and a line that says so."""
        shares = {name: self.share_in(known) for name, known in dictionaries.items()}
        best = next(name for name, share in shares.items() if share >= max(shares.values()) - _AS_GOOD)
        each = ", ".join(f"{share:.1%} in {name}" for name, share in shares.items())
        return best, [f"Of the labels' letters, there are {each}."] * (len(shares) > 1)

    def _lacking(self, known: Collection[str]) -> Iterator[tuple[str, list[str], list[str]]]:
        """Each script with a missing letter: its code, its missing letters, and all its letters."""
        missing = self._counts.keys() - set(known)
        for script in sorted({unicodedata.script(letter) for letter in missing}):
            own = [letter for letter, _ in self._counts.most_common() if unicodedata.script(letter) == script]
            yield script, [letter for letter in own if letter in missing], own

    def published_for(self, known: Collection[str]) -> dict[str, str]:
        """PaddleOCR's models for the scripts that are mostly missing, by script."""
        scripts = (script for script, lacking, own in self._lacking(known) if 2 * len(lacking) > len(own))
        return {script: f"{_PUBLISHED[script]}_PP-OCRv5_mobile_rec" for script in scripts if script in _PUBLISHED}

    def missing_from(self, known: Collection[str]) -> list[str]:
        """For the user: a line for each script."""
        lines, published = [], self.published_for(known)
        for script, lacking, own in self._lacking(known):
            counts = f"{len(lacking):,} of the labels' {len(own):,} {unicodedata.script_name(script)} letters"
            line = f"The start lacks {counts} ({listed(lacking, 8)}), which it must learn."
            if model := published.get(script):
                line += f" PaddleOCR publishes {model} for them: name its ONNX file or folder with --pretrained."
            lines.append(line)
        return lines
