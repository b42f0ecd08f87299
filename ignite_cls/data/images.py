"""Decoding: every file becomes the picture that a viewer shows, the same way in training and in prediction."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps

Picture = Image.Image | np.ndarray
"""A decoded image: Pillow's, or uint8 of shape [H, W, 3] or [H, W]."""

Stored = bytes | Picture
"""What a source gives: the bytes of a file, or a picture that never was one."""

MAX_PIXELS = 160_000_000
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .apng .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .pnm .avif .mpo .jp2".split()
)
# A list, because some of Pillow's other readers (EPS) start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF", "JPEG2000")


class UnreadableImage(Exception):
    """The message is the reason, without the file's name."""


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever goes wrong while it is open becomes ``UnreadableImage``."""
    if not data:
        raise UnreadableImage("the file is empty")
    too_large = UnreadableImage(f"it has more than {MAX_PIXELS:,} pixels; scale it down")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # damaged EXIF blocks and the like: the pixels are what counts
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage("it is not an image") from None
    except UnreadableImage:
        raise
    except Exception as error:  # Pillow's readers raise many types for damaged files
        raise UnreadableImage(f"it is damaged ({error})") from None


def stored_size(stored: Stored) -> tuple[int, int]:
    """Width and height, without decoding."""
    if isinstance(stored, bytes):
        with opened(stored) as image:
            return image.size
    return stored.size if isinstance(stored, Image.Image) else (stored.shape[1], stored.shape[0])


def decode(stored: Stored, background: int = 255, white_level: int | None = None) -> Picture:
    """RGB or grey, upright, 8 bits deep, with any transparency laid over the grey level ``background``.

    ``white_level`` is the value that is white in a 16-bit file.
    """
    if isinstance(stored, np.ndarray):
        return stored
    if isinstance(stored, Image.Image):
        return _flatten(ImageOps.exif_transpose(stored), background)
    with opened(stored) as image:
        if white_level and (values := deep_values(image, stored)) is not None:
            return np.rint(values.clip(0, white_level) * (255 / white_level)).astype(np.uint8)
        if _is_plain_jpeg(image, stored):
            # The same pixels from the same libjpeg-turbo, a fifth sooner, and already an array.
            pixels = cv2.imdecode(np.frombuffer(stored, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
            if pixels is not None:
                return pixels
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _flatten(_with_png_colour_key(image, stored), background)


def deep_values(image: Image.Image, data: bytes) -> np.ndarray | None:
    """The upright pixels of an opaque file of more than 8 bits a channel. None for any other."""
    if image.has_transparency_data:
        return None
    if image.mode.startswith("I"):
        return np.asarray(ImageOps.exif_transpose(image), np.float32)
    bits = (
        data[24] if image.format == "PNG" else np.max(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 8))
    )
    if image.mode != "RGB" or bits != 16:
        return None
    # Pillow keeps only the upper 8 bits of colour.
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)


def _is_plain_jpeg(image: Image.Image, data: bytes) -> bool:
    """Upright, in colour, and complete: OpenCV would fill a truncated one with grey."""
    is_complete = image.format == "JPEG" and data.endswith(b"\xff\xd9")
    return is_complete and image.mode == "RGB" and image.getexif().get(ExifTags.Base.Orientation, 1) == 1


def _with_png_colour_key(image: Image.Image, data: bytes) -> Image.Image:
    """Pillow rescales the pixels of 2, 4 and 16-bit PNGs to 8 bits, but not always their transparent colour."""
    key = image.info.get("transparency")
    if image.format == "PNG" and key is not None:
        bits = data[24]
        if image.mode == "L" and bits < 8 and key < 2**bits:
            image.info["transparency"] = key * 255 // (2**bits - 1)
        elif image.mode == "RGB" and bits == 16:
            image.info["transparency"] = tuple(level >> 8 for level in key)
    return image


def _flatten(image: Image.Image, background: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, (background, background, background, 255))
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    peak = float(values.max())
    white = (1.0 if peak <= 1 else max(255.0, peak)) if image.mode == "F" else max(65535.0, peak)
    grey = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)))
    return grey


def as_pil(image: Picture | torch.Tensor) -> Image.Image:
    return image if isinstance(image, Image.Image) else Image.fromarray(as_array(image))


def as_array(image: Picture | torch.Tensor) -> np.ndarray:
    """uint8 of shape [H, W, 3] or [H, W]. Tensors are channels first; float values run from 0 to 1."""
    if isinstance(image, torch.Tensor):
        image = (image.movedim(0, -1) if image.ndim == 3 else image).detach().cpu().numpy()
    pixels = np.asarray(image)
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels.clip(0, 1) * 255)
    pixels = pixels.astype(np.uint8, copy=False)
    return pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
