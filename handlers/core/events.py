"""When handlers act. Each helper also works on an engine whose step fires no events of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ignite.engine import Engine, EventEnum, Events
from torch.optim import Optimizer

from .run_state import Updates, run_state

STAGES = ("prepare", "schedule", "guard", "clip", "average", "evaluate", "select", "stop", "log", "checkpoint")
"""Attach handlers in the order of their ``stage``; one without that attribute belongs to ``log``."""

Callback = Callable[[Engine], None]
TriggerSpec = int | Sequence[int] | None


class StepEvents(EventEnum):
    """The events inside our trainer's step: ``FORWARD_STARTED`` and ``BACKWARD_COMPLETED``."""

    FORWARD_STARTED = "forward_started"
    """``engine.state.batch`` is ``(inputs, targets)`` on the device, and may be replaced."""
    BACKWARD_COMPLETED = "backward_completed"
    """Once per optimizer update: the gradients are complete, averaged over the ranks and unscaled."""


class EvaluationEvents(EventEnum):
    SCORED = "evaluation_scored"
    """A model was evaluated. Handlers that choose or stop listen here."""
    SELECTED = "evaluation_selected"
    """The best scores are up to date. Loggers listen here."""


@dataclass(frozen=True)
class Trigger:
    """Fires at each count n with ``n > start`` and ``(n - start) % every == 0``."""

    start: int = 0
    every: int = 0

    @classmethod
    def parse(cls, spec: TriggerSpec) -> Trigger:
        """From ``every``, ``[start, every]``, or ``None`` for never."""
        if spec is None:
            return cls()
        numbers = (0, spec) if isinstance(spec, int) else tuple(spec)
        if len(numbers) != 2 or numbers[0] < 0 or numbers[1] < 1:
            raise ValueError(f"{spec} is not a trigger: use a positive number, [start, every], or null for never")
        return cls(*numbers)

    def fires(self, count: int) -> bool:
        return self.every > 0 and count > self.start and (count - self.start) % self.every == 0


def at_epoch_end(engine: Engine) -> bool:
    length = engine.state.epoch_length
    return engine.last_event_name == Events.EPOCH_COMPLETED or bool(length and engine.state.iteration % length == 0)


def total_steps(engine: Engine) -> int | None:
    state = engine.state
    return state.max_iters or (state.epoch_length or 0) * (state.max_epochs or 0) or None


def on_step_end(engine: Engine, callback: Callback) -> None:
    """Call back after each step; after an epoch's last step, on ``EPOCH_COMPLETED``.

    A run resumed from an epoch's last iteration never fires that event, so a save has to come after its handlers.
    """

    def within_epoch(engine: Engine) -> None:
        if not at_epoch_end(engine):
            callback(engine)

    engine.add_event_handler(Events.ITERATION_COMPLETED, within_epoch)
    engine.add_event_handler(Events.EPOCH_COMPLETED, callback)


def before_forward(engine: Engine, callback: Callback) -> None:
    """Call back when ``engine.state.batch`` may still be replaced: on a bare engine, as the iteration starts."""
    has_step_events = run_state(engine).fires_step_events
    engine.add_event_handler(StepEvents.FORWARD_STARTED if has_step_events else Events.ITERATION_STARTED, callback)


def before_update(engine: Engine, optimizer: Optimizer, callback: Callback) -> None:
    """Call back between the backward pass and the optimizer's step: on a bare engine, through the optimizer."""
    run = run_state(engine)
    if run.fires_step_events:
        engine.add_event_handler(StepEvents.BACKWARD_COMPLETED, callback)
        return

    updates = updates_of(engine, optimizer)

    def hook(*_: Any) -> None:
        for_all, run.skip_update = run.skip_update, False
        callback(engine)
        updates.veto, run.skip_update = updates.veto | run.skip_update | for_all, for_all
        if updates.veto:
            optimizer.zero_grad(set_to_none=True)  # optimizers pass over parameters without a gradient

    optimizer.register_step_pre_hook(hook)


def updates_of(engine: Engine, optimizer: Optimizer) -> Updates:
    """Follows the optimizer from now on."""
    run = run_state(engine)
    if optimizer in run.updates:
        return run.updates[optimizer]
    updates = run.updates[optimizer] = Updates()

    def note_step(*_: Any) -> None:
        updates.iteration, updates.veto = engine.state.iteration, False

    def forget_veto(engine: Engine) -> None:
        run.skip_update = False

    if not run.fires_step_events:
        optimizer.register_step_pre_hook(note_step)
        engine.add_event_handler(Events.ITERATION_STARTED, forget_veto)
    return updates


def has_stepped(engine: Engine, optimizer: Optimizer | None) -> bool:
    """Whether this iteration ended in an update, vetoed or not. An optimizer that no one follows is taken to."""
    run = run_state(engine)
    if run.fires_step_events or optimizer not in run.updates:
        return not run.mid_accumulation
    return run.updates[optimizer].iteration == engine.state.iteration
