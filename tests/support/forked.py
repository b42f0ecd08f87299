"""Run the real command in a real process, forked from a server that has already imported torch.

That saves seconds a launch, which adds up in tests and in the fault script.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["torch._dynamo", "torchvision", "ignite_cls.training.session", "ignite_cls.experiment.loading", "tensorboardX"]
)


def _command(arguments: list[str], log: Path, folder: Path, set_up: Callable[[], None] | None) -> None:
    os.setsid()
    os.chdir(folder)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_start_method(None, force=True)
    if set_up is not None:
        set_up()
    from ignite_cls.commands import main

    sys.exit(main(arguments))


class Launch:
    """``ignite-cls ARGUMENTS`` in a process group of its own, with its output in ``log``."""

    def __init__(self, arguments: Sequence[object], log: Path, set_up: Callable[[], None] | None = None) -> None:
        self.log = log
        log.write_text("")
        self._process = _CONTEXT.Process(target=_command, args=([str(a) for a in arguments], log, Path.cwd(), set_up))
        self._process.start()
        self.pid: int = self._process.pid or 0

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def wait_until(self, condition: Callable[[], object], timeout: float = 240, pause: float = 0.005) -> bool:
        """False if the command ends first."""
        deadline = time.monotonic() + timeout
        while self.is_alive() and not condition():
            if time.monotonic() > deadline:
                self.signal_group(signal.SIGKILL)
                raise TimeoutError(self.output)
            time.sleep(pause)
        return self.is_alive()

    def wait(self, timeout: float = 240) -> int | None:
        """The exit status, negative after a signal."""
        self.wait_until(lambda: False, timeout, pause=0.02)
        return self._process.exitcode

    def signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)
