"""The augmentation policy of PARSeq (Bautista and Atienza, 2022), at the strengths that OpenOCR uses."""

from __future__ import annotations

import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from ...images.decoding import Picture, as_pil
from ...images.limits import LONGEST_SIDE


def _either_sign(strength: float) -> float:
    return random.choice((strength, -strength))


def _resampling() -> Image.Resampling:
    return random.choice((Image.Resampling.BILINEAR, Image.Resampling.BICUBIC))


def _grey(image: Image.Image) -> tuple[int, ...]:
    return (128,) * len(image.getbands())


def _affine(image: Image.Image, shear_x: float = 0, shear_y: float = 0, x: float = 0, y: float = 0) -> Image.Image:
    matrix = (1, shear_x, x, shear_y, 1, y)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, _resampling(), fillcolor=_grey(image))


def _rotate(image: Image.Image) -> Image.Image:
    angle, resampling = _either_sign(15), _resampling()
    # The canvas of a turned strip grows with the square of its length.
    return image.rotate(angle, resampling, expand=max(image.size) <= LONGEST_SIDE // 2, fillcolor=_grey(image))


def _poisson_noise(image: Image.Image) -> Image.Image:
    strength = round(min(20, max(1, 0.2 * max(image.size)))) | 1
    pixels = np.asarray(image).astype(np.int16)
    noise = np.random.poisson(strength, pixels.shape[:2]) * (2 * np.random.randint(0, 2, pixels.shape[:2]) - 1)
    return Image.fromarray((pixels + (noise if pixels.ndim == 2 else noise[..., None])).clip(0, 255).astype(np.uint8))


_SOLARISE_ADD = [level + 55 if level < 128 else level for level in range(256)]

OPERATIONS: tuple[Callable[[Image.Image], Image.Image], ...] = (
    ImageOps.autocontrast,
    ImageOps.equalize,
    ImageOps.invert,
    _rotate,
    lambda image: ImageOps.posterize(image, 2),
    lambda image: ImageOps.solarize(image, 128),
    lambda image: image.point(_SOLARISE_ADD * len(image.getbands())),
    lambda image: ImageEnhance.Color(image).enhance(1 + _either_sign(0.45)),
    lambda image: ImageEnhance.Contrast(image).enhance(1 + _either_sign(0.45)),
    lambda image: ImageEnhance.Brightness(image).enhance(1 + _either_sign(0.45)),
    lambda image: _affine(image, shear_x=_either_sign(0.45)),
    lambda image: _affine(image, shear_y=_either_sign(0.1)),
    lambda image: _affine(image, x=_either_sign(0.05 * image.width)),
    lambda image: _affine(image, y=_either_sign(0.15 * image.height)),
    lambda image: image.filter(ImageFilter.GaussianBlur(round(min(2, max(1, 0.02 * max(image.size)))))),
    _poisson_noise,
)


class PARSeqAug:
    """Draws three of sixteen operations, and applies each with probability one half."""

    def __call__(self, image: Picture) -> Picture:
        for operation in random.sample(OPERATIONS, 3):
            if random.random() < 0.5:
                image = operation(as_pil(image))
        return image
