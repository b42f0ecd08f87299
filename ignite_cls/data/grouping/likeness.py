"""How far apart two thumbnails are, from 0 for the same picture to about 1.4 for unrelated ones."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.fft import dctn

from .fingerprints import SIDE

FREQUENCIES = 12
_LENGTH = 2000  # of a descriptor, in whole numbers: their products are exact in float32, and so the same anywhere
_WINDOW = np.outer(*[np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE)] * 2).astype(np.float32)
_WEIGHTS = np.sqrt(np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES])).astype(np.float32)
_SIGNS = ((-1) ** np.arange(FREQUENCIES)).astype(np.float32)
_MARGIN = SIDE // 8
_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 2e-3)
UNRELATED = 2**0.5


def shape_descriptors(grey: np.ndarray) -> np.ndarray:
    """[N, F, F] from [N, SIDE, SIDE]: the middle frequencies, so that exposure and noise drop out.

    The edges fade, since crops and turns change them most. A flat picture gives zeros.
    """
    values = grey.astype(np.float32)
    values -= (values * _WINDOW).sum(axis=(1, 2), keepdims=True) / _WINDOW.sum()
    spectrum = dctn(values * _WINDOW, axes=(1, 2), norm="ortho")[:, :FREQUENCIES, :FREQUENCIES] * _WEIGHTS
    return _of_one_length(spectrum, least=1.0)


def _of_one_length(vectors: np.ndarray, least: float) -> np.ndarray:
    lengths = np.sqrt(np.square(vectors).sum(axis=tuple(range(1, vectors.ndim)), keepdims=True))
    return np.rint(vectors * np.where(lengths < least, 0, _LENGTH / lengths.clip(least))).astype(np.float32)


def shape_distances(queries: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[Q, N], of descriptors, with each of the others in its closest turn."""
    flat, best = others.reshape(len(others), -1).T, np.full((len(queries), len(others)), -np.inf, np.float32)
    for turned in _descriptor_turns(queries):
        np.maximum(best, turned.reshape(len(queries), -1) @ flat, out=best)
    return _distances(best)


def colour_distances(queries: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[Q, N], of histograms. They hardly change when a picture is cropped or rotated."""
    first, second = (_of_one_length(each.astype(np.float32), least=1.0) for each in (queries, others))
    return _distances(first @ second.T)


def _distances(products: np.ndarray) -> np.ndarray:
    return np.sqrt((2 - products * np.float32(2 / _LENGTH**2)).clip(0))


def _descriptor_turns(descriptors: np.ndarray) -> list[np.ndarray]:
    """In the order of ``_picture_turns``. Mirroring a picture changes the sign of every other frequency."""
    mirrors = [across * down for across in (1, _SIGNS) for down in (1, _SIGNS[:, None])]
    return [each * signs for each in (descriptors, descriptors.swapaxes(-1, -2)) for signs in mirrors]


def _picture_turns(grey: np.ndarray) -> list[np.ndarray]:
    return [each[::down, ::across] for each in (grey, grey.T) for across in (1, -1) for down in (1, -1)]


def aligned_distance(grey: np.ndarray, descriptors: np.ndarray, first: int, second: int) -> float:
    """Between the details of two thumbnails, once one is shifted, scaled and rotated onto the other's middle."""
    turn = int(np.argmax([(each * descriptors[first]).sum() for each in _descriptor_turns(descriptors[second])]))
    middle = grey[first, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].astype(np.float32)
    other = np.ascontiguousarray(_picture_turns(grey[second])[turn], np.float32)
    warp = np.array([[1, 0, _MARGIN], [0, 1, _MARGIN]], np.float32)
    try:
        _, found = cv2.findTransformECC(middle, other, warp, cv2.MOTION_AFFINE, _STEPS, None, 3)  # type: ignore[call-overload]
    except cv2.error:  # it does not converge
        return UNRELATED
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(other, found, middle.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    details = np.stack([cv2.GaussianBlur(x, (0, 0), 0.6) - cv2.GaussianBlur(x, (0, 0), 1.5) for x in (middle, moved)])
    ours, theirs = _of_one_length(details, least=1.0)
    return float(_distances((ours * theirs).sum()))
