"""Stop when the score no longer improves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine

from .core.best_score import Mode, WatchedScore, direction, score_of
from .core.handler import Handler
from .core.limits import require_range
from .core.run_state import EvaluationResult
from .core.stopping import agree_on_stops, request_stop


class EarlyStopping(Handler):
    """Ends the run after ``patience`` evaluations in a row that did not beat the best by more than ``min_delta``.

    Attach it to the trainer. It watches the ``Evaluation`` handler, a separate evaluator, or the engine's own metrics.
    Unlike Ignite's, it keeps its count over a resume and does not take NaN for progress.

    Example:
        >>> trainer = Engine(lambda engine, batch: engine.state.metrics.update(acc=0.5))
        >>> EarlyStopping(patience=2, metric="acc").attach(trainer)
        >>> trainer.run([0], max_epochs=10).epoch
        3
    """

    stage = "stop"
    changeable_options = ("patience", "metric", "mode", "min_delta")
    ends_runs = True

    def __init__(self, patience: int, metric: str = "acc", mode: Mode | None = None, min_delta: float = 0.0) -> None:
        require_range(1, patience=patience)
        require_range(0, min_delta=min_delta)
        self.patience, self.metric, self.min_delta = patience, metric, min_delta
        self._direction = direction(metric, mode)
        self._best: float | None = None
        self._stale_evaluations = 0

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        agree_on_stops(engine)
        WatchedScore("EarlyStopping", self.metric, self._count).attach(engine)

    def _count(self, engine: Engine, result: EvaluationResult) -> None:
        if result.model != "model":
            return
        score = score_of(result.scores, self.metric)
        if score is not None and (self._best is None or self._direction * (score - self._best) > self.min_delta):
            self._best, self._stale_evaluations = score, 0
            return
        self._stale_evaluations += 1
        if self._stale_evaluations >= self.patience:
            request_stop(engine, f"early stopping, as {self.metric} has not improved in {self.patience} evaluations")

    def state_dict(self) -> dict[str, Any]:
        return {"metric": self.metric, "best": self._best, "stale_evaluations": self._stale_evaluations}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("metric", self.metric) == self.metric:  # the best of another score says nothing about this one
            self._best, self._stale_evaluations = state["best"], state["stale_evaluations"]
