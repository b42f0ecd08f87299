"""Runs of characters that many labels share. A model file holds their counts, and nothing of any single label."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

ORDER, EDGE = 5, "\n"
FEWEST_LABELS = 10
"""A run of characters is kept only if so many different labels have it."""
_MOST_CHARACTERS = 200_000


class NGrams:
    """A character's probability after the four before it, with Witten and Bell's interpolation.

    Args:
        counts: Of runs of every length up to ``ORDER``. The rare ones may be missing.
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = dict(counts)
        self._followers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for gram, count in counts.items():
            self._followers[gram[:-1]][gram[-1]] = count
        self.probability = functools.lru_cache(1 << 17)(self._probability)

    @classmethod
    def of(cls, texts: Iterable[str]) -> NGrams:
        counts, labels = Counter[str](), Counter[str]()
        for text in set(texts):
            own = Counter(gram[start:] for gram in grams_of(text) for start in range(len(gram)))
            counts.update(own)
            labels.update(own.keys())
        return cls({gram: counts[gram] for gram in sorted(counts) if labels[gram] >= FEWEST_LABELS})

    def _probability(self, gram: str) -> float:
        """Of its last character."""
        shorter = self.probability(gram[1:]) if len(gram) > 1 else 1 / (10 * len(self._followers[""]) + 1)
        seen = self._followers.get(gram[:-1])
        if not seen:
            return shorter
        forgotten = max(0, self.counts.get(gram[:-1], 0) - seen.total())  # followers too rare to be kept
        novelty = 2 * len(seen) + forgotten  # twice the usual, since a few thousand labels leave much unseen
        return (seen[gram[-1]] + novelty * shorter) / (seen.total() + novelty)


def grams_of(text: str) -> list[str]:
    """For each character, and for the end: the longest run that ends with it."""
    padded = f"{EDGE}{text}{EDGE}"
    return [padded[max(0, end - ORDER) : end] for end in range(2, len(padded) + 1)]


def distinct_texts(labels: Iterable[str]) -> list[str]:
    """Evenly thinned to what is quick to count."""
    texts = sorted(set(labels) - {""})
    return texts[:: 1 + sum(map(len, texts)) // _MOST_CHARACTERS]


def entropies(texts: Sequence[str]) -> tuple[float, float]:
    """In nats a character, on a tenth that is held out: given the characters before it, and without them."""
    model = NGrams.of(text for position, text in enumerate(texts) if position % 10)
    grams = [gram for text in texts[::10] for gram in grams_of(text)] or [EDGE]
    with_context, without = (-fmean(math.log(model.probability(g[start:])) for g in grams) for start in (0, -1))
    return with_context, without
