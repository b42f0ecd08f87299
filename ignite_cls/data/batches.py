"""Load the samples that a request names. This is the part that runs in loader workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError, one_line
from ..handlers.core.randomness import seed_host
from ..handlers.loading.order import Request
from ..images.decoding import Stored, UnreadableImage
from ..images.text_resize import Span
from ..inference.preprocessing import Decoded, group_by_shape, inference_batches
from .caches import DiskCache, InMemory
from .pipeline import Pipeline, Pixels
from .samples import Samples
from .sources.base import Source

_MOST_STAND_INS_TRIED = 1000


class Batch(TypedDict):
    """A dict, because that is what the loader knows how to pin."""

    images: Tensor
    spans: Tensor | None
    targets: Any
    labels: list[str]
    request: Request
    skipped: dict[str, str]


@dataclass
class BatchMaker:
    samples: Samples
    pipeline: Pipeline
    encode: Callable[[Sequence[str]], Any]
    memory: InMemory | None = None
    disk: DiskCache | None = None
    outputs_per_column: float = 0

    @classmethod
    def of(
        cls, samples: Samples, pipeline: Pipeline, encode: Callable[[Sequence[str]], Any], for_training: bool
    ) -> BatchMaker:
        """With the images in memory if they are small, and a pipeline of its own that is fitted to them."""
        own = pipeline.copy()
        memory = InMemory.of(samples, own)
        own.specialise(memory.image_size if memory else None, for_training)
        return cls(samples, own, encode, memory)

    @property
    def can_use_disk_cache(self) -> bool:
        """Only photographs gain by it: other images are in memory, or as quick to decode as to read."""
        has_files = any(len(part.rows) and part.source.path(int(part.rows[0])) for part in self.samples.parts)
        return has_files and self.memory is None and self.pipeline.text_resize is None

    def for_training(self, request: Request) -> Batch:
        """One batch. An unreadable sample is left out and reported, the same way in every run."""
        if batch := self._from_memory(request):
            return batch
        request, loaded, skipped = self._load_at_least_two(request)
        if len(group_by_shape(loaded)) > 1 and self.pipeline.text_resize is None:
            sizes = sorted({f"{pixels.shape[1]}x{pixels.shape[0]}" for pixels, _ in loaded})
            raise UserError(
                f"The training transforms give images of different sizes ({sizes[0]}, {sizes[1]}). "
                "End them with a crop, or with 'Resize: {size: [height, width]}'."
            )
        return self._batch(request, Pixels.stack(loaded), skipped)

    def for_evaluation(self, request: Request) -> tuple[list[Batch], dict[str, str]]:
        """One batch for each shape of image, and the unreadable samples. None is ever replaced."""
        if batch := self._from_memory(request):
            return [batch], {}
        request, loaded, skipped = self._load_readable(request, with_own_augmentation=False)
        batches = inference_batches(loaded, self.outputs_per_column)
        groups = [(_subset(request, group), [loaded[k] for k in group]) for group in batches]
        return [self._batch(members, Pixels.stack(images), {}) for members, images in groups], skipped

    def _from_memory(self, request: Request) -> Batch | None:
        if self.memory is None or self.pipeline.sample_operations:
            return None
        try:
            pixels = self.memory.pictures(request.ids)
        except UnreadableImage:
            return None  # the batch is then loaded sample by sample, without that one
        return self._batch(request, Pixels(torch.from_numpy(pixels)), {})

    def _batch(self, request: Request, pixels: Pixels, skipped: dict[str, str]) -> Batch:
        labels = [self.samples.label(sample) for sample in request.ids.tolist()]
        targets = self.encode(labels)
        return Batch(
            images=pixels.images, spans=pixels.spans, targets=targets, labels=labels, request=request, skipped=skipped
        )

    def _load_at_least_two(self, request: Request) -> tuple[Request, list[tuple[np.ndarray, Span]], dict[str, str]]:
        """As ``_load_readable``, but the batch keeps the two samples that batch norm needs."""
        kept, loaded, skipped = self._load_readable(request, with_own_augmentation=True)
        for distance in range(1, _MOST_STAND_INS_TRIED):
            if loaded:
                break
            stand_in = Request((request.ids[:1] + distance) % len(self.samples), request.seeds[:1], request.epoch)
            kept, loaded, _ = self._load_readable(stand_in, with_own_augmentation=True)
        if not loaded:
            sample, reason = next(iter(skipped.items()))
            raise UserError(f"No training image can be read. The first is {sample}: {reason}.")
        if len(loaded) == 1 < len(request.ids):
            return _subset(kept, [0, 0]), loaded * 2, skipped
        return kept, loaded, skipped

    def _load_readable(
        self, request: Request, with_own_augmentation: bool
    ) -> tuple[Request, list[tuple[np.ndarray, Span]], dict[str, str]]:
        loaded, kept, skipped = [], [], {}
        for position, (sample, seed) in enumerate(zip(request.ids.tolist(), request.seeds.tolist(), strict=True)):
            seed_host(seed)
            try:
                loaded.append(self._load(sample, with_own_augmentation))
                kept.append(position)
            except UnreadableImage as fault:
                part, row = self.samples.locate(sample)
                skipped[part.source.where(row)] = str(fault)
            except UserError as error:
                raise UserError(f"{error} The image is {one_line(self.samples.name(sample))}.") from None
        return _subset(request, kept), loaded, skipped

    def _load(self, sample: int, with_own_augmentation: bool) -> tuple[np.ndarray, Span]:
        part, row = self.samples.locate(sample)
        augment = part.augment if with_own_augmentation else ()
        image = self._image(sample, part.source, row, with_own_augmentation)
        return self.pipeline.load(image, augment, part.source.recorded_size(row))

    def _image(self, sample: int, source: Source, row: int, is_training: bool) -> Stored | Decoded:
        if self.memory is not None:
            return Decoded(self.memory.picture(sample))
        if self.disk is not None and (path := source.path(row)):
            return Decoded(self.disk.get(path, lambda: self.pipeline.decoder(source.read(row))))
        return source.read_for_training(row) if is_training else source.read(row)


def no_targets(labels: Sequence[str]) -> dict[str, Tensor]:
    return {}


def _subset(request: Request, positions: list[int]) -> Request:
    return Request(request.ids[positions], request.seeds[positions], request.epoch)
