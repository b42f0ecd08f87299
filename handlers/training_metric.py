"""A score of the training batch, beside the loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ignite.engine import Engine

from .core.handler import Handler
from .core.run_state import run_state


class TrainingMetric(Handler):
    """Adds ``score_batch(engine.state.output)`` to what the loggers write.

    Only a batch that is logged gets scored, so the other steps do not wait for the device.

    Example:
        >>> trainer = Engine(lambda engine, batch: {"loss": 1.0, "correct": [1, 0]})
        >>> TrainingMetric(lambda output: {"acc": sum(output["correct"]) / 2}).attach(trainer)
        >>> _ = trainer.run([0])
        >>> run_state(trainer).gauges[0]()
        {'acc': 0.5}
    """

    stage = "evaluate"
    is_detachable = True

    def __init__(self, score_batch: Callable[[Any], Mapping[str, float]]) -> None:
        self._score_batch = score_batch
        self._scored: tuple[int, Mapping[str, float]] = (-1, {})

    def attach(self, engine: Engine) -> None:
        super().attach(engine)

        def gauge() -> Mapping[str, float]:
            if self._scored[0] != engine.state.iteration:
                self._scored = (engine.state.iteration, self._score_batch(engine.state.output))
            return self._scored[1]

        run_state(engine).gauges.append(gauge)
