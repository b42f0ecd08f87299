"""A classifier's headline scores."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...handlers.metrics.auroc import column_aurocs
from ...handlers.metrics.class_scores import Decisions
from ...handlers.metrics.detection_scores import ThresholdSweep
from ...inference.detector import Detector
from ..headlines import Headline, Headlines, Ratio, Statistic
from ..targets import RateTarget

_ACTUAL, _PREDICTED, _LOG_ODDS, _IF_FLAGGED, _IF_NOT = range(5)


@dataclass
class ClassHeadlines(Headlines):
    class_count: int
    detector: Detector | None
    threshold: float | None
    target: RateTarget

    def __post_init__(self) -> None:
        self.shown = ("acc", "balanced_acc", *(("tpr", "fpr") if self.detector else ()))

    def rows(self, part: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        logits, classes = part
        columns = [classes, logits.argmax(axis=1)]
        if self.detector:
            columns += [self.detector.log_odds(logits), *(self.detector.likeliest(logits, x) for x in (True, False))]
        elif self.class_count == 2:
            columns.append(logits[:, 1].astype(np.float64) - logits[:, 0])
        return np.column_stack(columns).astype(np.float64)

    def _is_positive(self, classes: np.ndarray) -> np.ndarray:
        return self.detector.is_positive[classes.astype(int)] if self.detector else classes == 1

    def decided(self, rows: np.ndarray, chosen_on: np.ndarray | None = None) -> np.ndarray:
        threshold = self.threshold if self.detector else None
        if self.detector and chosen_on is not None:
            sweep = ThresholdSweep(chosen_on[:, _LOG_ODDS], self._is_positive(chosen_on[:, _ACTUAL]))
            threshold = self.target.threshold_of(sweep) if sweep.is_defined else None
        if threshold is None:
            return rows
        decided = rows.copy()
        decided[:, _PREDICTED] = np.where(rows[:, _LOG_ODDS] >= threshold, rows[:, _IF_FLAGGED], rows[:, _IF_NOT])
        return decided

    def scores(self, decided: np.ndarray) -> dict[str, Headline]:
        actual, predicted = decided[:, _ACTUAL].astype(int), decided[:, _PREDICTED].astype(int)
        by_class = 1 / np.bincount(actual)[actual]

        def macro(name: str, kept: np.ndarray) -> float:
            return Decisions(predicted[kept], actual[kept], self.class_count).macro(name)

        scores: dict[str, Headline] = {
            "acc": Ratio.share(actual == predicted),
            # A rare class may be a single group, whose samples are all right or all wrong together.
            "balanced_acc": Ratio((actual == predicted) * by_class, by_class, "groups"),
            **{name: Statistic(partial(macro, name), by_class) for name in ("precision", "recall", "f1")},
        }
        if self.class_count == 2:
            scores["auroc"] = Statistic(partial(self._auroc, decided), by_class)
        if self.detector:
            is_flagged, is_positive = self._is_positive(predicted), self._is_positive(actual)
            scores |= {"tpr": Ratio.share(is_flagged, is_positive), "fpr": Ratio.share(is_flagged, ~is_positive)}
        return scores

    def _auroc(self, decided: np.ndarray, kept: np.ndarray) -> float:
        is_positive = self._is_positive(decided[kept, _ACTUAL])
        if is_positive.all() or not is_positive.any():
            return math.nan
        return float(column_aurocs(decided[kept, _LOG_ODDS, None], is_positive[:, None])[0])

    def recall_of(self, decided: np.ndarray, label: int) -> Ratio:
        return Ratio.share(decided[:, _PREDICTED] == label, decided[:, _ACTUAL] == label)
