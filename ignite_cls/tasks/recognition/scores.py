"""All recognition scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...handlers.metrics.exact_metric import ExactMetric, undefined
from ...handlers.metrics.text_scores import TextScores
from ..headlines import Headline, Headlines, Ratio
from .losses import Term

SCORES = ("loss", "acc", "norm_edit_dis", "strict_acc", "cer", "wer")
GUIDE_SCORES = ("gtc_acc", "gtc_norm_edit_dis")
_PAIRS_SHOWN = 3


@dataclass
class ScoreOptions:
    ignore_space: bool = True
    is_filter: bool = False
    is_lower: bool = True
    ignored_options = ("with_ratio", "max_len", "max_ratio", "stream")


class Reading(NamedTuple):
    """One batch: for each head the predictions and the references, and the terms of the loss."""

    heads: list[tuple[list[str], list[str]]]
    terms: list[Term]


class _Part(NamedTuple):
    heads: list[Any]
    terms: list[Term]
    pairs: list[tuple[str, str]]


class RecognitionScores(ExactMetric):
    def __init__(
        self, read: Callable[[Any, Any, Sequence[str]], Reading], text: TextScores, has_loss: bool = True
    ) -> None:
        super().__init__()
        self._read, self._text, self._has_loss = read, text, has_loss

    def summarise(self, predictions: Any, targets: Any, labels: Sequence[str] = ()) -> _Part:
        reading = self._read(predictions, targets, labels)
        heads = [self._text.summarise(texts, references, labels) for texts, references in reading.heads]
        return _Part(heads, reading.terms, list(zip(labels[:_PAIRS_SHOWN], reading.heads[0][0], strict=False)))

    def combine(self, parts: list[_Part]) -> dict[str, Any]:
        scores = {"loss": _mean_loss([part.terms for part in parts])} if self._has_loss else {}
        scores |= self._text.combine([part.heads[0] for part in parts])
        if parts and len(parts[0].heads) > 1:
            guide = self._text.combine([part.heads[1] for part in parts])
            scores |= {name: guide[name.removeprefix("gtc_")] for name in GUIDE_SCORES}
        if parts:
            pairs = ";  ".join(f"{truth!r} -> {prediction!r}" for truth, prediction in parts[0].pairs)
            self.examples = f"truth -> prediction:  {pairs}"
        return scores


class TextHeadlines(Headlines):
    shown = ("acc", "strict_acc", "cer")

    def rows(self, part: _Part) -> np.ndarray:
        return np.array(part.heads[0], np.float64)

    def scores(self, decided: np.ndarray) -> dict[str, Headline]:
        distances, edits, lengths, word_edits, words = decided.T
        return {
            "acc": Ratio.share(distances == 0),
            "norm_edit_dis": Ratio(1 - distances, np.ones(len(distances))),
            "strict_acc": Ratio.share(edits == 0),
            "cer": Ratio(edits, lengths, "weights"),
            "wer": Ratio(word_edits, words, "weights"),
        }


def _mean_loss(batches: list[list[Term]]) -> float:
    sums = [(math.fsum(total for total, _ in term), sum(n for _, n in term)) for term in zip(*batches, strict=True)]
    if not sums or not all(count for _, count in sums):
        return undefined("loss", "no label can be encoded and fits the model's frames")
    return sum(total / count for total, count in sums)
