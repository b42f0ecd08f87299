"""Tell a page from a line."""

from __future__ import annotations

import numpy as np

from ...images.decoding import Picture, as_array, stored_size

_TALLEST_LINE = 64
_LEAST_LINES = 3


def looks_like_a_page(picture: Picture) -> bool:
    """Whether it has several bands of ink with paper between them, each far wider than high."""
    if stored_size(picture)[1] <= _TALLEST_LINE:
        return False
    pixels = np.atleast_3d(as_array(picture))
    step = 1 + max(pixels.shape) // 1500
    grey = pixels[::step, ::step].mean(axis=2, dtype=np.float32)
    # Strokes make sharp changes along a row, which uneven light and ruled lines do not.
    changes = np.abs(grey[:, 2:] - grey[:, :-2])
    is_edge = changes > max(20, 0.35 * changes.max(initial=0))
    edges_by_row = is_edge.sum(axis=1)
    is_text = edges_by_row > 0.1 * edges_by_row.max()
    bands = np.flatnonzero(np.diff(is_text, prepend=False, append=False)).reshape(-1, 2)
    tallest = np.diff(bands).max(initial=0)
    lines = [(top, bottom) for top, bottom in bands if bottom - top >= max(4, tallest / 4)]
    wide = [np.ptp(np.flatnonzero(is_edge[top:bottom].any(axis=0))) > 3 * (bottom - top) for top, bottom in lines]
    return sum(wide) >= _LEAST_LINES
