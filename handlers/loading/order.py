"""Which samples make up each step's batch: a function of the seed and the step, so a resume reads nothing twice."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.randomness import derive_seed, generator, mix


@dataclass(frozen=True)
class Request:
    """One rank's batch. Each sample's seed comes from its position, whichever rank or worker loads it."""

    ids: np.ndarray
    seeds: np.ndarray
    epoch: int = 0


@dataclass(frozen=True)
class Quota:
    """An epoch takes ``count`` of these samples: all of them as often as that allows, then a fresh random few."""

    ids: np.ndarray
    count: int
    group: str = ""
    """The source of a ``MixedDataSet`` that they come from."""

    def draw(self, rng: np.random.RandomState) -> np.ndarray:
        copies, rest = divmod(self.count, len(self.ids))
        return np.concatenate([*[self.ids] * copies, rng.permutation(self.ids)[:rest] if rest else self.ids[:0]])

    def mass(self, positions: np.ndarray) -> float:
        """In proportion to how often an epoch takes the samples at these positions."""
        return len(positions)

    def part(self, positions: np.ndarray, count: int) -> Quota:
        return Quota(self.ids[positions], count, self.group)


@dataclass(frozen=True)
class Bucket:
    """Samples that may share a batch. ``batch_size`` counts all ranks together."""

    quotas: Sequence[Quota]
    batch_size: int

    @property
    def count(self) -> int:
        return sum(quota.count for quota in self.quotas)


class TrainingOrder:
    """Cuts each epoch into batches for all ranks together, then gives each rank its share.

    So N ranks at batch B see exactly what one rank sees at batch N x B.

    Args:
        shuffle: False sorts the samples, and None leaves them as the quotas draw them.
        last_batch: What becomes of the samples that do not fill a batch: ``keep``, ``drop``, or ``fill`` with repeats.
    """

    def __init__(
        self, buckets: Sequence[Bucket], seed: int, shuffle: bool | None = True, last_batch: str = "keep"
    ) -> None:
        self.buckets, self._seed, self._shuffle, self._last_batch = buckets, seed, shuffle, last_batch
        rounding = (lambda n, size: n // size) if last_batch == "drop" else (lambda n, size: -(-n // size))
        self._batch_counts = [rounding(bucket.count, bucket.batch_size) for bucket in buckets]
        self.steps_per_epoch: int = sum(self._batch_counts)

    def requests(
        self, first_step: int, last_step: int, rank: int = 0, ranks: int = 1, least: int = 2
    ) -> Iterator[Request]:
        """The batches that follow ``first_step`` finished steps.

        Every rank needs a batch, and batch norm needs two samples, so a tiny last batch repeats some: ``least`` a rank.
        """
        epoch_plan = functools.lru_cache(1)(self._plan)
        for step in range(first_step, last_step):
            epoch, position = divmod(step, self.steps_per_epoch)
            ids, full_size = epoch_plan(epoch)(position)
            ids = np.resize(ids, max(len(ids), min(least * ranks, full_size), ranks))
            seeds = mix(np.arange(len(ids)), derive_seed(self._seed, "samples", step))
            yield Request(ids[rank::ranks], seeds[rank::ranks], epoch)

    def _plan(self, epoch: int) -> Callable[[int], tuple[np.ndarray, int]]:
        rng = generator(self._seed, "order", epoch)
        orders = [np.concatenate([quota.draw(rng) for quota in bucket.quotas]) for bucket in self.buckets]
        for order in orders if self._shuffle is not None else ():
            rng.shuffle(order) if self._shuffle else order.sort()
        sequence = np.arange(self.steps_per_epoch)
        if self._shuffle and len(self.buckets) > 1:
            rng.shuffle(sequence)
        firsts = np.cumsum([0, *self._batch_counts])

        def batch(position: int) -> tuple[np.ndarray, int]:
            index = int(np.searchsorted(firsts, sequence[position], side="right")) - 1
            order, size = orders[index], self.buckets[index].batch_size
            ids = order[(sequence[position] - firsts[index]) * size :][:size]
            fills = self._last_batch == "fill" and len(order) > size
            return np.concatenate([ids, order[: size - len(ids)]]) if fills else ids, size

        return batch
