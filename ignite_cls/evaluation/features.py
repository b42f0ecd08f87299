"""Run a frozen model over samples, with all ranks sharing the work."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.feeds import EachImage
from ..data.pipeline import Pipeline, Pixels
from ..data.samples import Samples
from ..handlers.core.collective import gather
from ..inference.preprocessing import Loaded
from ..runtime.device import Runtime, fast_precision
from .loop import EvaluationLoop

Extract = Callable[[Tensor], Sequence[Tensor]]
"""From a batch of inputs to blocks of features, each [N, D]."""

_PIXELS_AT_ONCE = 8 * 224 * 224  # more would fall out of a CPU's caches


@dataclass(frozen=True)
class Extracted:
    ids: np.ndarray
    """Of the samples that could be read, ascending."""
    blocks: list[Tensor]

    def followed_by(self, other: Extracted) -> list[Tensor]:
        """The blocks of both, which are of different sets of samples."""
        return [torch.cat(pair) for pair in zip(self.blocks, other.blocks, strict=True)]

    @classmethod
    def joined(cls, parts: Sequence[Extracted]) -> Extracted:
        ids = np.concatenate([part.ids for part in parts])
        order = np.argsort(ids)
        by_block = zip(*(part.blocks for part in parts if len(part.ids)), strict=True)
        return cls(ids[order], [torch.cat(pieces)[order] for pieces in by_block])


@dataclass
class _DecodedOnce(EachImage):
    _kept: list[Any] | None = None

    def batches(self, skipped: dict[str, str]) -> Generator[Any, None, None]:
        if self._kept is None:
            self._kept = list(super().batches(skipped))
        yield from self._kept


class FeatureExtractor:
    """For the samples with those ``ids``. If it ``keeps_pictures``, they are decoded only for the first model."""

    def __init__(
        self, samples: Samples, ids: np.ndarray, pipeline: Pipeline, runtime: Runtime, keeps_pictures: bool = False
    ) -> None:
        self.ids, self._pipeline, self._runtime, self._loop = ids, pipeline, runtime, EvaluationLoop(runtime)
        chosen = samples.keeping(np.isin(np.arange(len(samples)), ids))
        self._feed = (_DecodedOnce if keeps_pictures else EachImage)(chosen, pipeline.load)

    def __call__(self, extract: Extract, size: Sequence[int], name: str = "features") -> Extracted:
        """``size`` is that at which the model works."""
        device, parts = self._runtime.device, [Extracted(self.ids[:0], [])]

        def infer(images: list[Loaded], _: None) -> list[Tensor]:
            inputs = self._runtime.in_memory_format(self._pipeline.to_inputs(Pixels.stack(images), device))
            count = max(1, _PIXELS_AT_ONCE // (size[0] * size[1])) if device.type == "cpu" else len(inputs)
            with fast_precision(device):
                by_block = zip(*map(extract, inputs.split(count)), strict=True)
                return [torch.cat(pieces).float().cpu() for pieces in by_block]

        self._loop.run(infer, self._feed, name, lambda got: parts.append(Extracted(self.ids[got.ids], got.outputs)))
        return Extracted.joined([part for own in gather(parts) for part in own])
