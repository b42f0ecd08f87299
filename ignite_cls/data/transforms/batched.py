"""Augmentation of a whole uint8 batch [N, H, W, C] at once, on any device, with its own draw for each sample.

The draws are hashes of the samples' seeds, so they do not depend on the batch size or on the number of ranks.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...handlers.core.randomness import mix


@dataclass(frozen=True)
class Draws:
    seeds: np.ndarray
    ids: np.ndarray
    epoch: int
    operation: int

    def uniform(self, stream: int = 0) -> np.ndarray:
        return mix(self.seeds, 8 * self.operation + stream) / 2.0**63


BatchOperation = Callable[[Tensor, Draws], Tensor]


def _flip_rows(images: Tensor, chosen: np.ndarray, axis: int) -> Tensor:
    if images.is_cpu:  # torch moves three-byte pixels one at a time
        flipped = images.clone(memory_format=torch.contiguous_format)
        for image in itertools.compress(flipped.numpy(), chosen):
            cv2.flip(image, axis - 1, dst=image)
        return flipped
    rows = torch.from_numpy(np.flatnonzero(chosen)).to(images.device, non_blocking=True)
    return images.index_copy(0, rows, images.index_select(0, rows).flip(axis))


@dataclass
class Flip:
    axis: int
    p: float

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return _flip_rows(images, draws.uniform() < self.p, self.axis)


class AlternatingFlip:
    """Mirrors each image in every other epoch, so that two epochs show both of its versions (Jordan, 2024)."""

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return _flip_rows(images, (mix(draws.ids, 0) + draws.epoch) % 2 == 1, 2)


@dataclass
class Crop:
    size: tuple[int, int]
    padding: int
    padding_mode: str
    fill: int

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        count, height, width, channels = images.shape
        rows, columns = self._sources(height, 0, draws), self._sources(width, 1, draws)
        if not images.is_cpu:
            return self._on_device(images, rows, columns)
        sources = (np.arange(count)[:, None, None] * height + rows[:, :, None]) * width + columns[:, None, :]
        pixels = images.reshape(-1, channels)
        if self.padding_mode == "constant":
            sources[(rows < 0)[:, :, None] | (columns < 0)[:, None, :]] = len(pixels)
            pixels = torch.cat([pixels, pixels.new_full((1, channels), self.fill)])
        index = torch.from_numpy(sources.reshape(-1))
        return pixels.index_select(0, index).view(count, *self.size, channels)

    def _on_device(self, images: Tensor, *sources: np.ndarray) -> Tensor:
        """An index for each pixel would be larger than the images, so only those of rows and columns are sent."""
        rows, columns = (torch.from_numpy(each).to(images.device, non_blocking=True) for each in sources)
        rows, columns = rows[:, :, None], columns[:, None, :]
        cropped = images[torch.arange(len(images), device=images.device)[:, None, None], rows, columns]
        if self.padding_mode != "constant":
            return cropped
        return cropped.masked_fill_(((rows < 0) | (columns < 0))[..., None], self.fill)

    def _sources(self, length: int, axis: int, draws: Draws) -> np.ndarray:
        """For each sample, where along one axis its output pixels come from; -1 stands for the fill."""
        options: dict[str, Any] = {"constant_values": -1} if self.padding_mode == "constant" else {}
        padded = np.pad(np.arange(length), self.padding, self.padding_mode, **options)  # type: ignore[call-overload]
        starts = (draws.uniform(axis) * (len(padded) - self.size[axis] + 1)).astype(np.int64)
        return padded[starts[:, None] + np.arange(self.size[axis])]


@dataclass
class Resize:
    size: tuple[int, int]
    mode: str

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        planes = images.permute(0, 3, 1, 2)
        if planes.is_cpu:
            return F.interpolate(planes, self.size, mode=self.mode, antialias=True).permute(0, 2, 3, 1)
        resized = F.interpolate(planes.float(), self.size, mode=self.mode, antialias=True)  # CUDA has no uint8 kernel
        return resized.round_().clamp_(0, 255).byte().permute(0, 2, 3, 1)
