"""Signals and child processes, as far as the system has them."""

from __future__ import annotations

import ctypes
import os
import signal
import sys

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR1", "SIGBREAK") if hasattr(signal, name)
)
KILL_SIGNAL = getattr(signal, "SIGKILL", signal.SIGTERM)  # which on Windows cannot be caught either

_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int | None = None) -> None:
    """Leave no process behind when the one that started it is killed. Given its id, also if it is dead already."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, KILL_SIGNAL)
        if parent is not None and os.getppid() != parent:
            os.kill(os.getpid(), KILL_SIGNAL)
