"""What a multi-label model gets wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ...handlers.metrics.detection_scores import ThresholdSweep
from ...html.charts import Line, bar_chart, line_chart
from ...html.page import Chart, Table
from ..results import Analysis, SampleResult
from .labels import TagIndex
from .scores import scores_by_label

_LABELS_IN_CURVES, _LABELS_IN_BARS = 5, 12


class LabelAnalysis(Analysis):
    note = (
        "acc is the share of images with all labels right. The thresholds were chosen on validation data, "
        "so there they flatter F1, precision, recall and acc a little."
    )

    def __init__(
        self, samples: Sequence[SampleResult], labels: Sequence[str], index: TagIndex, thresholds: np.ndarray
    ) -> None:
        super().__init__(samples)
        self._labels, self._thresholds = labels, thresholds
        self._logits = np.stack([sample.logits for sample in samples if sample.logits is not None])
        self._actual = index([sample.truth for sample in samples]).numpy() == 1
        self._predicted = self._logits >= thresholds

    def parts(self) -> list[Chart | Table]:
        labels, scores = self._labels, scores_by_label(self._logits, self._actual, self._predicted)
        precisions = scores["average_precision"]
        worst_first = [k for k in np.argsort(precisions, kind="stable").tolist() if scores["support"][k]]
        columns = {
            "n": scores["support"],
            "AP": precisions,
            "AUROC": scores["auroc"],
            "threshold": expit(self._thresholds),
            "precision": scores["precision"],
            "recall": scores["recall"],
            "F1": scores["f1"],
            "missed": (self._actual & ~self._predicted).sum(axis=0),
            "false": (self._predicted & ~self._actual).sum(axis=0),
        }
        rows = [(labels[k], *(column[k].item() for column in columns.values())) for k in worst_first]
        table = Table("Labels, worst average precision first", ("label", *columns), rows, is_wide=True)
        if not worst_first or not np.isfinite(self._logits).all():
            return [table]
        curves = [
            Line(labels[k], *ThresholdSweep(self._logits[:, k], self._actual[:, k]).precision_curve())
            for k in worst_first[:_LABELS_IN_CURVES]
        ]
        shown = worst_first[:_LABELS_IN_BARS]
        values = precisions[shown].tolist()
        return [
            line_chart("Precision-recall of the weakest labels", curves, "recall", "precision"),
            bar_chart("The weakest labels", [labels[k] for k in shown], values, [f"{v:.3f}" for v in values], "AP"),
            table,
        ]
