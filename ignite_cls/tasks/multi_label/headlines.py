"""A multi-label model's headline scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...handlers.metrics.class_scores import Counts
from ...handlers.metrics.detection_scores import column_average_precisions
from ..headlines import Headline, Headlines, Ratio, Statistic
from ..targets import RateTarget
from .scores import best_thresholds


@dataclass
class LabelHeadlines(Headlines):
    """A row has the logits, the true labels and, once it is decided, the given ones."""

    thresholds: np.ndarray
    target: RateTarget
    shown = ("map", "f1", "acc")

    def rows(self, part: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return np.hstack(part).astype(np.float32)

    def decided(self, rows: np.ndarray, chosen_on: np.ndarray | None = None) -> np.ndarray:
        thresholds = self.thresholds
        if chosen_on is not None:
            logits, actual = np.hsplit(chosen_on, 2)
            thresholds = best_thresholds(logits, actual == 1, self.target)
        return np.hstack([rows, np.hsplit(rows, 2)[0] >= thresholds])

    def scores(self, decided: np.ndarray) -> dict[str, Headline]:
        logits, *flags = np.hsplit(decided, 3)
        actual, given = (each == 1 for each in flags)
        by_label = (actual / actual.sum(axis=0).clip(1)).sum(axis=1)

        def mean_precision(kept: np.ndarray) -> float:
            return float(column_average_precisions(logits[kept], actual[kept]).mean())

        def macro(name: str, kept: np.ndarray) -> float:
            return float(Counts.of_labels(given[kept], actual[kept]).per_class(name).mean())

        return {
            "map": Statistic(mean_precision, by_label),
            **{name: Statistic(partial(macro, name), by_label) for name in ("f1", "precision", "recall")},
            "micro_f1": Ratio(2 * (given & actual).sum(axis=1), given.sum(axis=1) + actual.sum(axis=1), "weights"),
            "acc": Ratio.share((given == actual).all(axis=1)),
        }

    def recall_of(self, decided: np.ndarray, label: int) -> Ratio:
        _, actual, given = np.hsplit(decided, 3)
        return Ratio.share(given[:, label] == 1, actual[:, label] == 1)
