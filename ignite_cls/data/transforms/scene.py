"""Augmentation for real crops of text."""

from __future__ import annotations

import random

import cv2
import numpy as np

from ...handlers.core.limits import require_range
from ...images.decoding import Picture, as_array
from ...images.limits import check_size
from ..synthetic.photograph import degrade, texture


class SceneAug:
    """Warp, relight, invert and degrade a word crop, so that a few thousand can be shown many times over.

    The result is at most ``height`` pixels high.
    """

    def __init__(self, height: int = 40) -> None:
        check_size("height", height)
        self.height = height

    def __call__(self, image: Picture) -> np.ndarray:
        pixels = as_array(image)
        height, width = pixels.shape[:2]
        if height > self.height:
            height, width = self.height, max(2, round(width * self.height / height))
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
        outward = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32)
        # Corners move mostly outward: cutting into a tight crop would take a letter away from its label.
        reach = np.array([random.uniform(-0.06, 0.35) for _ in range(8)], np.float32).reshape(4, 2)
        view = cv2.getPerspectiveTransform(corners + outward * reach * min(height, width) * random.random(), corners)
        # Wrapped round, the word's own edges stand in for the neighbours that a loose crop cuts through.
        border = cv2.BORDER_WRAP if random.random() < 0.3 else cv2.BORDER_REPLICATE
        warped = cv2.warpPerspective(pixels, view, (width, height), borderMode=border).astype(np.float32)
        if random.random() < 0.5:
            warped = 255 - warped
        contrast = 2.5 * float(warped.std())
        stain = texture(height, width) * (contrast * 0.15 * random.random() ** 2)
        return degrade(warped + (stain if warped.ndim == 2 else stain[..., None]), contrast)


class PenAug:
    """The same text in another hand or typeface: slanted, unevenly spaced, wavy, and with thinner or thicker strokes.

    It keeps the image's size and colours, and suits lines of any length.
    """

    keeps_size = True

    def __init__(self, p: float = 1.0) -> None:
        require_range(0, 1, p=p)
        self.p = p

    def __call__(self, image: Picture) -> np.ndarray:
        pixels = as_array(image)
        if random.random() >= self.p:
            return pixels
        height, width = pixels.shape[:2]
        rows, columns = np.mgrid[:height, :width].astype(np.float32)
        from_middle = rows - (height - 1) / 2
        slant = random.uniform(-0.35, 0.35)
        margin = abs(slant) * height / 2  # or the slant would push the first and the last letter out
        columns = columns * (1 + 2 * margin / width) - margin + slant * from_middle + _waves(height, width, 0.06)
        rows += from_middle * random.uniform(-0.1, 0.25) + height * random.uniform(-0.05, 0.05)
        rows += _waves(height, width, 0.04)
        warped = cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        pen = np.ones((max(2, round(height / 24)),) * 2, np.uint8)
        weight = random.uniform(0, 0.7)
        other = (cv2.erode if random.random() < 0.5 else cv2.dilate)(warped, pen)
        return cv2.addWeighted(warped, 1 - weight, other, weight, 0)


def _waves(height: int, width: int, strength: float) -> np.ndarray:
    """A smooth displacement for each pixel, which changes about once a letter."""
    knots = np.random.normal(0, strength * height, (2, 2 + 2 * width // height)).astype(np.float32)
    return cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
