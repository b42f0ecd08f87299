"""A user's own dataset class as a source."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ...errors import UserError
from ...files.image_input import as_stored
from ...images.decoding import Stored
from .base import Source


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
