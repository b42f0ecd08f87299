"""DICOM files as a viewer shows them, through pydicom."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from ..errors import import_extra

MAGIC_END = 132
"""How many of a file's first bytes tell whether it is DICOM."""


def is_dicom(data: bytes) -> bool:
    return data[MAGIC_END - 4 : MAGIC_END] == b"DICM"


def read_header(data: bytes) -> Any:
    """A ``pydicom.Dataset`` without its pixels."""
    return import_extra("pydicom", "dicom").dcmread(io.BytesIO(data), stop_before_pixels=True)


def patient_of(data: bytes) -> str:
    """The patient's id or, where that was removed, the study's. Empty if the file has neither."""
    header = read_header(data)
    return str(header.get("PatientID") or header.get("StudyInstanceUID") or "").strip()


def displayed_pixels(data: bytes) -> np.ndarray:
    """uint8 [H, W] or [H, W, 3] of a file with one frame: rescaled, in its first window, and with bones white."""
    dataset, tools = import_extra("pydicom", "dicom").dcmread(io.BytesIO(data)), import_extra("pydicom.pixels", "dicom")
    pixels, interpretation = dataset.pixel_array, dataset.PhotometricInterpretation
    if interpretation == "PALETTE COLOR":
        colours = tools.apply_color_lut(pixels, dataset)[..., :3]
        return _to_eight_bits(colours, 0, np.iinfo(colours.dtype).max)
    if pixels.ndim == 3:
        return _to_eight_bits(pixels, 0, 2**dataset.BitsStored - 1)
    values = tools.apply_modality_lut(pixels, dataset)
    if dataset.get("VOILUTSequence"):
        white = 2 ** dataset.VOILUTSequence[0].LUTDescriptor[2] - 1
        grey = _to_eight_bits(tools.apply_voi(np.rint(values).astype(np.int64), dataset), 0, white)
    elif dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        black, white = tools.apply_windowing(np.array([-1e9, 1e9]), dataset)
        grey = _to_eight_bits(tools.apply_windowing(values, dataset), *sorted((black, white)))
    else:
        grey = _to_eight_bits(values, values.min(), values.max())
    return 255 - grey if interpretation == "MONOCHROME1" else grey


def _to_eight_bits(values: np.ndarray, black: float, white: float) -> np.ndarray:
    span = float(white) - float(black)
    return np.rint((values.astype(np.float32) - black) * (255 / (span or 1))).clip(0, 255).astype(np.uint8)
