"""The first operation of every pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image

from ..errors import UserError
from ..support.limits import require_range
from .decoding import Picture, Stored, as_array, as_pil, chosen_bands, decode, opened
from .opencv import opencv

Mode = Literal["RGB", "BGR", "Gray"]


class Decoder:
    white_level: int | None = None

    def __init__(self, img_mode: Mode, bands: Sequence[int] | None) -> None:
        if bands is not None and (len(bands) not in (1, 3) or min(bands) < 1):
            raise ValueError("bands lists one number or three, counting from 1")
        self.img_mode, self.bands = img_mode, bands

    def __call__(self, stored: Stored) -> Picture:
        picture = chosen_bands(stored, self.bands, self.white_level)
        return in_mode(self._picture(stored) if picture is None else picture, self.img_mode)

    def _picture(self, stored: Stored) -> Picture:
        raise NotImplementedError


def in_mode(picture: Picture, mode: Mode) -> Picture:
    """From RGB or grey."""
    is_grey = picture.mode == "L" if isinstance(picture, Image.Image) else picture.ndim == 2
    if mode == "Gray":
        return picture if is_grey else as_pil(picture).convert("L")
    if is_grey:
        return np.dstack([as_array(picture)] * 3)
    return picture if mode == "RGB" else np.dstack([as_array(picture)[..., channel] for channel in (2, 1, 0)])


class Decode(Decoder):
    """The picture that a viewer shows, with transparency laid over the grey level ``background``.

    Args:
        white_level: The value that is white in a 16-bit file, such as 4095 for a 12-bit sensor.
        bands: For TIFF files with more than three: the one band, or the three, to use. They count from 1.
        least_side: Decode a large JPEG at a half, a quarter or an eighth of its size, while no side falls below this.
    """

    def __init__(
        self,
        img_mode: Mode = "RGB",
        background: int = 255,
        white_level: int | None = None,
        bands: Sequence[int] | None = None,
        least_side: int | None = None,
    ) -> None:
        super().__init__(img_mode, bands)
        if not 0 <= background <= 255:
            raise ValueError("background is a grey level from 0 to 255")
        require_range(1, 65535, white_level=white_level, least_side=least_side)
        self.background, self.white_level, self.least_side = background, white_level, least_side

    def _picture(self, stored: Stored) -> Picture:
        return decode(stored, self.background, self.white_level, self.least_side)


class DecodeImagePIL(Decoder):
    """OpenOCR's: Pillow's plain conversion, which discards alpha and ignores the EXIF orientation."""

    ignored_options = ("channel_first",)

    def __init__(self, img_mode: Mode = "RGB", bands: Sequence[int] | None = None) -> None:
        super().__init__(img_mode, bands)

    def _picture(self, stored: Stored) -> Picture:
        if isinstance(stored, bytes):
            with opened(stored) as image:
                return image.convert("RGB")
        return stored if isinstance(stored, np.ndarray) else stored.convert("RGB")


class DecodeImage(Decoder):
    """OpenOCR's: OpenCV's decoding, which applies the EXIF orientation."""

    def __init__(
        self,
        img_mode: Mode = "RGB",
        channel_first: bool = False,
        ignore_orientation: bool = False,
        bands: Sequence[int] | None = None,
    ) -> None:
        if channel_first:
            raise ValueError("channel_first must be false: the resize operations expect channels last")
        super().__init__(img_mode, bands)
        self._ignores_orientation = ignore_orientation

    def _picture(self, stored: Stored) -> Picture:
        if not isinstance(stored, bytes):
            return stored if isinstance(stored, np.ndarray) else stored.convert("RGB")
        if not (cv2 := opencv()):
            raise UserError("This model's DecodeImage needs OpenCV. Run: pip install opencv-python-headless")
        flags = cv2.IMREAD_COLOR_RGB | (cv2.IMREAD_IGNORE_ORIENTATION if self._ignores_orientation else 0)
        with opened(stored) as image:
            if image.format == "JPEG" and not stored.rstrip(b"\0").endswith(b"\xff\xd9"):
                image.load()  # OpenCV would fill a truncated JPEG with grey; Pillow raises
            pixels = cv2.imdecode(np.frombuffer(stored, np.uint8), flags)
            return image.convert("RGB") if pixels is None else pixels
