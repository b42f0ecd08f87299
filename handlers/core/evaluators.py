"""Where scores come from: the ``Evaluation`` handler, a separate evaluator, or the engine's own metrics."""

from __future__ import annotations

import gc
import inspect
import logging
from collections.abc import Callable, Iterator
from typing import Any

from ignite.engine import Engine, Events
from ignite.metrics import Metric

from .events import EvaluationEvents, at_epoch_end, on_step_end
from .run_state import EvaluationResult, Scores, run_state

logger = logging.getLogger(__name__)


def on_evaluation(
    engine: Engine,
    callback: Callable[[Engine, EvaluationResult], None],
    event: EvaluationEvents = EvaluationEvents.SCORED,
) -> None:
    """Call back with each result of the ``Evaluation`` handler.

    Without that handler, the result is the metrics of an evaluator that has run at this step, or else the engine's own
    ``state.metrics`` at the end of an epoch.
    """

    def relay(engine: Engine) -> None:
        result = run_state(engine).evaluation
        assert result is not None
        callback(engine, result)

    _own_scores(engine)
    engine.add_event_handler(event, relay)


def follow_evaluator(engine: Engine, evaluator: Engine) -> None:
    """Take scores from this evaluator, and from no other."""
    _own_scores(engine).named = evaluator


def running_metrics(engine: Engine) -> Scores:
    """Those that follow the training batches, such as a ``RunningAverage`` of the loss."""
    names = set(_attached_metrics(engine, Events.ITERATION_COMPLETED))
    return {name: value for name, value in engine.state.metrics.items() if name in names}


def _attached_metrics(engine: Engine, event: Events) -> Iterator[str]:
    for handler, arguments, _ in engine._event_handlers.get(event, ()):  # Ignite has no public way to list them
        method = inspect.unwrap(handler)
        if isinstance(getattr(method, "__self__", None), Metric) and method.__name__ == "completed":
            yield arguments[-1]


def _own_scores(engine: Engine) -> _OwnScores:
    attributes = vars(engine.state)
    if "own_scores" not in attributes:
        attributes["own_scores"] = _OwnScores(engine)
    return attributes["own_scores"]


class _OwnScores:
    """Publishes the scores that the user's own code makes, once a step and after that code has run."""

    def __init__(self, engine: Engine) -> None:
        self.named: Engine | None = None
        self._engine, self._listening = engine, list[Any]()
        self._runs: list[tuple[int, Scores]] = []
        self._scored_elsewhere: set[str] = set()
        self._has_evaluator, self._published_step = False, -1
        engine.register_events(*EvaluationEvents)
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.COMPLETED, self._stop_listening)

    def _start(self, engine: Engine) -> None:
        run = run_state(engine)
        if run.has_evaluation:
            return
        if run.publish_scores is None:
            run.publish_scores = self._publish
            on_step_end(engine, self._publish)  # attached now, to follow the handler that runs the evaluator
        elif engine.state.iteration == 0 and engine.state.max_epochs == 1 and run.first_warning("evaluator"):
            logger.warning(
                "Handlers that watch scores are attached to an engine that starts again each time, like an evaluator. "
                "They stop, save and count steps of that engine. Attach them to the trainer."
            )
        self._stop_listening(engine)
        self._published_step = -1
        for evaluator in [self.named] if self.named else [] if run.fires_step_events else _other_engines(engine):
            self._scored_elsewhere.update(_attached_metrics(evaluator, Events.EPOCH_COMPLETED))
            self._listening.append(evaluator.add_event_handler(Events.COMPLETED, self._note))

    def _stop_listening(self, engine: Engine) -> None:
        while self._listening:
            self._listening.pop().remove()

    def _note(self, evaluator: Engine) -> None:
        if evaluator.state.metrics:
            self._runs.append((self._engine.state.iteration, dict(evaluator.state.metrics)))

    def _publish(self, _: Engine | None = None) -> None:
        engine, run = self._engine, run_state(self._engine)
        runs = [scores for step, scores in self._runs if step == engine.state.iteration]
        self._runs.clear()
        is_due = runs or (at_epoch_end(engine) and not self._has_evaluator and not self.named)
        if not is_due or self._published_step == engine.state.iteration:
            return
        self._published_step, self._has_evaluator = engine.state.iteration, self._has_evaluator or bool(runs)
        running = running_metrics(engine)
        own = {name: value for name, value in engine.state.metrics.items() if name not in running}
        scores = own | runs[-1] if runs else own
        if len(runs) > 1:
            scores = runs[-1] | own  # whatever the user has copied over is their choice
            if runs[-1].keys() - own.keys() and run.first_warning("several evaluations"):
                logger.warning(
                    "%d evaluations ran at one step, and the last one counts. To choose, give the validation data an "
                    "evaluator of its own, and pass it to attach_all(trainer, ..., evaluator=).",
                    len(runs),
                )
        # A running average may be watched, but is no evaluation to log.
        watchable = {name: value for name, value in running.items() if name not in self._scored_elsewhere} | scores
        for event, offered in ((EvaluationEvents.SCORED, watchable), (EvaluationEvents.SELECTED, scores)):
            if offered:
                run.evaluation, last_event = EvaluationResult("model", {"eval": offered}), engine.last_event_name
                engine.fire_event(event)
                engine.last_event_name = last_event


def _other_engines(engine: Engine) -> list[Engine]:
    """Ignite keeps no list of its engines, and a trainer does not know which ones its handlers run."""
    return [each for each in gc.get_objects() if issubclass(type(each), Engine) and each is not engine]
