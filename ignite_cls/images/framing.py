"""Bring a whole picture to a model's size. The operations that torchvision also has give its very pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image

from ..errors import suggest
from ..support.limits import require_range
from .decoding import Picture, as_array, as_pil
from .limits import LARGEST_PADDING, check_resized, check_size

_FILTERS = {mode.name.lower(): mode for mode in Image.Resampling} | {"nearest-exact": Image.Resampling.NEAREST}


def height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


class Resize:
    """To a height and width. One number is for the shorter side, unless the longer would pass ``max_size``."""

    ignored_options = ("antialias",)  # Pillow always does

    def __init__(
        self, size: int | Sequence[int] | None, interpolation: str | int = "bilinear", max_size: int | None = None
    ) -> None:
        if size is None:
            raise ValueError("it needs a size")
        check_size("size", size)
        self.size = [size] if isinstance(size, int) else list(size)
        if max_size is not None and (len(self.size) > 1 or max_size <= self.size[0]):
            raise ValueError("max_size goes with a size of one smaller number")
        if isinstance(interpolation, str) and interpolation.lower() not in _FILTERS:
            raise ValueError(f"there is no interpolation '{interpolation}'. {suggest(interpolation, _FILTERS)}")
        self.filter = Image.Resampling(
            _FILTERS[interpolation.lower()] if isinstance(interpolation, str) else interpolation
        )
        self.max_size = max_size

    def __call__(self, image: Picture) -> Image.Image:
        picture = as_pil(image)
        size = (self.size[1], self.size[0]) if len(self.size) == 2 else self._keeping_shape(*picture.size)
        check_resized(*size)
        return picture.resize(size, self.filter)

    def _keeping_shape(self, width: int, height: int) -> tuple[int, int]:
        shorter, longer = self.size[0], int(self.size[0] * max(width, height) / min(width, height))
        if self.max_size is not None and longer > self.max_size:
            shorter, longer = max(1, int(self.max_size * shorter / longer)), self.max_size
        return (shorter, longer) if width <= height else (longer, shorter)


class CenterCrop:
    """What the picture does not reach is black."""

    def __init__(self, size: int | Sequence[int]) -> None:
        check_size("size", size)
        self.size = height_and_width(size)

    def __call__(self, image: Picture) -> Image.Image:
        return _centred(as_pil(image), self.size, (0, 0, 0))


class FitAndCrop:
    """Scales a picture to cover ``scaled``, or to fit ``inside`` it, and takes ``size`` from its middle.

    Args:
        fill: The colour of what the picture does not reach.
    """

    def __init__(
        self,
        size: Sequence[int],
        scaled: Sequence[int],
        inside: bool = False,
        fill: Sequence[int] = (0, 0, 0),
        interpolation: Literal["bilinear", "bicubic", "lanczos", "nearest"] = "bilinear",
    ) -> None:
        check_size("size", size)
        check_size("scaled", scaled)
        require_range(0, 255, fill=fill)
        self.size, self.scaled, self.inside, self.fill = height_and_width(size), height_and_width(scaled), inside, fill
        self.interpolation = Image.Resampling[interpolation.upper()]

    def __call__(self, image: Picture) -> Image.Image:
        picture = as_pil(image)
        scale = (min if self.inside else max)(self.scaled[0] / picture.height, self.scaled[1] / picture.width)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        check_resized(*size)
        return _centred(picture.resize(size, self.interpolation), self.size, self.fill)


def _centred(picture: Image.Image, size: tuple[int, int], fill: Sequence[int]) -> Image.Image:
    # Rounded as torchvision and timm round, which differs between cropping and padding.
    sides = zip(picture.size, size[::-1], strict=True)
    left, top = ((wanted - own) // 2 if wanted > own else -round((own - wanted) / 2) for own, wanted in sides)
    canvas = Image.new(picture.mode, size[::-1], tuple(fill[: len(picture.getbands())]))
    canvas.paste(picture, (left, top))
    return canvas


class Pad:
    """``padding`` is for all sides, for the width and the height, or for the left, top, right and bottom."""

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: int | Sequence[int] = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
    ) -> None:
        require_range(-LARGEST_PADDING, LARGEST_PADDING, padding=padding)
        require_range(0, 255, fill=fill)
        if np.size(padding) not in (1, 2, 4) or np.size(fill) not in (1, 3):
            raise ValueError("padding has 1, 2 or 4 numbers, and fill 1 or 3")
        self._margins = np.resize(padding, (2, 2)).T[::-1]  # [[top, bottom], [left, right]]
        self._fill, self._mode = np.resize(fill, 3), padding_mode

    def __call__(self, image: Picture) -> np.ndarray:
        pixels, ((top, bottom), (left, right)) = np.atleast_3d(as_array(image)), self._margins.clip(max=0)
        pixels = pixels[-top : len(pixels) + bottom, -left : pixels.shape[1] + right]  # a negative margin crops
        fills = ({"constant_values": level} if self._mode == "constant" else {} for level in self._fill)
        planes = zip(np.moveaxis(pixels, 2, 0), fills, strict=False)
        return as_array(np.dstack([np.pad(plane, self._margins.clip(0), self._mode, **fill) for plane, fill in planes]))


class Grayscale:
    def __init__(self, num_output_channels: Literal[1, 3] = 1) -> None:
        self._mode = "L" if num_output_channels == 1 else "RGB"

    def __call__(self, image: Picture) -> Image.Image:
        return as_pil(image).convert("L").convert(self._mode)
