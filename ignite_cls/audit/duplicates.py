"""Find copies of an image, resized or recompressed too, in about linear time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from ..handlers.core.randomness import generator

_SIDE = 8
_TABLES, _BITS, _WINDOW = 32, 24, 6
_LEAST_SIMILARITY = 0.85
_MOST_PIXELS_COMPARED = 128 * 128
_LEAST_CORRELATION, _LARGEST_COLOUR_GAP = 0.97, 12
_LARGEST_LOCAL_GAP, _LARGEST_GAP_OF_THUMBNAILS = 1.0, 0.55  # in standard deviations; few pixels agree by chance
_FREQUENCIES = np.sqrt(np.hypot(*np.mgrid[:_SIDE, :_SIDE])).astype(np.float32)


def signature_of(pixels: np.ndarray) -> np.ndarray:
    """A unit vector of the lowest frequencies. Pictures have most of their energy in the very lowest, so those are
    weighted down."""
    small = _luma(_resized(pixels, (4 * _SIDE, 4 * _SIDE)))
    vector = (cv2.dct(small)[:_SIDE, :_SIDE] * _FREQUENCIES).ravel()
    return vector / max(float(np.linalg.norm(vector)), 1.0)


def candidate_pairs(signatures: np.ndarray) -> np.ndarray:
    """[M, 2]: each image with the two that are most like it, where they are alike.

    Sorting by random projections puts similar vectors side by side (Charikar, 2002), so only neighbours are compared.
    """
    count, rng = len(signatures), generator("duplicates")
    similarities, partners = np.full((count, 2), _LEAST_SIMILARITY, np.float32), np.full((count, 2), -1)

    def offer(own: np.ndarray, others: np.ndarray, values: np.ndarray) -> None:
        weaker = similarities[own].argmin(axis=1)
        is_better = (values > similarities[own, weaker]) & (partners[own] != others[:, None]).all(axis=1)
        at = own[is_better], weaker[is_better]
        similarities[at], partners[at] = values[is_better], others[is_better]

    for _ in range(_TABLES):
        bits = signatures @ rng.normal(size=(signatures.shape[1], _BITS)).astype(np.float32) > 0
        order = np.argsort(bits @ (1 << np.arange(_BITS)), kind="stable")
        ordered = signatures[order]
        for gap in range(1, min(_WINDOW + 1, count)):
            values = np.einsum("ij,ij->i", ordered[:-gap], ordered[gap:])
            near = np.flatnonzero(values > _LEAST_SIMILARITY)
            offer(order[near], order[near + gap], values[near])
            offer(order[near + gap], order[near], values[near])
    own, slot = np.nonzero(partners >= 0)
    return np.unique(np.sort(np.column_stack([own, partners[own, slot]]), axis=1), axis=0)


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Their correlation if they show the same, else 0. One other character in a line is a local gap."""
    height, width = np.minimum(first.shape[:2], second.shape[:2])
    scale = min(1, (_MOST_PIXELS_COMPARED / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    one, other = _resized(first, size), _resized(second, size)
    if one.shape == other.shape and np.abs((one - other).mean(axis=(0, 1))).max() > _LARGEST_COLOUR_GAP:
        return 0.0
    one, other = (_standardised(cv2.GaussianBlur(_luma(x), (0, 0), 1)) for x in (one, other))
    correlation = float((one * other).mean())
    local_gap = float(cv2.blur(np.abs(one - other), (3, 3)).max())
    limit = _LARGEST_LOCAL_GAP if height * width > 32 * 32 else _LARGEST_GAP_OF_THUMBNAILS
    return min(correlation, 1.0) if correlation >= _LEAST_CORRELATION and local_gap <= limit else 0.0


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Float [H, W, C]. OpenCV aliases where one side shrinks and the other grows, as with a line of text."""
    return np.atleast_3d(np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC), np.float32))


def _luma(pixels: np.ndarray) -> np.ndarray:
    """JPEG keeps this far better than it keeps colour."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]


def _standardised(grey: np.ndarray) -> np.ndarray:
    return (grey - grey.mean()) / max(float(grey.std()), 1e-3)


def copies(signatures: np.ndarray, read: Callable[[int], np.ndarray]) -> Iterator[tuple[int, int, float]]:
    """Pairs of positions, with their likeness. ``read`` gives an image's pixels."""
    recent = lru_cache(4)(read)
    for first, second in candidate_pairs(signatures).tolist():
        if value := likeness(recent(first), recent(second)):
            yield first, second, value
