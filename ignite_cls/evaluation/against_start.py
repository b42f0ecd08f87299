"""Count the samples that training has fixed and broken."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from ignite.engine import Engine

from ..handlers.core.evaluators import on_evaluation
from ..handlers.core.handler import Handler
from ..handlers.core.run_state import EvaluationResult
from ..tasks.base import Task
from .scoring import Scorer


class AgainstStart(Handler):
    """Adds ``fixed`` and ``broken`` to each set's scores: how many answers are newly right and wrong since step 0."""

    stage = "evaluate"
    is_detachable = True

    def __init__(self, scorer: Scorer, task: Task) -> None:
        self._scorer, self._task = scorer, task
        self._wrong_at_start: dict[str, list[int]] = {}

    def attach(self, engine: Engine) -> None:
        on_evaluation(engine, self._compare)

    def _compare(self, engine: Engine, result: EvaluationResult) -> None:
        headlines = self._task.scoring.headlines()
        for name, scores in result.sets.items():
            outcomes = self._scorer.outcomes.get(name)
            if headlines is None or outcomes is None or outcomes.ids is None:
                continue
            is_wrong = ~headlines.are_right(headlines.decided(outcomes.rows))
            if engine.state.iteration == 0:
                self._wrong_at_start[name] = outcomes.ids[is_wrong].tolist()
            elif name in self._wrong_at_start:
                was_wrong = np.isin(outcomes.ids, self._wrong_at_start[name])
                scores.update(fixed=int((was_wrong & ~is_wrong).sum()), broken=int((is_wrong & ~was_wrong).sum()))

    def state_dict(self) -> dict[str, Any]:
        return {"wrong": self._wrong_at_start}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._wrong_at_start = dict(state["wrong"])
