"""An image in any of the forms in which users hand one over."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from PIL import Image

from ..errors import UserError
from ..images.decoding import MissingImage, Stored, UnreadableImage, as_array, is_tensor
from .filesystem import read_bytes


def read_file(path: str) -> bytes:
    try:
        return read_bytes(path)
    except FileNotFoundError:
        raise MissingImage("the file does not exist") from None
    except (OSError, ValueError) as error:
        raise UnreadableImage(f"the file cannot be read ({getattr(error, 'strerror', None) or error})") from None


def as_stored(image: Any, name: str) -> Stored:
    """From a path, bytes, a Pillow image, an [H, W, C] array or a [C, H, W] tensor."""
    if isinstance(image, str | os.PathLike):
        return read_file(os.fspath(image))
    if isinstance(image, bytes | Image.Image):
        return image
    if not (isinstance(image, np.ndarray) or is_tensor(image)) or image.ndim not in (2, 3):
        raise UserError(f"{name}: expected one image as a path, bytes, a Pillow image, an array or a tensor.")
    is_float = "float" in str(image.dtype)
    if image.min() < 0 or image.max() > (1 if is_float else 255):
        raise UserError(f"{name}: pixels must be integers from 0 to 255 or floats from 0 to 1. Do not normalise them.")
    pixels = as_array(image)
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4):
        raise UserError(f"{name}: shape {tuple(image.shape)} is no image. Arrays are [H, W, C], tensors [C, H, W].")
    return Image.fromarray(pixels) if pixels.ndim == 3 and pixels.shape[2] == 4 else pixels
