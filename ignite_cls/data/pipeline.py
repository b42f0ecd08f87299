"""From a stored image to the model's input. Evaluation, prediction and export all go through this one path."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..config.components import construct
from ..config.schema import operations_of
from ..config.section import Section, to_plain
from .images import Picture, Stored, as_array, stored_size
from .transforms.batched import AlternatingFlip, BatchOperation, Draws
from .transforms.catalogue import DECODERS, OWN_OPERATIONS, Operation, as_batch_operation, build_operation, size_after
from .transforms.decoders import in_mode
from .transforms.normalised import transformed
from .transforms.text_resize import BucketResize, Span, TextResize
from .transforms.turning import TurnTallText

_MOST_VALUES_AT_ONCE = 1 << 25  # 128 MB in float32, of which decoding and the loss hold a few copies


@dataclass
class Normalize:
    mean: Sequence[float] = (0.5,)
    std: Sequence[float] = (0.5,)
    ignored_options = ("inplace",)


@dataclass(frozen=True)
class Decoded:
    """A picture that has been through the pipeline's decoder, and was kept in a cache."""

    picture: Picture


@dataclass
class Pixels:
    """A batch of uint8 images, [N, H, W, C]."""

    images: Tensor
    spans: Tensor | None = None
    """[N, 2]: the columns of each image that are not padding."""

    @classmethod
    def stack(cls, loaded: Sequence[tuple[np.ndarray, Span]]) -> Pixels:
        """Images of one height. Narrower ones are padded on the right."""
        height, _, channels = loaded[0][0].shape
        width = max(pixels.shape[1] for pixels, _ in loaded)
        images = np.zeros((len(loaded), height, width, channels), np.uint8)
        for row, (pixels, _) in zip(images, loaded, strict=True):
            row[:, : pixels.shape[1]] = pixels
        spans = [span for _, span in loaded]
        return cls(torch.from_numpy(images), torch.tensor(spans) if set(spans) != {(0, width)} else None)


def group_by_shape(loaded: Sequence[tuple[np.ndarray, Span]]) -> list[list[int]]:
    """Positions of the images of each shape. Padding them to one would make an answer depend on its neighbours."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for position, (pixels, _) in enumerate(loaded):
        groups.setdefault(pixels.shape, []).append(position)
    return list(groups.values())


def inference_batches(loaded: Sequence[tuple[np.ndarray, Span]], outputs_per_column: float) -> list[list[int]]:
    """The groups of one shape, cut further where their pixels or the model's outputs would be too many at once."""
    batches = []
    for group in group_by_shape(loaded):
        height, width, _ = loaded[group[0]][0].shape
        size = max(1, int(_MOST_VALUES_AT_ONCE / (width * max(height, outputs_per_column))))
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches


@dataclass
class Pipeline:
    """A decoder, operations on single images, operations on the batch, and normalisation, in that order.

    ``operations`` is complete, as a task plans it: it begins with a decoder and includes ``Normalize``.
    """

    operations: list[Operation]
    channels: int
    _scales: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        names = [name for name, _ in self.operations]
        split = names.index("Normalize")
        if late := [entry for entry in self.operations[split + 1 :] if entry[0] in OWN_OPERATIONS]:
            raise late[0][1].error("it works on pixels, so it must come before Normalize. Move it there.")
        self._built = [(name, build_operation(name, options)) for name, options in self.operations[:split]]
        self.decoder = self._built.pop(0)[1]
        self.normalize = construct(Normalize, self.operations[split][1])
        if {len(self.normalize.mean), len(self.normalize.std)} - {1, self.channels} or min(self.normalize.std) <= 0:
            raise self.operations[split][1].error(f"mean and std need 1 or {self.channels} numbers, with std above 0.")
        if max(map(abs, (*self.normalize.mean, *self.normalize.std))) > 1000 or min(self.normalize.std) < 1e-6:
            raise self.operations[split][1].error("mean and std are for pixels that run from 0 to 1. Correct them.")
        self._after_normalize = [build_operation(*operation) for operation in self.operations[split + 1 :]]
        self.text_resize = next((op for _, op in self._built if isinstance(op, TextResize)), None)
        self.sample_operations = [op for _, op in self._built]
        self._batch_operations: list[BatchOperation] = []

    @classmethod
    def from_description(
        cls, description: Mapping[str, Any], origin: str, trusted: bool, listed: Collection[Operation] = ()
    ) -> Pipeline:
        """Unless it is ``trusted``, it may import only for operations that the user's own config has ``listed``."""
        section = Section.of(description, origin, "preprocessing", trusted)
        operations = [next((own for own in listed if own == stored), stored) for stored in operations_of(section)]
        names = [name for name, _ in operations]
        if section["channels"] not in (1, 3) or "Normalize" not in names or names[0] not in DECODERS:
            raise section.error("it needs 1 or 3 channels, a decoder first, and a Normalize. The file is damaged.")
        return cls(operations, section["channels"])

    def describe(self) -> dict[str, Any]:
        return {"channels": self.channels, "transforms": [{name: to_plain(opts)} for name, opts in self.operations]}

    def turned(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height with which an image of that size reaches the resize."""
        is_turned = any(isinstance(op, TurnTallText) and op.turns(*size) for _, op in self._built)
        return (size[1], size[0]) if is_turned else size

    def copy(self) -> Pipeline:
        """The same pipeline, not specialised."""
        return Pipeline(self.operations, self.channels)

    @cached_property
    def input_shape(self) -> tuple[int, int, int]:
        """Channels, height and width of a typical input."""
        example = np.zeros((32, 128, 3) if self.text_resize else (256, 256, 3), np.uint8)
        height, width, channels = self.copy().load(example)[0].shape
        return channels, height, width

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

    def load(
        self,
        image: Stored | Decoded,
        augment: Sequence[Callable[..., Any]] = (),
        recorded_size: tuple[int, int] | None = None,
    ) -> tuple[np.ndarray, Span]:
        """One image as uint8 [H, W, C], and its columns that are not padding. Raises ``UnreadableImage``.

        ``augment`` comes before the pipeline's own operations. ``recorded_size`` outranks the image's own in choosing
        its aspect-ratio bucket.
        """
        picture = image.picture if isinstance(image, Decoded) else self.decoder(image)
        size_as_stored = None
        if isinstance(self.text_resize, BucketResize):
            size_as_stored = self.turned(recorded_size or stored_size(picture if isinstance(image, Decoded) else image))
        span = None
        for operation in (*augment, *self.sample_operations):
            if isinstance(operation, TextResize):
                picture, span = operation(picture, size_as_stored)
            else:
                picture = operation(picture)
        pixels = self.with_channels(picture)
        return pixels, span or (0, pixels.shape[1])

    def with_channels(self, picture: Picture) -> np.ndarray:
        return np.atleast_3d(as_array(in_mode(picture, "Gray" if self.channels == 1 else "RGB")))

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
            mean, std = (
                torch.tensor(v, dtype=torch.float64).expand(self.channels) for v in vars(self.normalize).values()
            )
            self._scales[device] = (1 / (255 * std)).float().to(device), (-mean / std).float().to(device)
        scale, shift = self._scales[device]
        return scale.repeat(width), shift.repeat(width)

    def to_pictures(self, inputs: Tensor) -> np.ndarray:
        """Undo the normalisation: what the network sees, as uint8 [N, H, W, C]."""
        scale, shift = self._scale_and_shift(inputs.device, 1)
        return ((inputs.permute(0, 2, 3, 1) - shift) / scale).round().clamp(0, 255).byte().cpu().numpy()
