"""The connected regions of a mask. The libraries that have this would double the small install."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def regions_of(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and the columns of each one's pixels. Those that touch at a corner are connected."""
    stride = mask.shape[1] + 2
    flat = np.pad(mask, ((0, 0), (1, 1))).ravel()
    starts, ends = (np.flatnonzero(flat[1:] != flat[:-1]) + 1).reshape(-1, 2).T
    # Each run of pixels touches a range of those in the row above.
    first, last = np.searchsorted(ends, starts - stride), np.searchsorted(starts, ends - stride, "right")
    labels = _smallest_linked(np.repeat(np.arange(len(starts)), last - first), _ranges(first, last), len(starts))
    order = np.argsort(labels, kind="stable")
    for runs in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else ():
        rows, columns = np.divmod(_ranges(starts[runs], ends[runs]), stride)
        yield rows, columns - 1


def _ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """All the ranges, end to end."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)


def _smallest_linked(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """For each of so many nodes, the smallest that the links from ``a`` to ``b`` lead to."""
    labels = np.arange(count)
    while (labels[a] != labels[b]).any():
        np.minimum.at(labels, np.maximum(labels[a], labels[b]), np.minimum(labels[a], labels[b]))
        while (labels != labels[labels]).any():
            labels = labels[labels]
    return labels
