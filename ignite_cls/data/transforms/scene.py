"""Augmentation for real word crops, strong enough that a few thousand can be shown many times over."""

from __future__ import annotations

import random

import cv2
import numpy as np

from ..images import Picture, as_array
from ..synthetic.photograph import degrade, texture
from .limits import check_size


class SceneAug:
    """Warp, relight, invert and degrade a word crop. The result is at most ``height`` pixels high."""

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
