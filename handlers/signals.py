"""Turn a signal into an orderly stop."""

from __future__ import annotations

import os
import signal
import threading
from types import FrameType
from typing import Any

from ignite.engine import Engine, Events

from .core.handler import Handler
from .core.processes import STOP_SIGNALS
from .core.stopping import agree_on_stops, request_stop


class StopOnSignal(Handler):
    """On SIGTERM, SIGINT or SIGUSR1 at any rank, stops all ranks at the next update, so that a checkpoint can follow.

    A second Ctrl-C exits at once. ``received`` is the signal's number. Python delivers signals to the main thread
    only, so in another thread this handler does nothing.

    Example:
        >>> trainer = Engine(lambda engine, batch: signal.raise_signal(signal.SIGTERM))
        >>> StopOnSignal().attach(trainer)
        >>> trainer.run(range(100)).iteration
        1
    """

    stage = "stop"

    def __init__(self) -> None:
        self.received: int | None = None
        self._was_interrupted = False
        self._previous: dict[int, Any] = {}

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        agree_on_stops(engine)
        engine.add_event_handler(Events.STARTED, self._listen)

    def _listen(self, engine: Engine) -> None:
        def receive(number: int, frame: FrameType | None) -> None:
            if number == signal.SIGINT:
                if self._was_interrupted:
                    os._exit(128 + number)
                self._was_interrupted = True
            self.received = self.received or number
            request_stop(engine, f"{signal.Signals(number).name} arrived", finished=False, signal=number)

        if threading.current_thread() is threading.main_thread():
            self.close()
            self._previous = {number: signal.signal(number, receive) for number in STOP_SIGNALS}
            # Attached now to come last, so that the final save is protected too.
            engine.add_event_handler(Events.COMPLETED, lambda engine: self.close())

    def close(self) -> None:
        """Give the signals back. Call this yourself if the run ends with an exception."""
        while self._previous:
            signal.signal(*self._previous.popitem())
