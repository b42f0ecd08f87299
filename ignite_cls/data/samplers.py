"""The ``sampler`` section: how samples are grouped into batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .images import UnreadableImage
from .order import Bucket, Quota, apportion, balanced, subdivide
from .pipeline import Pipeline
from .samples import Samples
from .transforms.text_resize import RatioResize


@dataclass(frozen=True)
class Population:
    """What a sampler may ask about the samples."""

    quotas: Sequence[Quota]
    batch_size: int
    ranks: int
    classes: Callable[[], np.ndarray]
    aspect_buckets: np.ndarray | None


def aspect_buckets(samples: Samples, pipeline: Pipeline) -> np.ndarray | None:
    """Each sample's bucket, or None if the pipeline has no buckets."""
    resize = pipeline.text_resize
    if not isinstance(resize, RatioResize):
        return None
    if any(part.source.is_generated for part in samples.parts):
        raise ValueError("generated images have no size to sort by. Use RecTVResize, without a RatioSampler.")
    buckets = np.full(len(samples), resize.min_ratio, np.int16)
    for sample, (source, row) in enumerate(samples):
        with suppress(UnreadableImage):  # it is reported when its batch is loaded
            buckets[sample] = resize.bucket(*source.size(row))
    return buckets


class PlainSampler:
    last_batch: str | None = None
    """Set by a sampler that overrules the loader's ``shuffle`` and ``drop_last``."""

    def buckets(self, population: Population) -> list[Bucket]:
        if population.aspect_buckets is None:
            return [Bucket(population.quotas, population.batch_size * population.ranks)]
        divided = subdivide(population.quotas, population.aspect_buckets)
        return [Bucket(quotas, self._batch_size(r, population) * population.ranks) for r, quotas in divided.items()]

    def _batch_size(self, aspect_bucket: int, population: Population) -> int:
        return population.batch_size


class BalancedSampler(PlainSampler):
    """Shows every class equally often."""

    def buckets(self, population: Population) -> list[Bucket]:
        return [Bucket(balanced(population.quotas, population.classes()), population.batch_size * population.ranks)]


class RatioSampler(PlainSampler):
    """One aspect-ratio bucket a batch, with fewer samples in a batch the wider they are."""

    last_batch = "fill"
    ignored_options = ("fix_bs", "divided_factor", "max_ratio", "seed", "is_training")

    def __init__(self, scales: Sequence[Sequence[int]] = ((128, 32),), first_bs: int = 512, max_bs: int = 1024) -> None:
        if not scales or len(scales[0]) != 2 or min(first_bs, max_bs, *scales[0]) < 1:
            raise ValueError("scales must be like [[128, 32]], and the batch sizes at least 1")
        (self.width, self.height), self.first_bs, self.max_bs = scales[0], first_bs, max_bs

    def _batch_size(self, aspect_bucket: int, population: Population) -> int:
        if aspect_bucket <= 4:
            return self.first_bs
        return min(self.max_bs, max(1, self.first_bs * self.width // (self.height * aspect_bucket)))


class WeightedSampler(PlainSampler):
    """Shows each sample as often as its weight says. A sampler given by import path supplies the weights."""

    def __init__(self, weights: Sequence[float]) -> None:
        self._weights = np.asarray(weights, np.float64)

    def buckets(self, population: Population) -> list[Bucket]:
        levels, level_of = np.unique(self._weights, return_inverse=True)
        members = [
            (levels[k], quota) for k, quotas in subdivide(population.quotas, level_of).items() for quota in quotas
        ]
        counts = apportion(sum(q.count for _, q in members), [weight * q.count for weight, q in members])
        weighted = [Quota(quota.ids, count) for (_, quota), count in zip(members, counts, strict=True)]
        return super().buckets(replace(population, quotas=[quota for quota in weighted if quota.count]))


SAMPLERS = {"BalancedSampler": BalancedSampler, "RatioSampler": RatioSampler}
