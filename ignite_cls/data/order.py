"""Which samples make up each step's batch: a function of the seed and the step, so a resume reads nothing twice."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..support.randomness import derive_seed, generator, mix
from .samples import Samples, ids_by_value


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


@dataclass(frozen=True, kw_only=True)
class WeightedQuota(Quota):
    """Takes each sample, and each stratum, as often as its weight says. Each epoch rounds the fractions anew."""

    weights: np.ndarray
    strata: np.ndarray

    def draw(self, rng: np.random.RandomState) -> np.ndarray:
        # Systematic sampling: lay the weights end to end, stratum by stratum, and step through them evenly.
        order = rng.permutation(len(self.ids))
        rank_of_stratum = rng.permutation(self.strata.max() + 1)
        order = order[np.argsort(rank_of_stratum[self.strata[order]], kind="stable")]
        ends = np.cumsum(self.weights[order])
        points = (np.arange(self.count) + rng.random_sample()) * (ends[-1] / self.count)
        return self.ids[order[np.searchsorted(ends[:-1], points, side="right")]]

    def mass(self, positions: np.ndarray) -> float:
        return float(self.weights[positions].sum())

    def part(self, positions: np.ndarray, count: int) -> WeightedQuota:
        return WeightedQuota(self.ids[positions], count, weights=self.weights[positions], strata=self.strata[positions])


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in proportion to the weights that add up to the total."""
    bounds = np.rint(np.cumsum(weights) * (total / sum(weights))).astype(np.int64)
    return np.diff(bounds, prepend=0).tolist()


def apportion_to_all(total: int, weights: Sequence[float]) -> list[int]:
    """The same, but a share that rounds to nothing gets 1, or its samples would never be seen."""
    return [max(count, int(weight > 0)) for count, weight in zip(apportion(total, weights), weights, strict=True)]


Apportion = Callable[[int, Sequence[float]], list[int]]


def source_quotas(samples: Samples, samples_per_epoch: int | None, share_out: Apportion) -> list[Quota]:
    """By each source's ratio or, where sources are mixed, by weight."""
    parts = samples.parts
    counts = [part.source.epoch_share(len(part.rows)) for part in parts]
    weights = [float(count) for count in counts]
    for index, part in enumerate(parts):
        if part.weight is not None and counts[index]:
            group_count = sum(count for other, count in zip(parts, counts, strict=True) if other.group == part.group)
            weights[index] = part.weight * counts[index] / group_count
    if any(weights):
        counts = share_out(samples_per_epoch or sum(counts), weights)
    spans = zip(parts, samples.offsets, samples.offsets[1:], counts, strict=False)
    return [Quota(np.arange(start, end, dtype=np.int32), n, part.group) for part, start, end, n in spans if n]


def subdivide(quotas: Sequence[Quota], values: np.ndarray, share_out: Apportion) -> dict[int, list[Quota]]:
    """Split each quota by the samples' values, in proportion, so that every epoch has as many of each value."""
    divided: dict[int, list[Quota]] = {}
    for quota in quotas:
        members = ids_by_value(values[quota.ids])
        counts = share_out(quota.count, [quota.mass(positions) for positions in members.values()])
        for (value, positions), count in zip(members.items(), counts, strict=True):
            if count:
                divided.setdefault(value, []).append(quota.part(positions, count))
    return dict(sorted(divided.items()))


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
        last_batch: What becomes of the samples that do not fill a batch: ``keep``, ``drop``, or ``fill`` with repeats.
    """

    def __init__(self, buckets: Sequence[Bucket], seed: int, shuffle: bool = True, last_batch: str = "keep") -> None:
        self.buckets, self._seed, self._shuffle, self._last_batch = buckets, seed, shuffle, last_batch
        rounding = (lambda n, size: n // size) if last_batch == "drop" else (lambda n, size: -(-n // size))
        self._batch_counts = [rounding(bucket.count, bucket.batch_size) for bucket in buckets]
        self.steps_per_epoch: int = sum(self._batch_counts)

    def requests(self, first_step: int, last_step: int, rank: int = 0, ranks: int = 1) -> Iterator[Request]:
        """The batches that follow ``first_step`` finished steps."""
        epoch_plan = functools.lru_cache(1)(self._plan)
        for step in range(first_step, last_step):
            epoch, position = divmod(step, self.steps_per_epoch)
            ids, full_size = epoch_plan(epoch)(position)
            # Every rank needs a batch, and batch norm needs two samples, so a tiny last batch repeats some.
            ids = np.resize(ids, max(len(ids), min(2 * ranks, full_size), ranks))
            seeds = mix(np.arange(len(ids)), derive_seed(self._seed, "samples", step))
            yield Request(ids[rank::ranks], seeds[rank::ranks], epoch)

    def _plan(self, epoch: int) -> Callable[[int], tuple[np.ndarray, int]]:
        rng = generator(self._seed, "order", epoch)
        orders = [np.concatenate([quota.draw(rng) for quota in bucket.quotas]) for bucket in self.buckets]
        for order in orders:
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


def evaluation_seeds(ids: np.ndarray) -> np.ndarray:
    """The same in every run, so that generated samples are too."""
    return mix(ids, 0)


def evaluation_requests(buckets: Sequence[Bucket]) -> list[Request]:
    """Every sample once. The batches are cut before they are dealt to ranks, so no score depends on the ranks."""
    requests = []
    for bucket in buckets:
        ids = np.concatenate([quota.ids for quota in bucket.quotas])
        for start in range(0, len(ids), bucket.batch_size):
            batch = ids[start : start + bucket.batch_size]
            requests.append(Request(batch, evaluation_seeds(batch)))
    return requests
