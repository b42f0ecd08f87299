"""Set the learning rate from the step number."""

from __future__ import annotations

import math
from typing import Literal

from ignite.engine import Engine, Events
from torch.optim import Optimizer

from .core.events import total_steps
from .core.run_state import run_state
from .schedules import Schedule, Span, warmup_length


class LRSchedule:
    """Before each step, sets every parameter group's rate to ``schedule(steps done, span)``.

    It has no state, so a resume cannot get it wrong. Ignite's ``LRScheduler`` gives wrong rates for several torch
    schedulers, and its cosine restarts. Create this handler before loading an optimizer state: it reads the base rates.

    Args:
        interval: With ``"epoch"``, the rate holds still within each epoch once the warm-up is over.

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

    def __init__(self, optimizer: Optimizer, schedule: Schedule, interval: Literal["batch", "epoch"] = "batch") -> None:
        if interval not in ("batch", "epoch"):
            raise ValueError(f"interval must be 'batch' or 'epoch', not {interval!r}")
        self._optimizer, self._schedule, self._interval = optimizer, schedule, interval
        self._base_rates = [float(group["lr"]) for group in optimizer.param_groups]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rates)
        run_state(engine).gauges.append(lambda: {"lr": self._optimizer.param_groups[0]["lr"]})

    def _set_rates(self, engine: Engine) -> None:
        length, steps = engine.state.epoch_length, total_steps(engine)
        if not length or not steps:
            raise ValueError("LRSchedule needs a run of known length: pass epoch_length to Engine.run")
        for group, base_rate in zip(self._optimizer.param_groups, self._base_rates, strict=True):
            span, step = Span(base_rate, length, steps / length), engine.state.iteration - 1
            if self._interval == "epoch":
                step = min(step, max(step - step % length, math.ceil(warmup_length(self._schedule, span))))
            group["lr"] = self._schedule(step, span)
            momentum = self._schedule.momentum(step, span) if hasattr(self._schedule, "momentum") else None
            if momentum is not None and "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            elif momentum is not None and "momentum" in group:
                group["momentum"] = momentum
