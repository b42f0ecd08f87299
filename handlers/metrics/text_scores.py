"""Metrics of recognised text."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, Literal

from rapidfuzz.distance import Levenshtein

from .exact_metric import Device, ExactMetric, undefined

_NOT_ALPHANUMERIC = re.compile("[^0-9A-Za-z]")


class TextScores(ExactMetric):
    """Scores ``(predictions, references)`` or ``(predictions, references, raw labels)``, all lists of strings.

    ``acc`` and ``norm_edit_dis`` compare normalised strings as OpenOCR's ``RecMetric`` does, down to its division by
    n + 1e-5. ``strict_acc``, ``cer`` and ``wer`` compare the prediction, untouched, with the raw label.

    Args:
        ignore_space: Remove spaces first.
        is_filter: Keep only ASCII letters and digits. Wrong for other scripts, whose strings all become equal.
        is_lower: Ignore case.
        normal_form: Bring all text to this Unicode form first, so that an accent counts the same however it is stored.

    Example:
        >>> metric = TextScores()
        >>> metric.update((["exit", "stop"], ["EXIT", "stop"]))
        >>> scores = metric.compute()
        >>> round(scores["acc"], 4), scores["strict_acc"], scores["cer"]
        (1.0, 0.5, 0.5)
    """

    def __init__(
        self,
        output_transform: Callable[[Any], Any] = lambda output: output,
        ignore_space: bool = True,
        is_filter: bool = False,
        is_lower: bool = True,
        normal_form: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None,
        device: Device = "cpu",
    ) -> None:
        super().__init__(output_transform, device)
        self.ignore_space, self.is_filter, self.is_lower = ignore_space, is_filter, is_lower
        self.normal_form = normal_form

    def _in_form(self, text: str) -> str:
        return unicodedata.normalize(self.normal_form, text) if self.normal_form else text

    def normalise(self, text: str) -> str:
        if self.ignore_space:
            text = text.replace(" ", "")
        if self.is_filter:
            text = _NOT_ALPHANUMERIC.sub("", text)
        return text.lower() if self.is_lower else text

    def summarise(
        self, predictions: Sequence[str], targets: Sequence[str], raw_labels: Sequence[str] | None = None
    ) -> list[tuple[float, int, int, int, int]]:
        columns = predictions, targets, targets if raw_labels is None else raw_labels
        rows = zip(*(map(self._in_form, column) for column in columns), strict=True)
        return [
            (
                Levenshtein.normalized_distance(self.normalise(prediction), self.normalise(reference)),
                Levenshtein.distance(prediction, raw),
                len(raw),
                Levenshtein.distance(prediction.split(), raw.split()),
                len(raw.split()),
            )
            for prediction, reference, raw in rows
        ]

    def combine(self, parts: list[list[tuple[float, int, int, int, int]]]) -> dict[str, float]:
        rows = [row for part in parts for row in part]
        if not rows:
            nothing = undefined("Every text score", "there are no samples")
            return dict.fromkeys(("acc", "norm_edit_dis", "strict_acc", "cer", "wer"), nothing) | {"num_samples": 0}
        distances, edits, lengths, word_edits, words = zip(*rows, strict=True)
        return {
            "acc": distances.count(0) / (len(rows) + 1e-5),
            "norm_edit_dis": 1 - math.fsum(distances) / (len(rows) + 1e-5),
            "strict_acc": edits.count(0) / len(rows),
            "cer": sum(edits) / sum(lengths) if any(lengths) else undefined("cer", "every label is empty"),
            "wer": sum(word_edits) / sum(words) if any(words) else undefined("wer", "no label has a word"),
            "num_samples": len(rows),
        }
