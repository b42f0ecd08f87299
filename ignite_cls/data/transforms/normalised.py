"""The transforms that follow ``Normalize``, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...handlers.core.randomness import seed_all, seed_host


class _Erasing:
    """torchvision's ``RandomErasing`` with a fixed value."""

    def __init__(self, operation: Any) -> None:
        self._operation = operation

    def draw(self, shape: torch.Size) -> tuple[int, int, int, int]:
        if torch.rand(1) >= self._operation.p:
            return 0, 0, 0, 0
        box = self._operation.make_params([torch.empty(shape, device="meta")])
        return (0, 0, 0, 0) if box["v"] is None else (box["i"], box["i"] + box["h"], box["j"], box["j"] + box["w"])

    def apply(self, images: Tensor, drawn: Sequence[Any]) -> Tensor:
        top, bottom, left, right = _sent(torch.tensor(drawn), images).T[:, :, None, None, None]
        rows, columns = (torch.arange(side, device=images.device) for side in images.shape[2:])
        is_erased = (rows[:, None] >= top) & (rows[:, None] < bottom) & (columns >= left) & (columns < right)
        value = _sent(torch.tensor(self._operation.value, dtype=images.dtype), images)[:, None, None]
        return torch.where(is_erased, value, images, out=images)


class _Noise:
    """torchvision's ``GaussianNoise``."""

    def __init__(self, operation: Any) -> None:
        self._operation = operation

    def draw(self, shape: torch.Size) -> Tensor:
        # Laid out as an image of the batch is, since the draws depend on that.
        return torch.randn_like(torch.empty(shape[1], shape[2], shape[0]).permute(2, 0, 1))

    def apply(self, images: Tensor, drawn: Sequence[Any]) -> Tensor:
        images.add_(self._operation.mean + _sent(torch.stack(list(drawn)), images) * self._operation.sigma)
        return images.clamp_(0, 1) if self._operation.clip else images


def _sent(values: Tensor, images: Tensor) -> Tensor:
    return values.to(images.device, non_blocking=True)


def _for_batches(operation: Any) -> _Erasing | _Noise | None:
    inner = getattr(operation, "operation", None)
    name = type(inner).__name__ if type(inner).__module__.startswith("torchvision.") else None
    if name == "RandomErasing" and getattr(inner, "value", None) is not None:
        return _Erasing(inner)
    return _Noise(inner) if name == "GaussianNoise" else None


def transformed(images: Tensor, operations: Sequence[Callable[[Tensor], Tensor]], seeds: np.ndarray | None) -> Tensor:
    """In place. Each sample's draws follow from its seed. Other operations take an image at a time."""
    forms = [form for operation in operations if (form := _for_batches(operation))]
    if seeds is None or len(forms) < len(operations):
        for index in range(len(images)):
            if seeds is not None:
                seed_all(int(seeds[index]) // 2, images.device)
            for operation in operations:
                images[index] = operation(images[index])
        return images
    drawn = []
    for seed in seeds.tolist():
        seed_host(seed // 2)
        drawn.append([form.draw(images.shape[1:]) for form in forms])
    for form, own in zip(forms, zip(*drawn, strict=True), strict=True):
        images = form.apply(images, own)
    return images
