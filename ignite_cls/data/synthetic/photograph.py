"""What a camera does to a picture. Shared by the renderer and by the augmentation of real crops."""

from __future__ import annotations

import functools
import random

import cv2
import numpy as np

_BANK_SIZE = 512


@functools.cache
def _texture_bank() -> np.ndarray:
    """Sheets of noise with unit variance, from single-pixel grain (sheet 0) to broad stains, stripes and patches."""
    rng = np.random.RandomState(0)
    sheets = []
    for cell_x, cell_y in ((1, 1), (2, 2), (4, 4), (8, 8), (16, 16), (32, 32), (64, 32), (64, 2), (3, 64), (24, 12)):
        coarse = rng.standard_normal((_BANK_SIZE // cell_y, _BANK_SIZE // cell_x)).astype(np.float32)
        sheet = cv2.resize(coarse, (_BANK_SIZE, _BANK_SIZE), interpolation=cv2.INTER_CUBIC)
        sheets.append(sheet / sheet.std())
    return np.stack(sheets + [np.tanh(8 * sheet) for sheet in sheets[4:7]])


def texture(height: int, width: int, sheet: int | None = None) -> np.ndarray:
    """A random float32 patch of noise. Cutting it from a bank is far cheaper than drawing it."""
    bank = _texture_bank()
    chosen = bank[random.randrange(1, len(bank)) if sheet is None else sheet]
    if max(height, width) > _BANK_SIZE:
        return cv2.resize(chosen, (width, height))
    top, left = random.randint(0, _BANK_SIZE - height), random.randint(0, _BANK_SIZE - width)
    return chosen[top : top + height, left : left + width]


def degrade(image: np.ndarray, contrast: float) -> np.ndarray:
    """Blur, low resolution, sensor noise and JPEG blocks, each by chance. Takes float32, gives uint8."""
    height, width = image.shape[:2]
    unit = height / 32
    kind = random.random()
    if kind < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), unit * random.uniform(0.4, 1.5))
    elif kind < 0.33:
        reach = max(2, round(unit * random.uniform(2, 5)))
        image = cv2.blur(image, random.choice(((reach, 1), (1, reach))))
    elif kind < 0.58:
        scale = random.uniform(0.3, 0.8) / unit
        height, width = max(1, round(height * scale)), max(1, round(width * scale))
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    if random.random() < 0.5:
        grain = texture(height, width, sheet=0) * (contrast * random.uniform(0.01, 0.09))
        image = image + (grain if image.ndim == 2 else grain[..., None])
    pixels = np.clip(image, 0, 255).astype(np.uint8)
    return recompress(pixels, random.randint(25, 90)) if random.random() < 0.25 else pixels


def recompress(pixels: np.ndarray, quality: int) -> np.ndarray:
    """The grey or RGB picture after a round trip through JPEG."""
    is_colour = pixels.ndim == 3 and pixels.shape[2] == 3
    encoded = cv2.imencode(".jpg", pixels[..., ::-1] if is_colour else pixels, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB if is_colour else cv2.IMREAD_GRAYSCALE)
    assert decoded is not None
    return decoded.reshape(pixels.shape)
