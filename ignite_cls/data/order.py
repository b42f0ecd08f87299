"""How many of which samples an epoch takes, and the batches of an evaluation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..handlers.core.randomness import mix
from ..handlers.loading.order import Bucket, Quota, Request
from .samples import Samples, ids_by_value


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
