"""Bring a text image to the size that the recogniser takes."""

from __future__ import annotations

import math
import random
from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from PIL import Image

from ..support.limits import require_range
from .decoding import Picture, as_array, as_pil, stored_size
from .limits import check_resized, check_size
from .opencv import resized_linearly

Size = tuple[int, int]
"""Height and width."""

Span = tuple[int, int]
"""The columns that hold the picture. The others are padding, which becomes 0 after normalisation."""

DEFAULT_BASE_SHAPE = ((64, 64), (96, 48), (112, 40), (128, 32))


class TextResize:
    padding = True
    interpolation = "bicubic"

    def output_size(self, width: int, height: int) -> Size:
        raise NotImplementedError

    def _span(self, natural_width: float, width: int) -> Span:
        return 0, min(width, math.ceil(natural_width)) if self.padding else width

    def place(self, width: int, height: int, size_as_stored: tuple[int, int] | None = None) -> tuple[Size, Span]:
        """The output's size for an image of this one, and where the picture goes."""
        size = self.output_size(*(size_as_stored or (width, height)))
        return size, self._span(size[0] * (width / height), size[1])

    def __call__(self, image: Picture, size_as_stored: tuple[int, int] | None = None) -> tuple[np.ndarray, Span]:
        """``size_as_stored`` is the width and height before augmentation, by which the sample was put in a bucket."""
        (height, width), (left, right) = self.place(*stored_size(image), size_as_stored)
        check_resized(width, height)
        if self.interpolation == "bicubic":
            content = np.asarray(as_pil(image).resize((right - left, height), Image.Resampling.BICUBIC))
        else:
            content = resized_linearly(as_array(image), right - left, height)
        if right - left < width:
            content, unpadded = np.zeros((height, width, *content.shape[2:]), np.uint8), content
            content[:, left:right] = unpadded
        return content, (left, right)


def _height_and_width(image_shape: Sequence[int]) -> Size:
    if len(image_shape) not in (2, 3) or min(image_shape) < 1:
        raise ValueError(f"image_shape must be [height, width], not {list(image_shape)}")
    check_size("image_shape", image_shape[-2:])
    return image_shape[-2], image_shape[-1]


class RecTVResize(TextResize):
    def __init__(self, image_shape: Sequence[int] = (32, 128), padding: bool = True) -> None:
        self.size, self.padding = _height_and_width(image_shape), padding

    def output_size(self, width: int, height: int) -> Size:
        return self.size


class SVTRResize(RecTVResize):
    interpolation = "bilinear"


class RecDynamicResize(TextResize):
    """Keeps the aspect ratio of a wide image, and pads a narrow one."""

    interpolation = "bilinear"
    ignored_options = ("padding",)

    def __init__(self, image_shape: Sequence[int] = (32, 128)) -> None:
        self.size = _height_and_width(image_shape)

    def output_size(self, width: int, height: int) -> Size:
        return self.size[0], int(self.size[0] * max(width / height, self.size[1] / self.size[0]))


class BucketResize(TextResize):
    """An image's shape picks one of a few sizes, and a batch holds images of one of them."""

    def bucket(self, width: int, height: int) -> int:
        raise NotImplementedError


class LineResize(BucketResize):
    """Keeps the aspect ratio to within a tenth, from one character to a full line, with no padding.

    Args:
        stretch: Widen every image by this factor, to give narrow writing more frames.
    """

    padding = False

    def __init__(self, height: int = 32, stretch: float = 1.0, min_width: int = 32, max_width: int = 4096) -> None:
        require_range(0.1, 10, stretch=stretch)
        require_range(8, max_width, min_width=min_width)
        check_size("height and max_width", [height, max_width])
        self.height, self.stretch, self.widths = height, stretch, [min_width]
        while self.widths[-1] < max_width:
            self.widths.append(min(max_width, max(self.widths[-1] + 8, 8 * round(self.widths[-1] * 1.2 / 8))))
        self._bounds = [math.sqrt(narrower * wider) for narrower, wider in pairwise(self.widths)]

    def bucket(self, width: int, height: int) -> int:
        return bisect(self._bounds, self.stretch * self.height * width / height)

    def output_size(self, width: int, height: int) -> Size:
        return self.height, self.widths[self.bucket(width, height)]


class RatioResize(BucketResize):
    """The resizing of the multi-size datasets: the rounded aspect ratio picks a bucket, and the bucket a size."""

    def __init__(
        self,
        base_shape: Sequence[Sequence[int]] = DEFAULT_BASE_SHAPE,
        base_h: int = 32,
        min_ratio: int = 1,
        max_ratio: int = 10,
        padding: bool = True,
        padding_rand: bool = False,
        padding_doub: bool = False,
        interpolation: Literal["bicubic", "bilinear"] = "bicubic",
        jitter: bool = False,
    ) -> None:
        if len(base_shape) < min(4, max_ratio) or any(len(shape) != 2 for shape in base_shape):
            raise ValueError("base_shape must hold four [width, height] pairs")
        if not 1 <= min_ratio <= max_ratio:
            raise ValueError("min_ratio must be at least 1, and at most max_ratio")
        for shape in base_shape:
            check_size("base_shape", shape)
        check_size("base_h times max_ratio", [base_h, base_h * max_ratio])
        self.base_shape, self.base_h, self.min_ratio, self.max_ratio = base_shape, base_h, min_ratio, max_ratio
        self.padding, self.padding_rand, self.padding_doub = padding, padding_rand, padding_doub
        self.interpolation, self.jitter = interpolation, jitter

    def bucket(self, width: int, height: int) -> int:
        return min(self.max_ratio, max(self.min_ratio, round(width / height)))

    def bucket_size(self, bucket: int) -> Size:
        if bucket > 4:
            return self.base_h, bucket * self.base_h
        return self.base_shape[bucket - 1][1], self.base_shape[bucket - 1][0]

    def output_size(self, width: int, height: int) -> Size:
        return self.bucket_size(self.bucket(width, height))

    def _span(self, natural_width: float, width: int) -> Span:
        is_inverted = self.jitter and self.padding_rand and random.random() < 0.5
        if self.padding == is_inverted or math.ceil(natural_width) > width:
            return 0, width
        content = min(width, math.ceil(natural_width * (random.uniform(0.5, 1.5) if self.jitter else 1)))
        swaps_side = self.jitter and self.padding_doub and random.random() < 0.5
        return (width - content, width) if (self.interpolation == "bicubic") != swaps_side else (0, content)
