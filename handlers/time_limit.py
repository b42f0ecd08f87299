"""Pause a run after some time."""

from __future__ import annotations

import time

from ignite.engine import Engine, Events

from .core.events import on_step_end
from .core.handler import Handler
from .core.stopping import agree_on_stops, request_stop


class TimeLimit(Handler):
    """Stops the run, on all ranks together, once this launch has trained for ``seconds``.

    The run is evaluated and saved but stays unfinished, so the next launch continues it with a fresh allowance.

    Example:
        >>> trainer = Engine(lambda engine, batch: time.sleep(0.02))
        >>> TimeLimit(seconds=0.01).attach(trainer)
        >>> trainer.run(range(100)).iteration
        1
    """

    stage = "stop"
    changeable_options = ("seconds",)

    def __init__(self, seconds: float) -> None:
        if not seconds > 0:
            raise ValueError(f"seconds must be above 0, not {seconds}")
        self.seconds = seconds
        self._deadline = float("inf")

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        agree_on_stops(engine)
        engine.add_event_handler(Events.STARTED, self._start_clock)
        on_step_end(engine, self._check)

    def _start_clock(self, engine: Engine) -> None:
        self._deadline = time.monotonic() + self.seconds

    def _check(self, engine: Engine) -> None:
        if time.monotonic() >= self._deadline:
            request_stop(engine, f"the time limit of {self.seconds:g} s is up", finished=False)
