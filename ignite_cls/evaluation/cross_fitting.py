"""Let the validation set both choose the best model and estimate it, without the one flattering the other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine

from ..handlers.core.best_score import direction
from ..handlers.core.evaluators import on_evaluation
from ..handlers.core.handler import Handler
from ..handlers.core.run_state import EvaluationResult
from ..tasks.base import Task
from .estimate import Outcomes
from .scoring import Scorer

_FOLDS = 5
_MOST_VALUES = 1 << 21  # which every resumable checkpoint holds


def folds_of(groups: np.ndarray, count: int = _FOLDS) -> np.ndarray:
    """Each sample's fold. A group stays whole."""
    return np.unique(groups, return_inverse=True)[1] % count


class CrossFitting(Handler):
    """Keeps, for each fifth of the validation groups, its outcomes under the model that the other four would choose.

    Those four also choose its thresholds. So no sample helps to choose what it is scored by, and the fifths together
    estimate what choosing by the whole set gives. All ranks must run it.
    """

    stage = "evaluate"
    is_detachable = True

    def __init__(self, scorer: Scorer, task: Task) -> None:
        self._scorer, self._task = scorer, task
        self._merits: dict[int, float] = {}
        self._kept: dict[int, Outcomes] = {}

    def attach(self, engine: Engine) -> None:
        on_evaluation(engine, self._note)

    @property
    def outcomes(self) -> Outcomes | None:
        """Decided already. None before the first evaluation of a picture that is new to the model."""
        if not self._kept:
            return None
        return Outcomes(*map(np.concatenate, zip(*((x.rows, x.group_ids) for x in self._kept.values()), strict=True)))

    def _note(self, engine: Engine, result: EvaluationResult) -> None:
        headlines, scored = self._task.scoring.headlines(), self._scorer.outcomes.get(next(iter(result.sets)))
        if result.model != "model" or headlines is None or scored is None:
            return
        new = scored.new()
        new = new.keeping(np.arange(len(new.rows)) % (1 + new.rows.size // _MOST_VALUES) == 0)
        folds, metric = folds_of(new.group_ids), self._task.config.metric
        for fold in np.unique(folds).tolist():
            own, others, merit = new.keeping(folds == fold), new.rows[folds != fold], -np.inf
            if len(others):
                scores = headlines.scores(headlines.decided(others, others))
                is_known = metric.main_indicator in scores  # a loss, say, has the first headline stand in for it
                name, mode = (metric.main_indicator, metric.mode) if is_known else (headlines.shown[0], None)
                merit = float(np.nan_to_num(direction(name, mode) * scores[name].value, nan=-np.inf))
            if merit >= self._merits.get(fold, -np.inf):
                self._merits[fold] = merit
                self._kept[fold] = Outcomes(headlines.decided(own.rows, others), own.group_ids)

    def state_dict(self) -> dict[str, Any]:
        kept = {fold: [*map(torch.from_numpy, (each.rows, each.group_ids))] for fold, each in self._kept.items()}
        return {"merits": self._merits, "kept": kept}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._merits = dict(state["merits"])
        self._kept = {fold: Outcomes(rows.numpy(), groups.numpy()) for fold, (rows, groups) in state["kept"].items()}
