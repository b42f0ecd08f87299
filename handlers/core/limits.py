"""Check an argument's range, in a way that NaN cannot slip through."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

MOST_ITEMS = 10**9
"""Of anything that is kept in a list."""


def require_range(lowest: float, highest: float = math.inf, /, **values: Any) -> None:
    """Raise a ``ValueError`` unless each value is None, a number in the range, or a list of such numbers."""
    for name, value in values.items():
        for number in value if isinstance(value, Iterable) else [value]:
            if number is not None and not lowest <= number <= highest:
                upper = "" if highest == math.inf else f" and at most {highest:,}"
                raise ValueError(f"{name} must be at least {lowest}{upper}, not {number}")
