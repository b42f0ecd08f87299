"""From the ``Train``, ``Eval`` and ``Test`` sections to feeds."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import nn

from ..config.components import construct, find
from ..config.section import Section, to_plain
from ..data.batches import BatchMaker
from ..data.caches import DiskCache, InMemory
from ..data.feeds import EvaluationSamples, TrainingSamples
from ..data.images import UnreadableImage
from ..data.order import Bucket, Quota, TrainingOrder, evaluation_requests, source_quotas
from ..data.pipeline import Pipeline
from ..data.samplers import SAMPLERS, PlainSampler, Population, RatioSampler, WeightedSampler
from ..data.samples import Samples
from ..data.screening import Judge, Screened, report_losses, screen
from ..data.sources.catalogue import read_samples
from ..data.transforms.text_resize import RatioResize
from ..errors import listed
from ..runtime.device import Runtime, cores_per_rank
from ..tasks.base import Task

logger = logging.getLogger(__name__)

_MOST_PATHS_COMPARED = 1_000_000


@dataclass
class Split:
    """Samples, with the sections that say how to load them."""

    title: str
    samples: Samples
    section: Section
    dataset: Section


@dataclass
class Splits:
    training: Split | None = None
    evaluation: dict[str, Split] = field(default_factory=dict)
    test: Split | None = None

    @property
    def training_samples(self) -> Samples | None:
        return self.training.samples if self.training else None


def names_data(dataset: Section | None) -> bool:
    return bool(dataset and dataset.keys() - {"transforms"})


def read_splits(config: Section, task: Task, with_training: bool) -> Splits:
    """``Train`` is also read where ``Eval.split`` needs it."""
    train, evaluation, test = config["Train"], config["Eval"], config["Test"]

    def read(title: str, section: Section, dataset: Section) -> Split:
        provided = {"split": "train" if section is train else "test", "encoding": config["Global"]["encoding"]}
        samples = read_samples(dataset, provided | task.offer_to_sources())
        if section is train:
            return Split(title, samples, section, dataset)
        if to_plain(dataset.get("transforms")) not in (None, to_plain((evaluation["dataset"] or {}).get("transforms"))):
            raise dataset.error(
                "every set is scored with Eval.dataset.transforms. List them there alone.", "transforms"
            )
        return Split(title, samples.subsampled(), section, dataset)

    splits = Splits()
    if names_data(train["dataset"]) and (with_training or evaluation["split"]):
        splits.training = read("Train", train, train["dataset"])
    if evaluation["split"]:
        if splits.training is None:
            raise evaluation.error("there is no Train.dataset to split.", "split")
        splits.training.samples, held_out = splits.training.samples.split(evaluation["split"], task.is_stratified)
        if not len(held_out) and len(splits.training.samples):
            raise evaluation.error("no class has two samples, so none can be held out. Add data.", "split")
        splits.evaluation["eval"] = Split("Eval", held_out, evaluation, train["dataset"])
    elif names_data(evaluation["dataset"]):
        splits.evaluation["eval"] = read("Eval", evaluation, evaluation["dataset"])
    for name, dataset in (evaluation["sets"] or {}).items():
        if name in splits.evaluation:
            raise evaluation["sets"].error("that is the name of the main set. Choose another.", name)
        if dataset is not None:
            splits.evaluation[name] = read(f"Eval set '{name}'", evaluation, evaluation["sets"].child(name))
    if names_data(test["dataset"]):
        splits.test = read("Test", test, test["dataset"])
    return splits


@dataclass
class _TrainingOptions:
    samples_per_epoch: int | None = None
    cache_dir: str | None = None
    cache_size: int = 256


@dataclass
class FeedBuilder:
    task: Task
    model: nn.Module
    runtime: Runtime
    digests: dict[str, dict[str, Any]] = field(default_factory=dict)

    def screen(
        self, split: Split, pipeline: Pipeline, is_training: bool, began_without: list[int] | None = None
    ) -> tuple[Screened, Judge]:
        """Leaves the split with the samples that will be used, and notes what is wrong with the others."""
        task, judge = self.task, self.task.judge(self.model, pipeline, is_training)
        screened = screen(split.samples, judge, is_training, began_without)
        max_lost_share = task.config["Global"]["max_lost_share"]
        report_losses(split.title, screened, split.dataset, max_lost_share, is_training, task.findings)
        task.review(split.title, judge, is_training)
        split.samples = screened.samples
        self.digests[split.title] = {
            "samples": len(split.samples),
            "labels": screened.label_digest,
            "without_image": screened.without_image if is_training else [],
            "images": screened.file_digest + split.samples.content_digest(),
        }
        return screened, judge

    def warn_of_shared_files(self, training: Split, others: Sequence[Split]) -> None:
        """The same path in training and evaluation. Copies under other names take ``check`` to find."""
        for split in others:
            if (
                split.dataset is training.dataset
                or max(len(split.samples), len(training.samples)) > _MOST_PATHS_COMPARED
            ):
                continue
            names = {os.path.normpath(s.name(row)) for s, row in split.samples if not s.is_generated}
            candidates = (s.name(row) for s, row in training.samples if not s.is_generated)
            if shared := [name for name in candidates if os.path.normpath(name) in names]:
                self.task.findings.warn(
                    "leak",
                    f"{len(shared):,} images are in both Train and {split.title}, which flatters the scores: "
                    f"{listed(shared, 3)}. Keep each in one of them.",
                )

    def training_feed(self, split: Split, pipeline: Pipeline, ranks: int) -> TrainingSamples:
        """``ranks`` is the process count that the total batch size is planned for."""
        loader, keys = split.section["loader"], _TrainingOptions.__annotations__
        options = construct(_TrainingOptions, split.dataset, ignored=split.dataset.keys() - keys)
        maker = self._maker(split, pipeline, for_training=True)
        if options.cache_dir and not maker.memory and pipeline.text_resize is None:
            decoding = {"decoding": str(pipeline.describe()["transforms"][0])}
            maker.disk = construct(
                DiskCache, split.dataset, decoding, split.dataset.keys() - {"cache_dir", "cache_size"}
            )
        quotas = source_quotas(split.samples, options.samples_per_epoch)
        if not quotas:
            raise split.dataset.error("ratio_list leaves no sample for an epoch. Raise it.")
        sampler = self._sampler(split)
        last_batch = sampler.last_batch or ("drop" if loader["drop_last"] else "keep")
        buckets = self._buckets(sampler, split, pipeline, quotas, ranks)
        order = TrainingOrder(
            buckets, self.task.config["Global"]["seed"], bool(sampler.last_batch) or loader["shuffle"], last_batch
        )
        if not order.steps_per_epoch:
            raise loader.error(
                f"the {sum(bucket.count for bucket in buckets)} usable samples do not fill one batch of "
                f"{buckets[0].batch_size}, and drop_last drops an incomplete one. "
                "Set drop_last: false, or lower batch_size_per_card.",
                "drop_last",
            )
        return TrainingSamples(maker, *self._loading(loader, maker), order)

    def evaluation_feed(self, split: Split, pipeline: Pipeline, screened: Screened) -> EvaluationSamples:
        loader = split.section["loader"]
        if loader["drop_last"]:
            logger.info("%s: drop_last has no effect on evaluation, which counts every sample.", split.title)
        maker, sampler = self._maker(split, pipeline, for_training=False), self._sampler(split)
        if not isinstance(sampler, RatioSampler):
            sampler = PlainSampler()
        everything = [Quota(np.arange(len(split.samples)), len(split.samples))]
        requests = evaluation_requests(self._buckets(sampler, split, pipeline, everything, ranks=1))
        return EvaluationSamples(maker, *self._loading(loader, maker), requests, screened.skipped)

    def _maker(self, split: Split, pipeline: Pipeline, for_training: bool) -> BatchMaker:
        own = Pipeline(pipeline.operations, pipeline.channels)
        memory = InMemory.of(split.samples, own) if own.text_resize is None else None
        own.specialise((memory.pixels.shape[1], memory.pixels.shape[2]) if memory else None, for_training)
        return BatchMaker(split.samples, own, self.task.encoder(), memory)

    def _sampler(self, split: Split) -> PlainSampler:
        section = split.section["sampler"]
        if not section:
            return PlainSampler()
        sampler = construct(find(section, SAMPLERS, "sampler"), section)
        if isinstance(sampler, PlainSampler):
            return sampler
        if not hasattr(sampler, "weights"):
            raise section.error(
                "a sampler of your own needs a method weights(labels), giving a number a sample.", "name"
            )
        return WeightedSampler(sampler.weights(list(split.samples.labels())))

    def _buckets(
        self, sampler: PlainSampler, split: Split, pipeline: Pipeline, quotas: list[Quota], ranks: int
    ) -> list[Bucket]:
        resize = pipeline.text_resize
        aspects = _aspect_buckets(split, resize) if isinstance(resize, RatioResize) else None
        batch_size = (
            sampler.first_bs if isinstance(sampler, RatioSampler) else split.section["loader"]["batch_size_per_card"]
        )
        return sampler.buckets(
            Population(quotas, batch_size, ranks, lambda: self.task.class_of_each(split.samples), aspects)
        )

    def _loading(self, loader: Section, maker: BatchMaker) -> tuple[int, bool]:
        """The number of workers, and whether to pin memory."""
        on_gpu, workers = self.runtime.device.type == "cuda", loader["num_workers"]
        if workers is None:
            # On a CPU a worker takes a core from the model, which pays only when there are many.
            spare = cores_per_rank() - 1 if on_gpu else cores_per_rank() // 8
            workers = 0 if maker.memory and not maker.pipeline.sample_operations else min(8, spare)
        return workers, on_gpu and loader["pin_memory"] is not False


def _aspect_buckets(split: Split, resize: RatioResize) -> np.ndarray:
    if any(part.source.is_generated for part in split.samples.parts):
        raise split.dataset.error("generated images have no size to sort by. Use RecTVResize, without a RatioSampler.")
    buckets = np.full(len(split.samples), resize.min_ratio, np.int16)
    for sample, (source, row) in enumerate(split.samples):
        try:
            buckets[sample] = resize.bucket(*source.size(row))
        except UnreadableImage:
            continue  # it is reported when its batch is loaded
    return buckets
