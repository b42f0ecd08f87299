"""Set the learning rate from the step number."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

from ignite.engine import Engine, Events
from ignite.handlers.param_scheduler import BaseParamScheduler
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from .core.best_score import WatchedScore
from .core.evaluators import on_evaluation
from .core.events import has_stepped, total_steps, updates_of
from .core.handler import Handler
from .core.limits import require_range
from .core.run_state import EvaluationResult, run_state
from .schedules import Schedule, Span, warmup_length


class LRSchedule(Handler):
    """Before each step, sets every parameter group's rate to ``schedule(steps done, span)``.

    The rate follows from the step, so a resume cannot get it wrong. Ignite's ``LRScheduler`` gives wrong rates for
    several torch schedulers, and its cosine restarts. Create this handler before loading an optimizer state: it reads
    the base rates. A group with a ``rate_share`` gets that share of the whole curve, its final rate included.

    A scheduler of ``torch.optim.lr_scheduler`` also works. It is stepped after each update or, with
    ``interval="epoch"``, after each epoch. It has state, so save this handler with the checkpoint.

    A schedule with ``observe`` is shown each evaluation's scores, and its ``state_dict`` is this handler's.

    Args:
        interval: With ``"epoch"``, the rate holds still within each epoch once the warm-up is over.
        restart_epoch: Run the whole schedule in this many epochs, and once more in the rest, as after unfreezing.
        restart_scale: The second run's rates are multiplied by this.

    Example:
        >>> import torch
        >>> from ignite_cls.handlers.schedules import CosineAnnealingLR
        >>> optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=1.0)
        >>> trainer = Engine(lambda engine, batch: print(round(optimizer.param_groups[0]["lr"], 2)))
        >>> LRSchedule(optimizer, CosineAnnealingLR(min_lr=0.2)).attach(trainer)
        >>> _ = trainer.run(range(2))
        1.0
        0.6
    """

    stage = "schedule"

    def __init__(
        self,
        optimizer: Optimizer,
        schedule: Schedule | LRScheduler,
        interval: Literal["batch", "epoch"] = "batch",
        *,
        restart_epoch: int | None = None,
        restart_scale: float = 0.1,
    ) -> None:
        if interval not in ("batch", "epoch"):
            raise ValueError(f"interval must be 'batch' or 'epoch', not {interval!r}")
        require_range(1, restart_epoch=restart_epoch)
        require_range(0, 1000, restart_scale=restart_scale)
        _check_schedule(schedule, optimizer, restart_epoch)
        self.optimizer, self._interval = optimizer, interval
        self._schedule: Any = schedule
        self._restart_epoch, self._restart_scale = restart_epoch, restart_scale
        self._shares = [group.get("rate_share", 1) for group in optimizer.param_groups]
        self._base_rates = [float(group["lr"]) / group.get("rate_share", 1) for group in optimizer.param_groups]

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        run_state(engine).gauges.append(lambda: {"lr": self.optimizer.param_groups[0]["lr"]})
        if isinstance(self._schedule, LRScheduler):
            updates_of(engine, self.optimizer)
            event = Events.EPOCH_COMPLETED if self._interval == "epoch" else Events.ITERATION_COMPLETED
            engine.add_event_handler(event, self._step_scheduler)
            return
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rates)
        if hasattr(self._schedule, "observe") and hasattr(self._schedule, "metric"):
            WatchedScore("LRSchedule", self._schedule.metric, self._observe).attach(engine)
        elif hasattr(self._schedule, "observe"):
            on_evaluation(engine, self._observe)

    def _step_scheduler(self, engine: Engine) -> None:
        if self._interval == "epoch" or has_stepped(engine, self.optimizer):
            self._schedule.step()

    def _observe(self, engine: Engine, result: EvaluationResult) -> None:
        if result.model == "model":
            self._schedule.observe(result.scores)

    def _phase(self, step: int, epochs: float, length: int) -> tuple[int, float, float]:
        """The steps done in the present run of the schedule, that run's epochs, and the scale of its rates."""
        if self._restart_epoch is None:
            return step, epochs, 1
        if step < self._restart_epoch * length:
            return step, min(epochs, self._restart_epoch), 1
        return step - self._restart_epoch * length, epochs - self._restart_epoch, self._restart_scale

    def _set_rates(self, engine: Engine) -> None:
        length, steps = engine.state.epoch_length, total_steps(engine)
        if not length or not steps:
            raise ValueError("LRSchedule needs a run of known length: pass epoch_length to Engine.run")
        done, epochs, scale = self._phase(engine.state.iteration - 1, steps / length, length)
        for group, base_rate, share in zip(self.optimizer.param_groups, self._base_rates, self._shares, strict=True):
            span, step = Span(base_rate, length, epochs), done
            if self._interval == "epoch":
                step = min(step, max(step - step % length, math.ceil(warmup_length(self._schedule, span))))
            group["lr"] = self._schedule(step, span) * share * scale
            momentum = self._schedule.momentum(step, span) if hasattr(self._schedule, "momentum") else None
            if momentum is not None and "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            elif momentum is not None and "momentum" in group:
                group["momentum"] = momentum

    @property
    def _has_state(self) -> bool:
        return isinstance(self._schedule, LRScheduler) or hasattr(self._schedule, "observe")

    def state_dict(self) -> Mapping[str, Any]:
        return self._schedule.state_dict() if self._has_state else {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state and self._has_state:
            self._schedule.load_state_dict(dict(state))


def _check_schedule(schedule: Any, optimizer: Optimizer, restart_epoch: int | None) -> None:
    if isinstance(schedule, ReduceLROnPlateau):
        raise ValueError("torch's ReduceLROnPlateau names no score. Use the one in handlers.schedules")
    if isinstance(schedule, LRScheduler):
        if schedule.optimizer is not optimizer or restart_epoch:
            raise ValueError("a torch scheduler must belong to this optimizer, and takes no restart_epoch")
    elif isinstance(schedule, BaseParamScheduler | type) or not callable(schedule):
        raise ValueError("give a torch scheduler, or an object that is called with (step, span) and returns the rate")
