"""Lengths of time as people write them."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable

from ..errors import UserError

_SECONDS_IN = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_PART = rf"\s*([0-9]+(?:\.[0-9]+)?)\s*({'|'.join(sorted(_SECONDS_IN, key=len, reverse=True))})\s*"


def seconds_of(duration: str | float, name: str) -> float:
    """Of a number of seconds, or of a text such as ``10ms``, ``2m`` or ``1h30m``. A text needs its unit."""
    if isinstance(duration, str):
        parts = re.findall(_PART, duration.lower()) if re.fullmatch(f"(?:{_PART})+", duration.lower()) else []
        seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    else:
        seconds = float(duration)
    if not 0 < seconds < math.inf:
        raise UserError(f"{name}: '{duration}' is no length of time. Write it with its unit, as in 10ms, 90s or 2m.")
    return seconds


def spelt(seconds: float) -> str:
    """In whole seconds, as ``seconds_of`` reads them."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes}m" * bool(minutes) + f"{rest}s" * bool(rest or not minutes)


def times_of(action: Callable[[], object], count: int) -> list[float]:
    """In seconds, of so many calls."""
    times = []
    for _ in range(count):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return times
