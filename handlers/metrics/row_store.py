"""Keep the logits of many batches in about the memory of one copy."""

from __future__ import annotations

import mmap

import numpy as np

_SLAB_BYTES = 32 << 20


class RowStore:
    """Copies arrays into slabs that it maps from the system.

    On the heap, each kept batch would pin the space of the model's freed activations around it.
    """

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def keep(self, rows: np.ndarray) -> np.ndarray:
        """A copy."""
        size = -(-rows.nbytes // 64) * 64  # so that the next one is aligned too
        if size > len(self._free):
            self._free = np.frombuffer(mmap.mmap(-1, max(size, _SLAB_BYTES)), np.uint8)
        kept, self._free = self._free[: rows.nbytes].view(rows.dtype).reshape(rows.shape), self._free[size:]
        np.copyto(kept, rows)
        return kept
