"""The preprocessing of training and evaluation, which ends in tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..config.schema import Operation
from ..inference.preprocessing import Loaded, Preprocessor
from .transforms.batched import AlternatingFlip, BatchOperation, Draws
from .transforms.catalogue import as_batch_operation, build_operation, size_after
from .transforms.normalised import transformed


@dataclass
class Pixels:
    """A batch of uint8 images, [N, H, W, C]."""

    images: Tensor
    spans: Tensor | None = None
    """[N, 2]: the columns of each image that are not padding."""

    @classmethod
    def stack(cls, loaded: Sequence[Loaded]) -> Pixels:
        """Images of one height. Narrower ones are padded on the right."""
        height, _, channels = loaded[0][0].shape
        width = max(pixels.shape[1] for pixels, _ in loaded)
        images = np.zeros((len(loaded), height, width, channels), np.uint8)
        for row, (pixels, _) in zip(images, loaded, strict=True):
            row[:, : pixels.shape[1]] = pixels
        spans = [span for _, span in loaded]
        return cls(torch.from_numpy(images), torch.tensor(spans) if set(spans) != {(0, width)} else None)


class Pipeline(Preprocessor):
    """Adds what training needs: any transform, operations on whole batches, and inputs on the device."""

    _build = staticmethod(build_operation)

    def __init__(self, operations: list[Operation], channels: int) -> None:
        super().__init__(operations, channels)
        later = operations[self._normalize_at + 1 :]
        self._after_normalize = [build_operation(*operation, after_normalize=True) for operation in later]
        self._batch_operations: list[BatchOperation] = []
        self._scales: dict[torch.device, tuple[Tensor, ...]] = {}

    def specialise(self, decoded_size: tuple[int, int] | None, for_training: bool) -> None:
        """Drop what changes nothing at this size and, for training, move what can go there to the batch."""
        steps, size = [], decoded_size
        for name, operation in self._built:
            new_size = size_after(name, operation, size)
            if not (name in ("Resize", "CenterCrop") and size is not None and new_size == size):
                steps.append((operation, as_batch_operation(name, operation, size) if for_training else None))
            size = new_size
        self._batch_operations = []
        while steps and (for_batch := steps[-1][1]):
            self._batch_operations.insert(0, for_batch)
            steps.pop()
        self.sample_operations = [operation for operation, _ in steps]
        if any(isinstance(operation, AlternatingFlip) for operation in self.sample_operations):
            options = next(options for name, options in self.operations if name == "AlternatingFlip")
            raise options.error("it must be the last training transform before Normalize. Move it there.")

    def to_inputs(self, pixels: Pixels, device: torch.device, draws: Draws | None = None) -> Tensor:
        """Float32 [N, C, H, W], channels last in memory."""
        images = pixels.images.to(device, non_blocking=True)
        for index, operation in enumerate(self._batch_operations if draws else ()):
            assert draws is not None
            images = operation(images, Draws(draws.seeds, draws.ids, draws.epoch, index))
        scale, shift = self._scale_and_shift(device, images.shape[2])
        # Whole rows at a time: broadcasting over three channels would defeat the CPU's vector units.
        rows = images.flatten(2).float()
        inputs = torch.addcmul(shift, rows, scale, out=rows).view(images.shape)
        if pixels.spans is not None:
            spans, columns = pixels.spans.to(device, non_blocking=True), torch.arange(images.shape[2], device=device)
            inputs.mul_(((columns >= spans[:, :1]) & (columns < spans[:, 1:]))[:, None, :, None])
        inputs = inputs.permute(0, 3, 1, 2)
        if self._after_normalize:
            return transformed(inputs, self._after_normalize, draws.seeds if draws else None)
        return inputs

    def _scale_and_shift(self, device: torch.device, width: int) -> tuple[Tensor, Tensor]:
        if device not in self._scales:
            self._scales[device] = tuple(torch.from_numpy(each).to(device) for each in (self.scale, self.shift))
        scale, shift = self._scales[device]
        return scale.repeat(width), shift.repeat(width)

    def to_pictures(self, inputs: Tensor) -> np.ndarray:
        """Undo the normalisation: what the network sees, as uint8 [N, H, W, C]."""
        scale, shift = self._scale_and_shift(inputs.device, 1)
        return ((inputs.permute(0, 2, 3, 1) - shift) / scale).round().clamp(0, 255).byte().cpu().numpy()
