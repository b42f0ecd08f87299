"""Operations for photographs that are faster than torchvision's, or that it no longer has."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from ...handlers.core.limits import require_range
from ...images.decoding import Picture, as_array, stored_size
from ...images.framing import height_and_width
from ...images.limits import check_size
from ..synthetic.photograph import recompress


class RandomResizedCrop:
    """torchvision's operation, on torch's vectorised uint8 resampling, which filters as Pillow does."""

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Literal["bilinear", "bicubic"] = "bilinear",
        antialias: bool = True,
    ) -> None:
        check_size("size", size)
        if not all(len(pair) == 2 and 0 < pair[0] <= pair[1] <= 1000 for pair in (scale, ratio)):
            raise ValueError("scale and ratio must each be two positive numbers up to 1,000, the lower one first")
        self.size, self.scale, self.ratio = height_and_width(size), scale, ratio
        self.interpolation, self.antialias = interpolation, antialias

    def _crop_size(self, width: int, height: int) -> tuple[int, int]:
        for _ in range(10):
            area = width * height * random.uniform(*self.scale)
            aspect = math.exp(random.uniform(*map(math.log, self.ratio)))
            crop_width, crop_height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < crop_width <= width and 0 < crop_height <= height:
                return crop_width, crop_height
        widest, tallest = max(1, round(height * self.ratio[1])), max(1, round(width / self.ratio[0]))
        return min(width, widest), min(height, tallest)

    def __call__(self, image: Picture) -> np.ndarray:
        width, height = stored_size(image)
        crop_width, crop_height = self._crop_size(width, height)
        left, top = random.randint(0, width - crop_width), random.randint(0, height - crop_height)
        if isinstance(image, Image.Image):
            crop = np.array(image.crop((left, top, left + crop_width, top + crop_height)))
        else:
            crop = image[top : top + crop_height, left : left + crop_width].copy()
        planes = torch.from_numpy(crop).view(1, crop_height, crop_width, -1).permute(0, 3, 1, 2)
        return as_array(F.interpolate(planes, self.size, mode=self.interpolation, antialias=self.antialias)[0])


class JPEG:
    """With probability ``p``, compresses the image at a quality drawn from the given range."""

    keeps_size = True

    def __init__(self, quality: int | Sequence[int] = (60, 100), p: float = 1.0) -> None:
        self.lowest, self.highest = (quality, quality) if isinstance(quality, int) else quality
        if not 1 <= self.lowest <= self.highest <= 100:
            raise ValueError("quality must be a number from 1 to 100, or a [lowest, highest] pair")
        require_range(0, 1, p=p)
        self.p = p

    def __call__(self, image: Picture) -> Picture:
        if random.random() >= self.p:
            return image
        return recompress(as_array(image), random.randint(self.lowest, self.highest))
