"""What prediction takes from OpenCV, and the same pixels without it. It would add 170 MB to the small install."""

from __future__ import annotations

import io
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import Image, ImageOps

_WEIGHT_BITS = 11
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


@cache
def opencv() -> Any:
    """None in the small install."""
    return __import__("cv2") if find_spec("cv2") else None


def resized_linearly(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """As ``cv2.resize`` does to uint8, with no antialiasing. Published recognisers have learnt from that."""
    if cv2 := opencv():
        return cv2.resize(pixels, (width, height))
    planes = np.atleast_3d(pixels)
    above, below, upper, lower = _neighbours(planes.shape[0], height, is_across=False)
    before, after, left, right = _neighbours(planes.shape[1], width, is_across=True)
    rows = (planes[:, before] * left[:, None] + planes[:, after] * right[:, None]) >> 4
    sums = (rows[above] * upper[:, None, None] >> 16) + (rows[below] * lower[:, None, None] >> 16)
    return ((sums + 2) >> 2).astype(np.uint8).reshape(height, width, *pixels.shape[2:])


def _neighbours(old: int, new: int, is_across: bool) -> list[np.ndarray]:
    """For each new place, the old one on either side, and their weights in fixed point."""
    places = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    places = places.clip(0, old - 1) if is_across else places
    first = np.floor(places)
    weights = (np.rint(share * (1 << _WEIGHT_BITS)) for share in (1 - (places - first), places - first))
    return [each.astype(np.int32) for each in (first.clip(0, old - 1), (first + 1).clip(0, old - 1), *weights)]


def deep_colours(data: bytes) -> np.ndarray:
    """The upright pixels of a PNG or TIFF file with 16 bits for each colour, of which Pillow gives the upper 8."""
    if cv2 := opencv():
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    upper, lower = (Image.open(io.BytesIO(data), formats=["PNG", "TIFF"]) for _ in range(2))
    lower.tile = [tile._replace(args=_with_other_byte(tile.args)) for tile in lower.tile]
    high, low = (np.asarray(ImageOps.exif_transpose(each), np.uint16) for each in (upper, lower))
    return high << 8 | low


def _with_other_byte(arguments: Any) -> Any:
    """They are, or begin with, a raw mode such as ``RGB;16B``."""
    if isinstance(arguments, str):
        return arguments[:-1] + _OTHER_BYTE[arguments[-1]]
    return _with_other_byte(arguments[0]), *arguments[1:]
