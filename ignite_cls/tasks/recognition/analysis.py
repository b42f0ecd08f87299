"""What a recogniser gets wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from ...html.charts import bar_chart
from ...html.page import Chart, Table
from ..results import Analysis, SampleResult

_LONGEST_SHOWN, _CONFUSIONS_LISTED = 14, 50


class TextAnalysis(Analysis):
    """``compared`` holds each sample's truth and reading as ``acc`` compares them."""

    def __init__(self, samples: Sequence[SampleResult], compared: Sequence[tuple[str, str]], lower_case: bool) -> None:
        if lower_case and any(sample.truth != sample.truth.lower() for sample in samples):
            self.note = (
                "This model writes no capitals. acc ignores case, but strict_acc, cer and wer compare with the labels "
                "as they are, so each capital counts as an error there."
            )
        self._compared = compared
        self.is_right = [truth == reading for truth, reading in compared]

    def parts(self) -> list[Chart | Table]:
        totals, right, confusions = Counter[int](), Counter[int](), Counter[tuple[str, str]]()
        for truth, reading in self._compared:
            length = min(len(truth), _LONGEST_SHOWN)
            totals[length] += 1
            right[length] += truth == reading
            for edit in Levenshtein.editops(truth, reading):
                was = "(nothing)" if edit.tag == "insert" else _visible(truth[edit.src_pos])
                confusions[was, "(nothing)" if edit.tag == "delete" else _visible(reading[edit.dest_pos])] += 1
        lengths = sorted(totals)
        shares = [right[length] / totals[length] for length in lengths]
        names = [f"{length}+" if length == _LONGEST_SHOWN else str(length) for length in lengths]
        notes = [f"{share:.0%} of {totals[length]:,}" for share, length in zip(shares, lengths, strict=True)]
        rows = [(*pair, count) for pair, count in confusions.most_common(_CONFUSIONS_LISTED)]
        return [
            bar_chart("Accuracy by length", names, shares, notes, "share read correctly"),
            Table("Character confusions", ("true", "read as", "count"), rows),
        ]


def _visible(character: str) -> str:
    return "(space)" if character == " " else character if character.isprintable() else ascii(character)
