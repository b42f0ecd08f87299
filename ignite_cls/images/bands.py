"""TIFF files whose bands are no ordinary picture: aerial, satellite and microscope images. tifffile reads them."""

from __future__ import annotations

import importlib.util
import io
import logging
import math

import numpy as np
import tifffile

from ..errors import import_extra

_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY_OR_RGB = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_MOST_BANDS = 512

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks on odd tags would name no file


def read_bands(data: bytes, most_pixels: int) -> np.ndarray | None:
    """[H, W, bands] in the file's own type. None for any file that a viewer would show whole.

    Raises ``MemoryError`` past the memory of an RGBA picture with ``most_pixels``.
    """
    if not data.startswith(_MAGIC):
        return None
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        series, page = file.series[0], file.pages.first
        axis = _band_axis(series.axes, series.shape)
        if axis is None or page.photometric not in _GREY_OR_RGB:
            return None
        is_colour = page.photometric == tifffile.PHOTOMETRIC.RGB and series.axes[axis] == "S"
        may_be_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] in _ALPHA and series.axes[axis] == "S"
        if is_colour and series.shape[axis] == 3 and series.dtype.kind == "u":
            return None
        if math.prod(series.shape) > 4 * most_pixels:
            raise MemoryError
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:  # such as LZW, which Pillow reads by itself
            if may_be_alpha and importlib.util.find_spec("imagecodecs") is None:
                return None
            import_extra("imagecodecs", "tiff")
        values = np.moveaxis(series.asarray(), axis, -1)
    is_picture = (may_be_alpha or (is_colour and values.shape[2] == 4)) and _is_mask(values[..., -1])
    return None if is_picture and values.dtype.kind == "u" else values


def _band_axis(axes: str, shape: tuple[int, ...]) -> int | None:
    """Samples or channels. An array that was saved without names for its axes has them on its shortest one."""
    if len(shape) != 3:
        return None
    axis = int(np.argmin(shape)) if "Q" in axes else max(axes.find("S"), axes.find("C"))
    return axis if axis >= 0 and shape[axis] <= _MOST_BANDS else None


def _is_mask(band: np.ndarray) -> bool:
    """Many writers mark any fourth band as transparency. A real one is mostly clear or opaque."""
    opaque = np.iinfo(band.dtype).max if band.dtype.kind == "u" else 1
    return bool(np.mean((band == 0) | (band == opaque)) >= 0.5)
