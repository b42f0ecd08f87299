"""What ``fit`` is asked for, and the time that it has."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ignite.engine import Engine, Events
from torch.optim import Optimizer

from ..autoconfig.training_data import Project
from ..data.layouts.reading import Hints
from ..errors import UserError
from ..handlers import LRSchedule
from ..handlers.core.collective import broadcast
from ..handlers.core.events import on_step_end, total_steps
from ..handlers.core.run_state import run_state
from ..handlers.core.stopping import agree_on_stops, request_stop
from ..support.durations import spelt

_STEPS_TO_TELL_THE_PACE = 20


@dataclass(frozen=True)
class Job:
    """Paths are absolute, and times are in seconds."""

    data: Path
    project: Project
    """Its folder takes the results."""
    hints: Hints
    seconds: float | None
    max_latency: float | None
    pretrained: Sequence[str]
    earlier: str | None
    """The model to start from."""
    unlabelled: str | None
    started: float
    """By ``time.monotonic``."""

    @property
    def out(self) -> Path:
        return self.project.folder


def default_seconds(samples: int, is_text: bool) -> float:
    seconds = (6 if is_text else 5) * math.sqrt(samples)
    return min(3600, max(240 if is_text else 60, 30 * round(seconds / 30)))


@dataclass
class Clock:
    """All ranks read rank 0's, and so decide alike."""

    seconds: float
    started: float

    @property
    def spent(self) -> float:
        return broadcast(time.monotonic() - self.started)

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        try:
            yield
        finally:
            self.started += time.monotonic() - before

    def refuse(self, needed: float) -> NoReturn:
        """Given what the quickest model would still take."""
        least = spelt(5 * math.ceil(1.25 * (self.spent + needed) / 5))
        given = spelt(self.seconds)
        raise UserError(f"{given} is too short for any model of this data here. Give --time {least} or more.")


class Deadline:
    """Ends a run that is slower than it was planned to be, and lets its falling rate run out by then."""

    stage = "stop"

    def __init__(self, clock: Clock, reserve: float) -> None:
        self._clock, self._reserve = clock, reserve
        self._began: tuple[int, float] | None = None
        """The first step, and the seconds that were left then."""

    def attach(self, engine: Engine) -> None:
        agree_on_stops(engine)
        on_step_end(engine, self._check)
        for schedule in run_state(engine).handlers:
            if isinstance(schedule, LRSchedule):
                engine.add_event_handler(Events.ITERATION_STARTED, self._lower_rates, schedule.optimizer)

    def _lower_rates(self, engine: Engine, optimizer: Optimizer) -> None:
        """A model that is stopped at a high rate is far worse than one whose rate has run out."""
        state, seconds = engine.state, max(0.0, self._clock.left - self._reserve)
        steps = (total_steps(engine) or state.iteration) - state.iteration + 1
        self._began = self._began or (state.iteration, seconds)
        done, spent = state.iteration - self._began[0], self._began[1] - seconds
        if done >= _STEPS_TO_TELL_THE_PACE and spent > 0:
            for group in optimizer.param_groups:
                group["lr"] *= min(1.0, seconds / (spent / done) / steps)

    def _check(self, engine: Engine) -> None:
        if self._clock.left < self._reserve:
            request_stop(engine, "the time is up")
