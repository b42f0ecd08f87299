"""Cut away the empty paper around text."""

from __future__ import annotations

import numpy as np

from .decoding import Picture, as_array

_MOST_INK = 0.3
_LEAST_KEPT = 0.3


class TrimMargins:
    """Crops to the ink, so that writing of any size fills the model's input. It leaves a busy background alone."""

    def box(self, image: Picture) -> tuple[slice, slice]:
        """The rows and columns that are kept."""
        grey = np.atleast_3d(as_array(image)).mean(axis=2, dtype=np.float32)
        contrast = np.abs(grey - np.median(grey))
        is_ink = contrast > 0.35 * np.percentile(contrast, 99.5)
        height, width = grey.shape
        if not 0 < is_ink.mean() <= _MOST_INK:
            return slice(0, height), slice(0, width)
        # Specks and a form's ruling may fall outside. At the ends of a line, a full stop must not.
        top, bottom = _extent(is_ink.sum(axis=1), 0.01)
        left, right = _extent(is_ink.sum(axis=0), 0.001)
        margin = max(1 + round(0.15 * (bottom - top)), round((_LEAST_KEPT * height - (bottom - top)) / 2))
        return (
            slice(max(0, top - margin), min(height, bottom + margin)),
            slice(max(0, left - 2 * margin), min(width, right + 2 * margin)),
        )

    def __call__(self, image: Picture) -> np.ndarray:
        return np.ascontiguousarray(as_array(image)[self.box(image)])


def _extent(ink: np.ndarray, share_left_out: float) -> tuple[int, int]:
    first, last = np.searchsorted(np.cumsum(ink) / ink.sum(), [share_left_out, 1 - share_left_out])
    return int(first), int(last) + 1
