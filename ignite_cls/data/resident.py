"""Keep a training set of small images on the GPU, so that a step sends it only the samples' numbers."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..handlers.core.collective import rank, world_size
from .batches import BatchMaker
from .feeds import TrainingSamples

_MOST_TARGET_VALUES = 1 << 26


@dataclass
class ResidentSamples(TrainingSamples):
    _tensors: tuple[Tensor, Tensor] | None = field(default=None, init=False)

    @staticmethod
    def suits(maker: BatchMaker) -> bool:
        """Every image is decoded already, and all its transforms work on a batch."""
        if maker.memory is None or maker.pipeline.sample_operations or not maker.memory.is_complete:
            return False
        example = maker.encode([maker.samples.label(0)])
        return isinstance(example, Tensor) and example.numel() * len(maker.samples) <= _MOST_TARGET_VALUES

    def batches(self, first_step: int, last_step: int) -> Generator[Any, None, None]:
        for request in self.order.requests(first_step, last_step, rank(), world_size()):
            yield {"request": request, "skipped": {}}

    def prepare(self, batch: Any, device: torch.device) -> tuple[Tensor, Any]:
        if "images" in batch:
            return super().prepare(batch, device)
        if self._tensors is None:
            assert self.maker.memory is not None
            images = torch.from_numpy(self.maker.memory.pictures(np.arange(len(self.maker.samples))))
            self._tensors = images.to(device), self.maker.encode(list(self.maker.samples.labels())).to(device)
        ids = torch.from_numpy(batch["request"].ids.astype(np.int64)).to(device, non_blocking=True)
        images, targets = (tensor.index_select(0, ids) for tensor in self._tensors)
        return super().prepare(batch | {"images": images, "spans": None, "targets": targets}, device)
