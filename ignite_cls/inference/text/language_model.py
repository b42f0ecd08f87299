"""Let the training labels' spelling settle the characters of which a CTC model is unsure."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ...formats.versions import VERSIONS
from ..postprocessing import as_numpy
from ..results import Prediction
from .constraints.search import best_alignment
from .ctc import CTCDecoding
from .ngrams import EDGE, FEWEST_LABELS, ORDER, NGrams, entropies

_BEAMS, _MOST_CANDIDATES, _LEAST_PROBABILITY = 8, 6, 1e-3
_CLEAR = 0.9
"""A frame's class with this probability stands, whatever the spelling says."""
_LEAST_FAMILIARITY = 0.02
"""No character counts as rarer than this, against a usual one. Otherwise a serial number would lose its letters."""


class LanguageModel:
    """A beam search over the lattice. ``description`` is what a model file holds."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description, self._grams = dict(description), NGrams(description["counts"])
        # A usual character then costs nothing, or the search would prefer short readings.
        self._weight, self._usual = description["weight"], math.exp(-description["entropy"])

    @classmethod
    def learnt(cls, texts: Sequence[str], weight: float) -> LanguageModel:
        """From ``distinct_texts`` in the order of the frames."""
        # Rounded, since a resumed run compares it, maybe on a machine with another logarithm.
        counts, entropy = NGrams.of(texts).counts, round(entropies(texts)[0], 3)
        return cls({"version": VERSIONS["language_model"], "weight": weight, "entropy": entropy, "counts": counts})

    def without_rare_runs(self) -> LanguageModel:
        """One of version 1 has every run of characters, so that it could spell out a single label."""
        counts = {gram: count for gram, count in self._grams.counts.items() if count >= FEWEST_LABELS}
        return LanguageModel(self.description | {"counts": counts})

    def decode(self, codec: CTCDecoding, probabilities: Any) -> list[Prediction]:
        readings: list[Prediction] = []
        for frames in as_numpy(probabilities):
            path = likeliest = frames.argmax(axis=1)
            greedy = path[(path != 0) & (np.diff(path, prepend=0) != 0)].tolist()
            tops = frames.max(axis=1, keepdims=True)
            allowed = np.where((tops >= _CLEAR) & (frames < tops), 0, frames)
            if np.isfinite(frames).all() and (best := self._best(allowed, codec.labels)) not in (greedy, None):
                path = best_alignment(allowed, best or [])
            chosen = frames[np.arange(len(path)), path]
            peaks = codec.peaks_of(path, chosen)
            # A character that was dropped has no confidence of its own to show the doubt.
            is_dropped = (path == 0) & (likeliest != 0)
            doubt = float(np.min(chosen[is_dropped] / tops[is_dropped, 0], initial=1))
            confidence = doubt * fmean(peak.confidence for peak in peaks) if peaks else 0.0
            readings.append(codec.reading(peaks, confidence, len(path)))
        return readings

    def _factor(self, prefix: tuple[int, ...], character: str, labels: Sequence[str]) -> float:
        context = EDGE + "".join(labels[index - 1] for index in prefix[1 - ORDER :])
        familiarity = self._grams.probability((context + character)[-ORDER:]) / self._usual
        return max(familiarity, _LEAST_FAMILIARITY) ** self._weight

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
        return list(max(beams, key=lambda prefix: sum(beams[prefix]) * self._factor(prefix, EDGE, labels)))
