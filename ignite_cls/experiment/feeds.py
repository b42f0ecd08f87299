"""From a split's samples to the batches that an engine takes."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import nn

from ..config.components import construct, find
from ..config.schema import Loader
from ..data.batches import BatchMaker, no_targets
from ..data.caches import DiskCache
from ..data.feeds import EvaluationSamples, TrainingSamples
from ..data.order import evaluation_requests, source_quotas
from ..data.pipeline import Pipeline
from ..data.resident import ResidentSamples
from ..data.reweighing import OrderRules
from ..data.samplers import SAMPLERS, PlainSampler, Population, RatioSampler, WeightedSampler, aspect_buckets
from ..data.screening import LabelCheck, report_losses, screen
from ..handlers.core.limits import MOST_ITEMS, require_range
from ..handlers.loading.order import Bucket, Quota, TrainingOrder
from ..images.limits import LONGEST_SIDE
from ..runtime.device import Runtime, cores_per_rank
from ..tasks.base import Task
from ..tasks.classes import class_of_each, has_classes
from .idle_settings import report_no_effect
from .splits import Split

logger = logging.getLogger(__name__)


_MOST_WORKERS = 32


@dataclass
class _TrainingOptions:
    samples_per_epoch: int | None = None
    cache_dir: str | None = None
    cache_size: int = 256

    def __post_init__(self) -> None:
        require_range(0, MOST_ITEMS, samples_per_epoch=self.samples_per_epoch)
        require_range(1, LONGEST_SIDE, cache_size=self.cache_size)


@dataclass
class FeedBuilder:
    """Screen every split first, so that what is wrong with any of them is told together. Then make their feeds."""

    task: Task
    model: nn.Module
    runtime: Runtime
    rules: OrderRules = field(default_factory=OrderRules)
    digests: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By split: what tells a resumed run whether its data is the same."""
    _skipped: dict[str, dict[str, str]] = field(default_factory=dict)

    def screen(
        self, split: Split, pipeline: Pipeline, is_training: bool, began_without: list[int] | None = None
    ) -> LabelCheck:
        """Leaves the split with the samples that will be used, and notes what is wrong with the others."""
        check = self.task.label_check(self.model, pipeline)
        check = check.for_training() if is_training else check
        screened = screen(split.samples, check, is_training, began_without)
        max_lost_share = self.task.config.settings.max_lost_share
        findings = self.task.findings
        report_losses(split.title, screened, split.dataset, max_lost_share, is_training, findings, split.set_aside)
        check.report(split.title, is_training)
        split.samples, self._skipped[split.title] = screened.samples, screened.skipped
        self.digests[split.title] = {
            "samples": len(split.samples),
            "labels": screened.label_digest,
            "without_image": screened.without_image if is_training else [],
            "images": screened.file_digest + split.samples.content_digest(),
        }
        return check

    def training_feed(self, split: Split, pipeline: Pipeline, ranks: int) -> TrainingSamples:
        """``ranks`` is the process count that the total batch size is planned for."""
        loader, keys = split.settings.loader, _TrainingOptions.__annotations__
        options = construct(_TrainingOptions, split.dataset, ignored=split.dataset.keys() - keys)
        maker = BatchMaker.of(split.samples, pipeline, self.task.label_encoder(), for_training=True)
        if options.cache_dir and maker.can_use_disk_cache:
            decoding = {"decoding": str(pipeline.describe()["transforms"][0])}
            maker.disk = construct(
                DiskCache, split.dataset, decoding, split.dataset.keys() - {"cache_dir", "cache_size"}
            )
        elif options.cache_dir:
            report_no_effect(
                self.task,
                split.dataset,
                "cache_dir",
                "only photographs in files of their own are cached on disk",
            )
        quotas = source_quotas(split.samples, options.samples_per_epoch, self.rules.apportion)
        if not quotas:
            raise split.dataset.error("ratio_list leaves no sample for an epoch. Raise it.")
        sampler = self._sampler(split)
        last_batch = sampler.last_batch or ("drop" if loader.drop_last else "keep")
        buckets = self._buckets(sampler, split, pipeline, quotas, ranks)
        if not buckets:
            raise split.settings.error("it gives every sample a weight of 0.", "sampler")
        shuffles = bool(sampler.last_batch) or loader.shuffle
        order = TrainingOrder(buckets, self.task.config.settings.seed, shuffles, last_batch)
        if not order.steps_per_epoch:
            raise loader.error(
                f"the {sum(bucket.count for bucket in buckets)} usable samples do not fill one batch of "
                f"{buckets[0].batch_size}, and drop_last drops an incomplete one. "
                "Set drop_last: false, or lower batch_size_per_card.",
                "drop_last",
            )
        is_resident = self.runtime.device.type != "cpu" and ResidentSamples.suits(maker)
        return (ResidentSamples if is_resident else TrainingSamples)(maker, *self._loading(loader, maker), order)

    def evaluation_feed(self, split: Split, pipeline: Pipeline) -> EvaluationSamples:
        loader = split.settings.loader
        if loader.drop_last:
            logger.info("%s: drop_last has no effect on evaluation, which counts every sample.", split.title)
        encode = self.task.label_encoder() if self.task.evaluates_with_targets else no_targets
        maker = BatchMaker.of(split.samples, pipeline, encode, for_training=False)
        maker.outputs_per_column = self.task.postprocessor.outputs_per_column
        sampler = self._sampler(split)
        if split.settings.sampler and not isinstance(sampler, RatioSampler):
            report_no_effect(self.task, split.settings.section, "sampler", "each sample is scored once")
            sampler = PlainSampler()
        everything = [Quota(np.arange(len(split.samples)), len(split.samples))]
        requests = evaluation_requests(self._buckets(sampler, split, pipeline, everything, ranks=1))
        return EvaluationSamples(maker, *self._loading(loader, maker), requests, self._skipped[split.title])

    def whole_feed(self, split: Split, pipeline: Pipeline) -> EvaluationSamples:
        """Of a screened split, with the samples that it has left out as not new."""
        screened = screen(split.whole or split.samples, self.task.label_check(self.model, pipeline), is_training=False)
        return self.evaluation_feed(replace(split, samples=screened.samples), pipeline)

    def _sampler(self, split: Split) -> PlainSampler:
        section = split.settings.sampler
        if not section:
            return PlainSampler()
        sampler = construct(find(section, SAMPLERS, "sampler"), section)
        if isinstance(sampler, PlainSampler):
            return sampler
        if not hasattr(sampler, "weights"):
            raise section.error(
                "a sampler of your own needs a method weights(labels), giving a number a sample.", "name"
            )
        weights = sampler.weights(list(split.samples.labels()))
        try:
            return WeightedSampler(weights, len(split.samples))
        except (ValueError, TypeError) as error:
            raise section.error(str(error), "name") from None

    def _buckets(
        self, sampler: PlainSampler, split: Split, pipeline: Pipeline, quotas: list[Quota], ranks: int
    ) -> list[Bucket]:
        def classes() -> np.ndarray:
            if not has_classes(self.task):
                raise split.settings.error(f"BalancedSampler needs classes, and {self.task.kind} has none.", "sampler")
            return class_of_each(self.task, split.samples)

        try:
            aspects = aspect_buckets(split.samples, pipeline)
        except ValueError as error:
            raise split.dataset.error(str(error)) from None
        batch_size = split.settings.loader.batch_size_per_card
        if isinstance(sampler, RatioSampler):
            batch_size = sampler.first_bs
        return sampler.buckets(Population(quotas, batch_size, ranks, classes, aspects, self.rules))

    def _loading(self, loader: Loader, maker: BatchMaker) -> tuple[int, bool]:
        """The number of workers, and whether to pin memory."""
        on_gpu, workers = self.runtime.device.type == "cuda", loader.num_workers
        if workers and not loader.section.trusts("num_workers"):
            workers = min(workers, cores_per_rank())  # a model file's count was meant for another machine
        if workers is None:
            # On a CPU a worker takes a core from the model, which pays only when there are many.
            spare = cores_per_rank() - 1 if on_gpu else cores_per_rank() // 8
            workers = 0 if maker.memory and not maker.pipeline.sample_operations else min(_MOST_WORKERS, spare)
        return workers, on_gpu and loader.pin_memory is not False
