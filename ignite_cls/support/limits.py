"""Check the range of an option. The handlers have a check of their own, as they stand alone."""

from __future__ import annotations

from collections.abc import Sequence


def require_range(lowest: float, highest: float, /, **options: float | Sequence[float] | None) -> None:
    """Raise a ``ValueError`` for an option that is set, and has a number outside the range."""
    for name, value in options.items():
        numbers = value if isinstance(value, Sequence) else [] if value is None else [value]
        if wrong := [number for number in numbers if not lowest <= number <= highest]:
            raise ValueError(f"{name} must be at least {lowest} and at most {highest:,}, not {wrong[0]}")
