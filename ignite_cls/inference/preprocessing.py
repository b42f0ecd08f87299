"""From a stored image to a model's input. Training, evaluation, prediction and export all take this one path."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..config.components import construct, find
from ..config.schema import Operation, operations_of
from ..config.section import Section, to_plain
from ..images.catalogue import DECODERS, PIXEL_OPERATIONS
from ..images.decoders import in_mode
from ..images.decoding import Picture, Stored, as_array, stored_size
from ..images.text_resize import BucketResize, Span, TextResize
from ..images.turning import TurnTallText

if TYPE_CHECKING:
    from typing import Self

Loaded = tuple[np.ndarray, Span]
"""One image as uint8 [H, W, C], and its columns that are not padding."""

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


class Preprocessor:
    """A decoder, operations on single images, and normalisation, in that order.

    ``operations`` is complete, as a task plans it: it begins with a decoder and includes ``Normalize``.
    """

    def __init__(self, operations: list[Operation], channels: int) -> None:
        self.operations, self.channels = operations, channels
        self._normalize_at = [name for name, _ in operations].index("Normalize")
        self._built = [(name, self._build(name, options)) for name, options in operations[: self._normalize_at]]
        self.decoder = self._built.pop(0)[1]
        self.sample_operations = [operation for _, operation in self._built]
        self.text_resize = next((each for each in self.sample_operations if isinstance(each, TextResize)), None)
        options = operations[self._normalize_at][1]
        self.normalize = construct(Normalize, options)
        if {len(self.normalize.mean), len(self.normalize.std)} - {1, channels} or min(self.normalize.std) <= 0:
            raise options.error(f"mean and std need 1 or {channels} numbers, with std above 0.")
        if max(map(abs, (*self.normalize.mean, *self.normalize.std))) > 1000 or min(self.normalize.std) < 1e-6:
            raise options.error("mean and std are for pixels that run from 0 to 1. Correct them.")
        mean, std = (np.resize(values, channels) for values in (self.normalize.mean, self.normalize.std))
        self.scale, self.shift = (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)

    @staticmethod
    def _build(name: str, options: Section) -> Any:
        return construct(find(options, PIXEL_OPERATIONS, "transform", name=name), options, ignored=())

    @classmethod
    def from_description(
        cls, description: Mapping[str, Any], origin: str, trusted: bool, listed: Collection[Operation] = ()
    ) -> Self:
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

    def copy(self) -> Self:
        """The same operations, built anew."""
        return type(self)(self.operations, self.channels)

    @cached_property
    def input_shape(self) -> tuple[int, int, int]:
        """Channels, height and width of a typical input."""
        example = np.zeros((32, 128, 3) if self.text_resize else (256, 256, 3), np.uint8)
        height, width, channels = self.copy().load(example)[0].shape
        return channels, height, width

    def load(
        self,
        image: Stored | Decoded,
        augment: Sequence[Callable[..., Any]] = (),
        recorded_size: tuple[int, int] | None = None,
    ) -> Loaded:
        """One image, up to normalisation. Raises ``UnreadableImage``.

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

    def to_array(self, loaded: Sequence[Loaded]) -> np.ndarray:
        """Images of one shape as float32 [N, C, H, W], with 0 for padding."""
        inputs = np.stack([pixels.transpose(2, 0, 1) for pixels, _ in loaded]).astype(np.float32, order="C")
        inputs *= self.scale[:, None, None]
        inputs += self.shift[:, None, None]
        for image, (_, (left, right)) in zip(inputs, loaded, strict=True):
            image[..., :left] = image[..., right:] = 0
        return inputs


def group_by_shape(loaded: Sequence[Loaded]) -> list[list[int]]:
    """Positions of the images of each shape. Padding them to one would make an answer depend on its neighbours."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for position, (pixels, _) in enumerate(loaded):
        groups.setdefault(pixels.shape, []).append(position)
    return list(groups.values())


def inference_batches(loaded: Sequence[Loaded], outputs_per_column: float) -> list[list[int]]:
    """The groups of one shape, cut further where their pixels or the model's outputs would be too many at once."""
    batches = []
    for group in group_by_shape(loaded):
        height, width, _ = loaded[group[0]][0].shape
        size = max(1, int(_MOST_VALUES_AT_ONCE / (width * max(height, outputs_per_column))))
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches
