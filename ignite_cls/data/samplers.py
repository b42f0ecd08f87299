"""The ``sampler`` section: how samples are grouped into batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..handlers.core.limits import MOST_ITEMS, require_range
from ..handlers.loading.order import Bucket, Quota
from ..images.decoding import UnreadableImage
from ..images.text_resize import BucketResize, LineResize
from .order import subdivide
from .pipeline import Pipeline
from .reweighing import OrderRules
from .samples import Samples


@dataclass(frozen=True)
class Population:
    """What a sampler may ask about the samples."""

    quotas: Sequence[Quota]
    batch_size: int
    ranks: int
    classes: Callable[[], np.ndarray]
    aspect_buckets: np.ndarray | None
    rules: OrderRules = field(default_factory=OrderRules)


def aspect_buckets(samples: Samples, pipeline: Pipeline) -> np.ndarray | None:
    """Each sample's bucket, or None if the pipeline has no buckets."""
    resize = pipeline.text_resize
    if not isinstance(resize, BucketResize):
        return None
    if any(part.source.is_generated for part in samples.parts) and not isinstance(resize, LineResize):
        raise ValueError("generated images have no size to sort by. Use RecTVResize, without a RatioSampler.")
    buckets = np.full(len(samples), resize.bucket(1, 1000), np.int16)
    for sample, (source, row) in enumerate(samples):
        with suppress(UnreadableImage):  # it is reported when its batch is loaded
            buckets[sample] = resize.bucket(*pipeline.turned(source.size(row)))
    return buckets


class PlainSampler:
    last_batch: str | None = None
    """Set by a sampler that overrules the loader's ``shuffle`` and ``drop_last``."""

    def buckets(self, population: Population) -> list[Bucket]:
        if population.aspect_buckets is None:
            return [Bucket(population.quotas, population.batch_size * population.ranks)]
        divided = subdivide(population.quotas, population.aspect_buckets, population.rules.apportion)
        return [Bucket(quotas, self._batch_size(r, population) * population.ranks) for r, quotas in divided.items()]

    def _batch_size(self, aspect_bucket: int, population: Population) -> int:
        return population.batch_size


class BalancedSampler(PlainSampler):
    """Shows every class equally often."""

    def buckets(self, population: Population) -> list[Bucket]:
        quotas = population.rules.balanced(population.quotas, population.classes())
        return super().buckets(replace(population, quotas=quotas))


class RatioSampler(PlainSampler):
    """One aspect-ratio bucket a batch, with fewer samples in a batch the wider they are."""

    last_batch = "fill"
    ignored_options = ("fix_bs", "divided_factor", "max_ratio", "seed", "is_training")

    def __init__(self, scales: Sequence[Sequence[int]] = ((128, 32),), first_bs: int = 512, max_bs: int = 1024) -> None:
        if not scales or len(scales[0]) != 2 or min(first_bs, max_bs, *scales[0]) < 1:
            raise ValueError("scales must be like [[128, 32]], and the batch sizes at least 1")
        require_range(1, MOST_ITEMS, first_bs=first_bs)
        (self.width, self.height), self.first_bs, self.max_bs = scales[0], first_bs, max_bs

    def _batch_size(self, aspect_bucket: int, population: Population) -> int:
        if aspect_bucket <= 4:
            return self.first_bs
        return min(self.max_bs, max(1, self.first_bs * self.width // (self.height * aspect_bucket)))


class WeightedSampler(PlainSampler):
    """Shows each sample as often as its weight says. A sampler given by import path supplies the weights."""

    def __init__(self, weights: Sequence[float], sample_count: int) -> None:
        self._weights = np.asarray(weights, np.float64)
        if self._weights.shape != (sample_count,) or not np.all(np.isfinite(self._weights) & (self._weights >= 0)):
            raise ValueError(f"weights(labels) must give {sample_count:,} finite numbers of 0 or more, one a sample.")

    def buckets(self, population: Population) -> list[Bucket]:
        quotas = population.rules.weighted(population.quotas, self._weights)
        return super().buckets(replace(population, quotas=quotas)) if quotas else []


SAMPLERS = {"BalancedSampler": BalancedSampler, "RatioSampler": RatioSampler}
