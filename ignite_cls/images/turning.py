"""Lay vertical text flat."""

from __future__ import annotations

import numpy as np

from ..support.limits import require_range
from .decoding import Picture, as_array, stored_size

TURNED_FROM = 1.5


class TurnTallText:
    """Gives a quarter turn to a crop that is ``min_ratio`` times as tall as wide, so that its top comes to the left.

    Args:
        clockwise: For text that runs from the bottom to the top.
    """

    def __init__(self, min_ratio: float = TURNED_FROM, clockwise: bool = False) -> None:
        require_range(1, 1000, min_ratio=min_ratio)
        self.min_ratio, self.clockwise = min_ratio, clockwise

    def turns(self, width: int, height: int) -> bool:
        return height >= self.min_ratio * width

    def __call__(self, image: Picture) -> Picture:
        if not self.turns(*stored_size(image)):
            return image
        return np.ascontiguousarray(np.rot90(as_array(image), -1 if self.clockwise else 1))
