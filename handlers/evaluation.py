"""Decide when to evaluate, and tell the other handlers the result."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from ignite.engine import Engine, Events
from torch import nn

from .core.collective import bare_module, broadcast_buffers
from .core.events import EvaluationEvents, Trigger, TriggerSpec, at_epoch_end, on_step_end
from .core.handler import Handler
from .core.plain_values import plain
from .core.run_state import EvaluationResult, run_state


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Afterwards every layer is back in its own mode, so one that was held in evaluation mode stays there."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, was_training in modes:
            layer.training = was_training


class Evaluation(Handler):
    """Evaluates the model and its averages by step, by epoch and at the end, but never twice at one step.

    All ranks must run it. A run that a signal stops is not evaluated: its time is needed for saving.

    Args:
        evaluate: Takes a module in evaluation mode and returns its scores, or ``{set name: scores}``. Or an
            Ignite evaluator of the model, for which an average's weights are put into the model while it runs.
        loader: The evaluator's data.
        every_steps: ``every`` or ``[start, every]``.
        every_epochs: The same, in epochs.
        at_start: Also score the model before its first step.

    Example:
        >>> trainer = Engine(lambda engine, batch: None)
        >>> def evaluate(module):
        ...     print("step", trainer.state.iteration)
        ...     return {"acc": 0.5}
        >>> Evaluation(nn.Linear(1, 1), evaluate, every_steps=4, every_epochs=2).attach(trainer)
        >>> _ = trainer.run(range(2), max_epochs=3)
        step 4
        step 6
    """

    stage = "evaluate"
    changeable_options = ("every_steps", "every_epochs", "at_start")

    def __init__(
        self,
        model: nn.Module,
        evaluate: Callable[[nn.Module], Mapping[str, Any]] | Engine,
        every_steps: TriggerSpec = None,
        every_epochs: TriggerSpec = 1,
        at_start: bool = False,
        *,
        loader: Iterable[Any] | None = None,
    ) -> None:
        is_evaluator = isinstance(evaluate, Engine)
        if (
            not isinstance(model, nn.Module)
            or is_evaluator != (loader is not None)
            or not (is_evaluator or callable(evaluate))
        ):
            raise ValueError("call Evaluation(model, function), or Evaluation(model, evaluator, loader=loader)")
        self._model, self._at_start = bare_module(model), at_start
        self._evaluate = partial(self._run_evaluator, evaluate, loader) if isinstance(evaluate, Engine) else evaluate
        self._by_step, self._by_epoch = Trigger.parse(every_steps), Trigger.parse(every_epochs)
        self._evaluated_step = -1

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        run_state(engine).has_evaluation = True
        engine.register_events(*EvaluationEvents)
        # Not on STARTED, where the loggers that come after this handler have yet to open their files.
        engine.add_event_handler(Events.EPOCH_STARTED, self._before_first_step)
        on_step_end(engine, self._if_due)
        engine.add_event_handler(Events.COMPLETED, self._at_end)

    def _before_first_step(self, engine: Engine) -> None:
        if self._at_start and engine.state.iteration == 0:
            self._run(engine)

    def _if_due(self, engine: Engine) -> None:
        state = engine.state
        if self._by_step.fires(state.iteration) or (at_epoch_end(engine) and self._by_epoch.fires(state.epoch)):
            self._run(engine)

    def _at_end(self, engine: Engine) -> None:
        stop = run_state(engine).stop
        if stop is None or stop.signal is None:
            self._run(engine)

    def _run(self, engine: Engine) -> None:
        if engine.state.iteration == self._evaluated_step:
            return
        self._evaluated_step = engine.state.iteration
        run = run_state(engine)
        run.evaluated_step = engine.state.iteration
        for name, module in {"model": self._model, **run.averages}.items():
            started = time.perf_counter()
            broadcast_buffers(module)
            with evaluation_mode(module):
                scores = plain(self._evaluate(module))
            has_sets = scores and all(isinstance(value, dict) for value in scores.values())
            seconds = time.perf_counter() - started
            run.evaluation = EvaluationResult(name, scores if has_sets else {"eval": scores}, seconds)
            engine.fire_event(EvaluationEvents.SCORED)
            engine.fire_event(EvaluationEvents.SELECTED)

    def _run_evaluator(self, evaluator: Engine, loader: Iterable[Any] | None, module: nn.Module) -> dict[str, Any]:
        own = None if module is self._model else copy.deepcopy(self._model.state_dict())
        try:
            if own is not None:
                self._model.load_state_dict(module.state_dict())
            with evaluation_mode(self._model):
                return dict(evaluator.run(loader).metrics)
        finally:
            if own is not None:
                self._model.load_state_dict(own)

    def state_dict(self) -> dict[str, int]:
        return {"evaluated_step": self._evaluated_step}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._evaluated_step = state["evaluated_step"]
