"""Find text with a PP-OCR detector. It marks each line's core, as in Liao et al.'s DBNet (2020)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import UserError
from ..formats.pp_ocr import published_file
from ..inference.onnx_session import Session
from ..support.text_files import user_path
from .regions import regions_of
from .strips import UPRIGHT, Strip, curve_through, frame_of, knots, main_direction

_IS_CORE, _LEAST_MEAN = 0.3, 0.5
"""The probability of one pixel, and of a whole region."""
_GROWTH = 1.6
"""A core grows on each side by its area over its perimeter, times this."""
_STRIDE = 32
_FIRST_PIXELS, _MOST_PIXELS, _MOST_ENLARGEMENT = 600_000, 4_000_000, 3
_LEAST_HEIGHT, _WANTED_HEIGHT = 13, 20
"""Of a strip, as the detector sees it. Under the first it is run again, at a scale that gives the second."""
_MOST_REGIONS = 3000
_HAS_DIRECTION_FROM = 4

Core = np.ndarray
"""[N, 2]: x and y of a region's pixels."""


class TextDetector:
    """The detector's cost grows with the pixels, so a page is shown to it only as large as its text needs."""

    def __init__(self, file: str | Path) -> None:
        path = published_file(user_path(file))
        self._session = Session(path)
        try:
            shape = self._session.run(np.zeros((1, 3, 64, 96), np.float32)).shape
        except UserError:
            raise
        except Exception:  # ONNX Runtime's error types derive from Exception alone
            shape = ()
        if shape != (1, 1, 64, 96):
            raise UserError(f"{path} is no PP-OCR detector. Name one such as PP-OCRv6_det_small.onnx.")

    def find(self, pixels: np.ndarray) -> list[Strip]:
        """Lines and their fragments, in no order. Text that runs up or down the page is taken to run down."""
        page = Image.fromarray(pixels)
        area = page.width * page.height
        scale, largest = (min(_MOST_ENLARGEMENT, math.sqrt(each / area)) for each in (_FIRST_PIXELS, _MOST_PIXELS))
        strips = self._at_scale(page, scale)
        small = float(np.percentile([strip.height for strip in strips], 25)) if strips else 0
        if small * scale >= _LEAST_HEIGHT:
            return strips
        wanted = min(largest, _WANTED_HEIGHT / small if strips else 2 * scale)
        return self._at_scale(page, wanted) if wanted > 1.2 * scale else strips

    def _at_scale(self, page: Image.Image, scale: float) -> list[Strip]:
        width, height = (max(1, round(side * scale)) for side in page.size)
        shown = np.atleast_3d(np.asarray(page.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)))
        shown = np.pad(shown, ((0, -height % _STRIDE), (0, -width % _STRIDE), (0, 0)), "edge")
        inputs = np.empty((1, 3, *shown.shape[:2]), np.float32)
        inputs[0] = shown.transpose(2, 0, 1)[::-1] / np.float32(127.5) - 1
        probabilities = self._session.run(inputs)[0, 0, :height, :width]
        cores = [
            np.stack([columns, rows], axis=1) + 0.5
            for rows, columns in regions_of(probabilities > _IS_CORE)
            if len(rows) >= 6 and probabilities[rows, columns].mean() >= _LEAST_MEAN
        ]
        if len(cores) > _MOST_REGIONS:
            raise UserError(f"A page has more than {_MOST_REGIONS:,} pieces of text. Cut it into smaller ones.")
        back = np.divide(page.size, (width, height))
        return [Strip(strip.spine * back, strip.height / scale) for strip in _strips(cores)]


def _strips(cores: Sequence[Core]) -> list[Strip]:
    """A short word cannot tell its own direction, so it takes the page's."""
    directions = [*map(_direction_of, cores)]
    long = {k: _grown(cores[k], each) for k, each in enumerate(directions) if each is not None}
    usual = main_direction([*long.values()]) if long else UPRIGHT
    strips = [long.get(k) or _grown(core, usual) for k, core in enumerate(cores)]
    return [strip.upside_down() if strip.direction @ usual < -0.7 else strip for strip in strips]


def _direction_of(core: Core) -> np.ndarray | None:
    (short, long), axes = np.linalg.eigh(np.cov(core.T) + np.eye(2) / 12)
    x, y = axis = axes[:, 1]
    return axis * np.sign(x if abs(x) > 0.5 * abs(y) else y) if long >= _HAS_DIRECTION_FROM**2 * short else None


def _grown(core: Core, direction: np.ndarray) -> Strip:
    frame = frame_of(direction)
    x, y = (core @ frame).T
    length = np.ptp(x) + 1
    curve = curve_through(x, y, 2.5 * len(x) / length)
    top, bottom = np.percentile(y - curve(x), [1, 99])
    thickness = bottom - top + 1.5
    margin = _GROWTH * length * thickness / (2 * (length + thickness))
    height = thickness + 2 * margin
    along = knots(x.min() - 0.5 - margin, x.max() + 0.5 + margin, height)
    return Strip(np.stack([along, curve(along) + (top + bottom) / 2], axis=1) @ frame.T, float(height))
