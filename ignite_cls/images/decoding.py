"""Decoding: every file becomes the picture that a viewer shows, the same way in training and in prediction."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import UserError, import_extra
from . import dicom
from .bands import read_bands
from .opencv import deep_colours, opencv

Picture = Image.Image | np.ndarray
"""A decoded image: Pillow's, or uint8 of shape [H, W, 3] or [H, W]."""

Stored = bytes | Picture
"""What a source gives: the bytes of a file, or a picture that never was one."""

MAX_PIXELS = 160_000_000
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .apng .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .pnm .avif .mpo .jp2 "
    ".heic .heif .hif .dcm .dicom".split()
)
FIRST_BANDS = (1, 2, 3)
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# A list, because some of Pillow's other readers (EPS) start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF", "JPEG2000")


class UnreadableImage(Exception):
    """The message is the reason, without the file's name."""


class MissingImage(UnreadableImage):
    pass


@contextmanager
def _explaining_faults() -> Iterator[None]:
    """Whatever a decoder raises becomes ``UnreadableImage``."""
    # Damaged EXIF blocks and the like: the pixels are what counts. ``catch_warnings`` is not safe among threads.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        yield
    except (Image.DecompressionBombError, MemoryError):
        raise UnreadableImage(f"it has more than {MAX_PIXELS:,} pixels; scale it down") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage("it is not an image") from None
    except (UnreadableImage, UserError):
        raise
    except Exception as error:  # the readers raise many types for damaged files
        raise UnreadableImage(f"it is damaged ({' '.join(str(error).split())})") from None


@contextmanager
def opened(data: bytes | str) -> Iterator[Image.Image]:
    """The image, with only its header read where the format allows. Of many bands, it shows the first three.

    Whatever goes wrong while it is open becomes ``UnreadableImage``. A path is for a TIFF too long to be read at once.
    """
    if not data:
        raise UnreadableImage("the file is empty")
    with _explaining_faults(), ExitStack() as files:
        image = _open(data) if isinstance(data, bytes) else files.enter_context(Image.open(data, formats=["TIFF"]))
        if image.width * image.height > MAX_PIXELS:
            raise MemoryError
        yield image


def _open(data: bytes) -> Image.Image:
    if dicom.is_dicom(data):
        header = dicom.read_header(data)
        if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
            raise UnreadableImage(f"it is a DICOM series of {frames} frames; save each as a file")
        if header.Rows * header.Columns > MAX_PIXELS:
            raise MemoryError
        return Image.fromarray(dicom.displayed_pixels(data))
    if (values := band_values(data)) is not None:
        return Image.fromarray(_from_bands(values, FIRST_BANDS[: values.shape[2]], None))
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[:64]:
        import_extra("pillow_heif", "heic").register_heif_opener()
        return Image.open(io.BytesIO(data), formats=["HEIF"])
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def band_values(stored: Stored) -> np.ndarray | None:
    """[H, W, bands] of a TIFF file that is no ordinary picture. None for any other image."""
    if not isinstance(stored, bytes) or not stored.startswith((b"II", b"MM")) or dicom.is_dicom(stored):
        return None
    with _explaining_faults():
        return read_bands(stored, MAX_PIXELS)


def chosen_bands(stored: Stored, bands: Sequence[int] | None, white_level: int | None) -> np.ndarray | None:
    """Those bands of a TIFF file as a picture. None for an ordinary one. No band is dropped unless it is asked."""
    values = band_values(stored)
    if values is None:
        if isinstance(stored, bytes) and bands and tuple(bands) != FIRST_BANDS:
            raise UnreadableImage(f"it is an ordinary picture, and the model takes the bands {list(bands)} of a TIFF")
        return None
    count = values.shape[2]
    if (bands is None and count > 3) or max(bands or [0]) > max(count, 3):
        raise UnreadableImage(f"it has {count} bands; choose one or three with Decode's bands (for init, --bands)")
    return _from_bands(values, bands or FIRST_BANDS, white_level)


def _from_bands(values: np.ndarray, bands: Sequence[int], white_level: int | None) -> np.ndarray:
    """A band that the file lacks is black."""
    channels = np.zeros((*values.shape[:2], 1 if len(bands) == 1 else 3), np.float32)
    for channel, band in enumerate(bands):
        if band <= values.shape[2]:
            channels[..., channel] = np.nan_to_num(values[..., band - 1])
    white = 255 if values.itemsize == 1 else white_level or _white_of(channels, values.dtype.kind == "f")
    return as_array(_scaled(channels, white))


def _scaled(values: np.ndarray, white: float) -> np.ndarray:
    return np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8)


def _white_of(values: np.ndarray, is_float: bool) -> float:
    peak = float(values.max())
    return (1.0 if peak <= 1 else max(255.0, peak)) if is_float else max(65535.0, peak)


def stored_size(stored: Stored) -> tuple[int, int]:
    """Width and height, without decoding."""
    if isinstance(stored, bytes):
        with opened(stored) as image:
            return image.size
    return stored.size if isinstance(stored, Image.Image) else (stored.shape[1], stored.shape[0])


def decode(
    stored: Stored, background: int = 255, white_level: int | None = None, least_side: int | None = None
) -> Picture:
    """RGB or grey, upright, 8 bits deep, with any transparency laid over the grey level ``background``.

    ``white_level`` is the value that is white in a 16-bit file. A JPEG may come smaller, down to ``least_side``.
    """
    if isinstance(stored, np.ndarray):
        return stored
    if isinstance(stored, Image.Image):
        if white_level and (values := deep_values(stored, b"")) is not None:
            return _scaled(values, white_level)
        return _flatten(ImageOps.exif_transpose(stored), background)
    with opened(stored) as image:
        if white_level and (values := deep_values(image, stored)) is not None:
            return _scaled(values, white_level)
        if least_side and min(image.size) >= 2 * least_side:
            image.draft(None, (least_side, least_side))
        elif (cv2 := opencv()) and _is_plain_jpeg(image, stored):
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
    if not data:
        return None
    bits = (
        data[24] if image.format == "PNG" else np.max(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 8))
    )
    return deep_colours(data) if image.mode == "RGB" and bits == 16 else None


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
    grey = Image.fromarray(_scaled(values, _white_of(values, image.mode == "F")))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)))
    return grey


def is_tensor(value: Any) -> bool:
    """Without importing torch."""
    return hasattr(value, "detach")


def as_pil(image: Any) -> Image.Image:
    return image if isinstance(image, Image.Image) else Image.fromarray(as_array(image))


def as_array(image: Any) -> np.ndarray:
    """uint8 of shape [H, W, 3] or [H, W]. Tensors are channels first; float values run from 0 to 1."""
    if is_tensor(image):
        image = (image.movedim(0, -1) if image.ndim == 3 else image).detach().cpu().numpy()
    pixels = np.asarray(image)
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels.clip(0, 1) * 255)
    pixels = pixels.astype(np.uint8, copy=False)
    return pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
