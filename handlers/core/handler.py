"""What our handlers share, and the order in which they are attached."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine, Events

from .collective import rank
from .evaluators import follow_evaluator
from .events import STAGES
from .run_state import run_state

logger = logging.getLogger(__name__)


class Handler:
    """A handler need not derive from this. One without state has an empty one, as Ignite's ``Checkpoint`` needs."""

    def attach(self, engine: Engine) -> None:
        attached = run_state(engine).handlers
        if not attached:
            engine.add_event_handler(Events.STARTED, warn_of_lost_position)
        # Other pairs act on different events, or only read.
        needs_result = ("checkpoint", *["evaluate"] * (stage_of(self) == "average"))
        early = [other for other in attached if stage_of(self) != stage_of(other) in needs_result]
        if early and rank() == 0 and not hasattr(type(self), "__iter__"):
            logger.warning(
                "%s is attached after %s, which will therefore see it a step late. Attach it first, or use attach_all.",
                *(type(self).__name__, type(early[0]).__name__),
            )
        attached.append(self)

    def state_dict(self) -> Mapping[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        pass


def stage_of(handler: object) -> str:
    """Of a handler or of its class."""
    return getattr(handler if isinstance(handler, type) else type(handler), "stage", "log")


def attach_all(engine: Engine, *handlers: Any, evaluator: Engine | None = None) -> None:
    """Attach the handlers in the order of their ``stage``, whatever the order given.

    Args:
        evaluator: The engine whose metrics count as the evaluation, where several run during training.

    Example:
        >>> from ignite_cls.handlers import EarlyStopping, TimeLimit
        >>> trainer, evaluator = Engine(lambda engine, batch: 1.0), Engine(lambda engine, batch: None)
        >>> _ = evaluator.add_event_handler(Events.COMPLETED, lambda engine: engine.state.metrics.update(mse=0.5))
        >>> _ = trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run([0]))
        >>> attach_all(trainer, EarlyStopping(2, "mse"), TimeLimit(60), evaluator=evaluator)
        >>> trainer.run([0], max_epochs=10).epoch
        3
    """
    if evaluator is not None:
        follow_evaluator(engine, evaluator)
    for handler in sorted(handlers, key=lambda handler: STAGES.index(stage_of(handler))):
        handler.attach(engine)


def warn_of_lost_position(engine: Engine) -> None:
    run, state = run_state(engine), engine.state
    done = state.iteration % state.epoch_length if state.epoch_length else 0
    if done and not run.has_resumable_data and run.first_warning("position"):
        logger.warning(
            "The run resumes in mid-epoch, after batch %d of %d, but a plain loader starts again from its first batch. "
            "For an exact resume, attach a ResumableLoader and run on that.",
            *(done, state.epoch_length),
        )
