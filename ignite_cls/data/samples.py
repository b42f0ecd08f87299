"""The samples of one split, drawn from any number of sources."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from ..handlers.core.randomness import generator
from ..images.decoding import Stored, UnreadableImage
from .sources.base import Source

SEEN = -1


T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    source: Source
    rows: np.ndarray
    """The source's rows that are in use, ascending."""
    group: str = ""
    weight: float | None = None
    """The share of each epoch that this part's group gets, relative to the other groups."""
    augment: Sequence[Callable[..., Any]] = ()
    """Training transforms of this part alone."""

    owns_malformed: bool = True
    """Whether the source's entries that are no samples count as this part's losses. A held-out part has none."""
    group_ids: np.ndarray | None = None
    """For scoring: each of the source's rows' group. ``SEEN`` stands for a picture that is not new to the model."""

    def each_row(self) -> Iterator[int]:
        for start in range(0, len(self.rows), 1 << 16):  # in chunks, as ten million Python ints would take 300 MB
            yield from self.rows[start : start + (1 << 16)].tolist()


class Samples:
    """A sample's id is its position in the parts laid end to end."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = list(parts)
        self.offsets = [0, *accumulate(len(part.rows) for part in self.parts)]

    def __len__(self) -> int:
        return self.offsets[-1]

    def __iter__(self) -> Iterator[tuple[Source, int]]:
        return ((part.source, row) for part in self.parts for row in part.each_row())

    def locate(self, sample: int) -> tuple[Part, int]:
        index = bisect_right(self.offsets, sample) - 1
        return self.parts[index], int(self.parts[index].rows[sample - self.offsets[index]])

    def label(self, sample: int) -> str:
        part, row = self.locate(sample)
        return part.source.label(row)

    def name(self, sample: int) -> str:
        part, row = self.locate(sample)
        return part.source.name(row)

    def labels(self) -> Iterator[str]:
        return (source.label(row) for source, row in self)

    def spread(self, count: int) -> list[int]:
        """Up to ``count`` ids, evenly spaced."""
        return np.unique(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)).tolist()

    def spread_samples(self, count: int) -> Samples:
        """The samples with those ids."""
        return self.keeping(np.isin(np.arange(len(self)), self.spread(count)))

    def keeping(self, is_kept: np.ndarray) -> Samples:
        bounds = zip(self.parts, self.offsets, self.offsets[1:], strict=False)
        return Samples([replace(part, rows=part.rows[is_kept[start:end]]) for part, start, end in bounds])

    def with_group_ids(self, ids: np.ndarray) -> Samples:
        """One for each sample. They stay with their samples when others are left out."""
        parts = []
        for part, start, end in zip(self.parts, self.offsets, self.offsets[1:], strict=False):
            by_row = np.full(len(part.source), SEEN, np.int32)
            by_row[part.rows] = ids[start:end]
            parts.append(replace(part, group_ids=by_row))
        return Samples(parts)

    def group_ids(self) -> np.ndarray:
        """Where none were given, each sample is a group."""
        known = [part.group_ids[part.rows] for part in self.parts if part.group_ids is not None]
        return np.concatenate(known) if 0 < len(known) == len(self.parts) else np.arange(len(self))

    def are_generated(self) -> np.ndarray:
        return np.repeat(np.array([part.source.is_generated for part in self.parts], bool), np.diff(self.offsets))

    def divided(self, is_held_out: np.ndarray) -> tuple[Samples, Samples]:
        """The samples that stay, and those held out, which lose what was meant for training."""
        parts = (part for part in self.keeping(is_held_out).parts if len(part.rows))
        held_out = [replace(part, weight=None, augment=(), owns_malformed=False) for part in parts]
        return self.keeping(~is_held_out), Samples(held_out)

    def subsampled(self) -> Samples:
        """The one draw of each source's ratio that an evaluation set uses."""
        is_kept = np.zeros(len(self), bool)
        for part, start in zip(self.parts, self.offsets, strict=False):
            count = part.source.epoch_share(len(part.rows))
            is_kept[start + generator("ratio", start).permutation(len(part.rows))[:count]] = True
        return self.keeping(is_kept)

    def sizes(self, count: int) -> np.ndarray:
        """[N, 2]: the widths and heights of up to so many images, from all over."""
        sizes = []
        for part, row in map(self.locate, self.spread(count)):
            with suppress(UnreadableImage):
                sizes.append(part.source.size(row))
        return np.array(sizes, int).reshape(-1, 2)

    def examples(self, count: int, look: Callable[[Stored], T]) -> Iterator[T]:
        """What ``look`` makes of up to so many images, from all over. Unreadable ones are passed over."""
        for part, row in map(self.locate, self.spread(count)):
            with suppress(UnreadableImage):
                yield look(part.source.read(row))

    def short_name(self, sample: int) -> str:
        """With one folder."""
        return os.path.join(*self.name(sample).split(os.sep)[-2:])

    def without_generated(self) -> Samples:
        return Samples([part for part in self.parts if not part.source.is_generated])

    def common_small_size(self) -> tuple[int, int] | None:
        """The height and width of the images, if those that are tried are all alike and small."""
        sizes = {(height, width) for width, height in self.sizes(16).tolist()}
        return sizes.pop() if len(sizes) == 1 and max(next(iter(sizes))) <= 64 else None

    def content_digest(self) -> str:
        """A digest of a few hundred of the images themselves."""
        digest = hashlib.blake2b(digest_size=8)
        for part, row in map(self.locate, self.spread(256)):
            if not part.source.is_generated and not part.source.key(row).startswith("["):
                try:
                    stored = part.source.read(row)
                    digest.update(stored if isinstance(stored, bytes) else stored.tobytes())
                except UnreadableImage:
                    continue
        return digest.hexdigest()


def codes_of(values: Iterable[object]) -> np.ndarray:
    """A number for each distinct value, in the order of their first appearance."""
    codes: dict[object, int] = {}
    return np.fromiter((codes.setdefault(value, len(codes)) for value in values), np.int64)


def ids_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """The positions of each distinct value, by ascending value."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
