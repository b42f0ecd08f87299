"""Let the training labels' spelling settle the characters of which a CTC model is unsure."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from ...errors import UserError
from ..results import Prediction
from .codec import CTCCodec
from .constraints.search import best_alignment

LANGUAGE_MODEL_VERSION = 1
_ORDER, _EDGE = 5, "\n"
_MOST_CHARACTERS = 200_000
_BEAMS, _MOST_CANDIDATES, _LEAST_PROBABILITY = 8, 6, 1e-3


class NGrams:
    """A character's probability after the four before it, with Witten and Bell's interpolation."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = dict(counts)
        self._followers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for gram, count in counts.items():
            for start in range(len(gram)):
                self._followers[gram[start:-1]][gram[-1]] += count
        self.probability = functools.lru_cache(1 << 17)(self._probability)

    @classmethod
    def of(cls, texts: Iterable[str]) -> NGrams:
        return cls(Counter(gram for text in texts for gram in _grams(text)))

    def _probability(self, gram: str) -> float:
        """Of its last character."""
        shorter = self.probability(gram[1:]) if len(gram) > 1 else 1 / (10 * len(self._followers[""]) + 1)
        seen = self._followers.get(gram[:-1])
        if not seen:
            return shorter
        novelty = 2 * len(seen)  # twice the usual, since a few thousand labels leave much unseen
        return (seen[gram[-1]] + novelty * shorter) / (seen.total() + novelty)


def _grams(text: str) -> list[str]:
    padded = f"{_EDGE}{text}{_EDGE}"
    return [padded[max(0, end - _ORDER) : end] for end in range(2, len(padded) + 1)]


def distinct_texts(labels: Iterable[str]) -> list[str]:
    """Evenly thinned to what a model file can hold."""
    texts = sorted(set(labels) - {""})
    return texts[:: 1 + sum(map(len, texts)) // _MOST_CHARACTERS]


def entropies(texts: Sequence[str]) -> tuple[float, float]:
    """In nats a character, on a tenth that is held out: given the characters before it, and without them."""
    model = NGrams.of(text for position, text in enumerate(texts) if position % 10)
    grams = [gram for text in texts[::10] for gram in _grams(text)] or [_EDGE]
    with_context, without = (-fmean(math.log(model.probability(g[start:])) for g in grams) for start in (0, -1))
    return with_context, without


class LanguageModel:
    """A beam search over the lattice. ``description`` is what a model file holds."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        if description["version"] > LANGUAGE_MODEL_VERSION:
            raise UserError("The model's language model is from a newer release. Upgrade ignite_cls.")
        self.description, self._grams = dict(description), NGrams(description["counts"])
        # A usual character then costs nothing, or the search would prefer short readings.
        self._weight, self._bonus = description["weight"], math.exp(description["weight"] * description["entropy"])

    @classmethod
    def learnt(cls, texts: Sequence[str], weight: float) -> LanguageModel:
        """From ``distinct_texts`` in the order of the frames."""
        # Rounded, since a resumed run compares it, maybe on a machine with another logarithm.
        counts, entropy = NGrams.of(texts).counts, round(entropies(texts)[0], 3)
        return cls({"version": LANGUAGE_MODEL_VERSION, "weight": weight, "entropy": entropy, "counts": counts})

    def decode(self, codec: CTCCodec, probabilities: Tensor) -> list[Prediction]:
        readings: list[Prediction] = []
        for frames in probabilities.detach().float().cpu().numpy():
            path = frames.argmax(axis=1)
            greedy = path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist()
            if np.isfinite(frames).all() and (best := self._best(frames, codec.labels)) not in (greedy, None):
                path = best_alignment(frames, best or [])
            peaks = codec.peaks_of(path, frames[np.arange(len(path)), path])
            readings.append(codec.reading(peaks, fmean(peak.confidence for peak in peaks) if peaks else 0.0, len(path)))
        return readings

    def _factor(self, prefix: tuple[int, ...], character: str, labels: Sequence[str]) -> float:
        context = _EDGE + "".join(labels[index - 1] for index in prefix[1 - _ORDER :])
        return self._grams.probability((context + character)[-_ORDER:]) ** self._weight * self._bonus

    def _best(self, frames: np.ndarray, labels: Sequence[str]) -> list[int] | None:
        beams: dict[tuple[int, ...], Sequence[float]] = {(): (1.0, 0.0)}  # ending in a blank, and in a character
        for frame in frames:
            likely = np.flatnonzero(frame[1:] >= _LEAST_PROBABILITY) + 1
            candidates = sorted(zip(frame[likely].tolist(), likely.tolist(), strict=True))[-_MOST_CANDIDATES:]
            grown: defaultdict[tuple[int, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
            for prefix, (in_blank, in_last) in beams.items():
                grown[prefix][0] += (in_blank + in_last) * float(frame[0])
                for probability, index in candidates:
                    repeats = prefix[-1:] == (index,)
                    grown[prefix][1] += in_last * probability * repeats
                    ready = in_blank if repeats else in_blank + in_last
                    grown[(*prefix, index)][1] += ready * probability * self._factor(prefix, labels[index - 1], labels)
            kept = sorted(grown.items(), key=lambda beam: -sum(beam[1]))[:_BEAMS]
            if not (top := sum(kept[0][1])):
                return None
            beams = {prefix: (ends[0] / top, ends[1] / top) for prefix, ends in kept if sum(ends) > 1e-4 * top}
        return list(max(beams, key=lambda prefix: sum(beams[prefix]) * self._factor(prefix, _EDGE, labels)))
