"""The first operation of every pipeline."""

from __future__ import annotations

from typing import Literal

import cv2
import numpy as np
from PIL import Image

from ...handlers.core.limits import require_range
from ..images import Picture, Stored, as_array, as_pil, decode, opened

Mode = Literal["RGB", "BGR", "Gray"]


class Decoder:
    img_mode: Mode

    def __call__(self, stored: Stored) -> Picture:
        return in_mode(self._picture(stored), self.img_mode)

    def _picture(self, stored: Stored) -> Picture:
        raise NotImplementedError


def in_mode(picture: Picture, mode: Mode) -> Picture:
    """From RGB or grey."""
    is_grey = picture.mode == "L" if isinstance(picture, Image.Image) else picture.ndim == 2
    if mode == "Gray":
        return picture if is_grey else as_pil(picture).convert("L")
    if is_grey:
        return cv2.cvtColor(as_array(picture), cv2.COLOR_GRAY2RGB)
    return picture if mode == "RGB" else cv2.cvtColor(as_array(picture), cv2.COLOR_RGB2BGR)


class Decode(Decoder):
    """The picture that a viewer shows, with transparency laid over the grey level ``background``.

    Args:
        white_level: The value that is white in a 16-bit file, such as 4095 for a 12-bit sensor.
    """

    def __init__(self, img_mode: Mode = "RGB", background: int = 255, white_level: int | None = None) -> None:
        if not 0 <= background <= 255:
            raise ValueError("background is a grey level from 0 to 255")
        require_range(1, 65535, white_level=white_level)
        self.img_mode, self.background, self.white_level = img_mode, background, white_level

    def _picture(self, stored: Stored) -> Picture:
        return decode(stored, self.background, self.white_level)


class DecodeImagePIL(Decoder):
    """OpenOCR's: Pillow's plain conversion, which discards alpha and ignores the EXIF orientation."""

    ignored_options = ("channel_first",)

    def __init__(self, img_mode: Mode = "RGB") -> None:
        self.img_mode = img_mode

    def _picture(self, stored: Stored) -> Picture:
        if isinstance(stored, bytes):
            with opened(stored) as image:
                return image.convert("RGB")
        return stored if isinstance(stored, np.ndarray) else stored.convert("RGB")


class DecodeImage(Decoder):
    """OpenOCR's: OpenCV's decoding, which applies the EXIF orientation."""

    def __init__(self, img_mode: Mode = "RGB", channel_first: bool = False, ignore_orientation: bool = False) -> None:
        if channel_first:
            raise ValueError("channel_first must be false: the resize operations expect channels last")
        self.img_mode = img_mode
        self._flags = cv2.IMREAD_COLOR_RGB | (cv2.IMREAD_IGNORE_ORIENTATION if ignore_orientation else 0)

    def _picture(self, stored: Stored) -> Picture:
        if not isinstance(stored, bytes):
            return stored if isinstance(stored, np.ndarray) else stored.convert("RGB")
        with opened(stored) as image:
            if image.format == "JPEG" and not stored.rstrip(b"\0").endswith(b"\xff\xd9"):
                image.load()  # OpenCV would fill a truncated JPEG with grey; Pillow raises
            pixels = cv2.imdecode(np.frombuffer(stored, np.uint8), self._flags)
            return image.convert("RGB") if pixels is None else pixels
