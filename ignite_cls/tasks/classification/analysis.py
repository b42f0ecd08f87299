"""What a classifier gets wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from ...handlers.metrics.auroc import class_aurocs
from ...handlers.metrics.class_scores import Decisions
from ...handlers.metrics.detection_scores import ThresholdSweep
from ...html.charts import Line, line_chart, matrix_chart
from ...html.page import Chart, Table
from ..results import Analysis, SampleResult

_CLASSES_IN_MATRIX, _CLASSES_IN_CURVES, _PAIRS_LISTED = 20, 5, 50


class ClassAnalysis(Analysis):
    def __init__(self, samples: Sequence[SampleResult], labels: Sequence[str], positive: str | None) -> None:
        super().__init__(samples)
        index = {label: position for position, label in enumerate(labels)}
        self._labels, self._positive = labels, index.get(positive or "")
        self._logits = np.stack([sample.logits for sample in samples if sample.logits is not None])
        predicted, actual = np.array([(index[sample.prediction], index[sample.truth]) for sample in samples]).T
        self._decisions = Decisions(predicted, actual, len(labels))

    def parts(self) -> list[Chart | Table]:
        decisions, labels = self._decisions, self._labels
        areas, support = class_aurocs([self._logits], decisions.actual), decisions.support()
        precision, recall, f1 = (decisions.per_class(name) for name in ("precision", "recall", "f1"))
        worst_first = [k for k in np.argsort(f1, kind="stable").tolist() if support[k]]
        rows = [(labels[k], int(support[k]), precision[k], recall[k], f1[k], areas[k]) for k in worst_first]
        mistakes = Counter(
            pair
            for pair in zip(decisions.actual.tolist(), decisions.predicted.tolist(), strict=True)
            if pair[0] != pair[1]
        )
        pairs = [(labels[true], labels[said], count) for (true, said), count in mistakes.most_common(_PAIRS_LISTED)]
        return [
            self._matrix(mistakes),
            *self._curves([k for k in worst_first if not np.isnan(areas[k])]),
            Table("Classes, worst F1 first", ("class", "n", "prec.", "recall", "F1", "AUROC"), rows),
            Table("Commonest confusions", ("true", "predicted", "count"), pairs),
        ]

    def _matrix(self, mistakes: Counter[tuple[int, int]]) -> Chart:
        decisions, count = self._decisions, len(self._labels)
        confused = dict.fromkeys([*(k for pair, _ in mistakes.most_common() for k in pair), *range(count)])
        shown = sorted(list(confused)[:_CLASSES_IN_MATRIX])
        position = np.full(count, len(shown))  # all other classes share a last row and column, which is cut off
        position[shown] = range(len(shown))
        counts = Decisions(position[decisions.predicted], position[decisions.actual], len(shown) + 1).confusion()
        title = "Confusion matrix" + (
            f": the {len(shown)} most confused of {count:,} classes" if len(shown) < count else ""
        )
        return matrix_chart(title, counts[:-1, :-1], decisions.support()[shown], [self._labels[k] for k in shown])

    def _curves(self, worst_first: list[int]) -> list[Chart]:
        if not worst_first:
            return []
        chosen = worst_first[:_CLASSES_IN_CURVES] if self._positive is None else [self._positive]
        suffix = (
            f": the {len(chosen)} weakest classes" if self._positive is None and len(chosen) < len(worst_first) else ""
        )
        probabilities, rocs, precisions = torch.from_numpy(self._logits).double().softmax(dim=1).numpy(), [], []
        for k in chosen:
            sweep = ThresholdSweep(probabilities[:, k], self._decisions.actual == k)
            rocs.append(Line(self._labels[k], *sweep.roc_curve()))
            precisions.append(Line(self._labels[k], *sweep.precision_curve()))
        suffix = suffix or ("" if self._positive is None else f" of {self._labels[self._positive]}")
        return [
            line_chart(f"ROC{suffix}", rocs, "false-positive rate", "true-positive rate", diagonal=True),
            line_chart(f"Precision-recall{suffix}", precisions, "recall", "precision"),
        ]
