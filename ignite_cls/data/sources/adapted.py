"""A user's own dataset class as a source."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...errors import UserError
from ..images import Stored, as_array
from .base import Source
from .files import read_file


class AdaptedDataset(Source):
    """Wraps anything whose items are ``(image, label)``. ``targets`` and ``classes`` are used if it has them."""

    is_generated = True  # it may draw random numbers, so its images are never kept in memory

    def __init__(self, dataset: Any, title: str) -> None:
        self._dataset, self.title = dataset, title
        self.classes = [str(name) for name in dataset.classes] if hasattr(dataset, "classes") else None
        targets = getattr(dataset, "targets", None)
        if targets is None:
            targets = [self._item(row)[1] for row in range(len(dataset))]
        values = (target.item() if isinstance(target, torch.Tensor | np.generic) else target for target in targets)
        self._labels = [self.classes[v] if self.classes and isinstance(v, int) else str(v) for v in values]

    def _item(self, row: int) -> tuple[Any, Any]:
        item = self._dataset[row]
        if isinstance(item, dict) and {"image", "label"} <= item.keys():
            return item["image"], item["label"]
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise UserError(f"{self.title}: an item must be (image, label), not a {type(item).__name__}.")
        return item[0], item[1]

    def __len__(self) -> int:
        return len(self._labels)

    def label(self, row: int) -> str:
        return self._labels[row]

    def read(self, row: int) -> Stored:
        return as_stored(self._item(row)[0], f"{self.title}, item {row}")


def as_stored(image: Any, name: str) -> Stored:
    """From a path, bytes, a Pillow image, an [H, W, C] array or a [C, H, W] tensor."""
    if isinstance(image, str | os.PathLike):
        return read_file(os.fspath(image))
    if isinstance(image, bytes | Image.Image):
        return image
    if not isinstance(image, np.ndarray | torch.Tensor) or image.ndim not in (2, 3):
        raise UserError(f"{name}: expected one image as a path, bytes, a Pillow image, an array or a tensor.")
    is_float = "float" in str(image.dtype)
    if image.min() < 0 or image.max() > (1 if is_float else 255):
        raise UserError(f"{name}: pixels must be integers from 0 to 255 or floats from 0 to 1. Do not normalise them.")
    pixels = as_array(image)
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4):
        raise UserError(f"{name}: shape {tuple(image.shape)} is no image. Arrays are [H, W, C], tensors [C, H, W].")
    return Image.fromarray(pixels) if pixels.ndim == 3 and pixels.shape[2] == 4 else pixels
