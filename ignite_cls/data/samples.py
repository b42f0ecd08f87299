"""The samples of one split, drawn from any number of sources."""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, starmap
from typing import Any

import numpy as np

from ..handlers.core.randomness import generator
from .images import UnreadableImage
from .sources.base import Source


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

    def keeping(self, is_kept: np.ndarray) -> Samples:
        bounds = zip(self.parts, self.offsets, self.offsets[1:], strict=False)
        return Samples([replace(part, rows=part.rows[is_kept[start:end]]) for part, start, end in bounds])

    def split(self, share: float, stratified: bool) -> tuple[Samples, Samples]:
        """The samples that stay, and those held out. Generated ones stay, unless there are no others.

        The split does not depend on the run's seed, so runs with different seeds are scored on the same samples.
        """
        has_real_parts = not all(part.source.is_generated for part in self.parts)
        strata: dict[str, int] = {}

        def stratum_of(source: Source, row: int) -> int:
            if source.is_generated and has_real_parts:
                return -1
            return strata.setdefault(source.label(row) if stratified else "", len(strata))

        stratum = np.fromiter(starmap(stratum_of, self), np.int32, len(self))
        is_held_out = np.zeros(len(self), bool)
        members_of = ids_by_value(stratum)
        for name, index in strata.items():
            members = members_of[index]
            count = min(len(members) - 1, max(1, round(len(members) * share)))
            is_held_out[generator("split", name).permutation(members)[:count]] = True
        return self.divided(is_held_out)

    def divided(self, is_held_out: np.ndarray) -> tuple[Samples, Samples]:
        """The samples that stay, and those held out, which lose what was meant for training."""
        held_out = [
            replace(part, weight=None, augment=()) for part in self.keeping(is_held_out).parts if len(part.rows)
        ]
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


def ids_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """The positions of each distinct value, by ascending value."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
