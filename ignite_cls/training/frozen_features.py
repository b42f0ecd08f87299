"""While a model's backbone is frozen, feed the engines its features in place of images."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Generator
from contextlib import closing, nullcontext
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import Tensor

from ..data.feeds import EvaluationSamples, TrainingSamples, to_device
from ..data.loader import load_batches
from ..experiment.build import Experiment, conditions
from ..handlers import Freeze, Mixup
from ..handlers.core.collective import gather, on_any_rank, rank, world_size
from ..handlers.core.handler import Handler
from ..handlers.core.randomness import derive_seed, mix
from ..handlers.core.run_state import run_state
from ..handlers.loading.order import Request
from ..handlers.progress import progress_bar
from ..models.backbone import Features, FrozenBackbone
from ..runtime.device import fast_precision
from ..support.text_files import user_path
from .feature_store import Chunk, FeatureStore

logger = logging.getLogger(__name__)

_OWN_FOLDER = ".ignite_cls.features"
_CHUNK_SIZE = 16


class FrozenFeatures(Handler):
    """``Global.feature_views``: computes the features when the run starts, and removes them when it has finished."""

    stage = "prepare"
    is_last_of_stage = True  # it checks the settings of the others

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        self._engine, experiment, others = engine, self._experiment, run_state(engine).handlers
        settings, model, runtime = experiment.config.settings, experiment.model, experiment.runtime
        freezes = [handler for handler in others if isinstance(handler, Freeze)]
        try:
            if not freezes:
                raise ValueError("nothing is frozen. Add Handlers: {freeze: {all_but: head}}")
            if any(isinstance(handler, Mixup) for handler in others):
                raise ValueError("mixup needs the images at each step. Remove one of the two")
            if not isinstance(experiment.training, TrainingSamples):
                raise ValueError("batches of your own cannot be told apart. Name a dataset, or remove the key")
            example = torch.randn(1, *experiment.pipelines.evaluation.input_shape, device=runtime.device)
            self.backbone = FrozenBackbone.of(model, freezes[0].parameter_names, runtime.in_memory_format(example))
        except ValueError as error:
            raise settings.error(f"{error}.", "feature_views") from None
        steps = freezes[0].frozen_steps(experiment.training.steps_per_epoch)
        self.last_step = math.inf if steps is None else steps
        engine.add_event_handler(Events.STARTED, self._replace_feeds)

    def _replace_feeds(self, engine: Engine) -> None:
        experiment, settings = self._experiment, self._experiment.config.settings
        engine.add_event_handler(Events.COMPLETED, self._remove_cache)  # now, to follow the last evaluation
        folder = user_path(settings.feature_cache_dir or user_path(settings.output_dir) / _OWN_FOLDER)
        same_bits = conditions(experiment) | {"processes": None, "layout": experiment.runtime.channels_last}
        same_bits |= {"mixed": True} if settings.use_amp else {}
        # A model's options can change what it computes, and leave its weights as they are.
        described = (same_bits, self.backbone, experiment.config["Architecture"].without("pretrained", "dropout"))
        self.store = FeatureStore(folder, self.backbone.weights(experiment.model), repr(described))
        if engine.state.iteration >= self.last_step:
            return
        assert isinstance(experiment.training, TrainingSamples) and settings.feature_views
        experiment.training = _CachedTraining(self, experiment.training, settings.feature_views, settings.seed)
        for name, feed in experiment.evaluation.items():
            if isinstance(feed, EvaluationSamples):
                experiment.evaluation[name] = _CachedEvaluation(self, feed)

    def _remove_cache(self, engine: Engine) -> None:
        """Of a finished run. A folder that the user named stays, for the next run."""
        if (stop := run_state(engine).stop) and not stop.finished:
            return
        on_any_rank(False)  # no rank may still be reading
        self.last_step = -1  # what is scored from now on goes through the whole model
        if not self._experiment.config.settings.feature_cache_dir:
            self.store.clear()

    @property
    def is_frozen(self) -> bool:
        return self._engine.state.iteration <= self.last_step

    def chunk_of(self, feed: TrainingSamples | EvaluationSamples, batch: Any) -> Chunk:
        model, runtime = self._experiment.model, self._experiment.runtime
        inputs = runtime.in_memory_format(feed.prepare(batch, runtime.device)[0])
        if isinstance(feed, TrainingSamples):
            return self.store.chunk_for(inputs, self.for_training)
        return self.store.chunk_for(inputs, lambda images: self.backbone.features(model, images))

    def for_training(self, images: Tensor) -> Tensor:
        """Their features, in mixed precision where the steps are. Those for evaluation are exact."""
        with fast_precision(images.device) if self._experiment.config.settings.use_amp else nullcontext():
            return self.backbone.features(self._experiment.model, images).float()

    def prepare(self, feed: TrainingSamples | EvaluationSamples, batch: Any, device: torch.device) -> tuple[Any, Any]:
        if "features" not in batch:
            return feed.prepare(batch, device)
        features = self._experiment.runtime.in_memory_format(batch["features"].to(device, non_blocking=True))
        return Features(features, self.backbone), to_device(batch["targets"], device)


class _CachedTraining:
    """The same samples at each step as without it. A sample's seed picks one of its views."""

    def __init__(self, features: FrozenFeatures, images: TrainingSamples, views: int, seed: int) -> None:
        self._features, self._images, self._views = features, images, views
        self.steps_per_epoch = images.steps_per_epoch
        self._chunks: list[Chunk] = []
        self._places = np.full((len(images.maker.samples), views, 2), -1, np.int32)
        """For each sample and view: the number of its chunk, and its row there."""
        self._unreadable: dict[str, str] = {}
        self._has_warned = False
        self._compute(self._requests(seed))

    def _requests(self, seed: int) -> list[Request]:
        """Cut in the same way on any number of ranks, since a batch's size can change the rounding."""
        buckets = [np.unique(np.concatenate([q.ids for q in bucket.quotas])) for bucket in self._images.order.buckets]
        chunks = [ids[start : start + _CHUNK_SIZE] for ids in buckets for start in range(0, len(ids), _CHUNK_SIZE)]
        views = range(self._views)
        return [Request(ids, mix(ids, derive_seed(seed, "view", view)), view) for view in views for ids in chunks]

    def _compute(self, requests: list[Request]) -> None:
        store, started = self._features.store, time.perf_counter()
        logger.info("Computing the frozen part's features (views of each sample: %d).", self._views)
        shares = gather(self._chunks_of(requests[rank() :: world_size()]))
        for index, request in enumerate(requests):
            chunk, ids, unreadable = shares[index % world_size()][index // world_size()]
            if not store.holds(chunk):  # its rank is on a machine with another disk
                ((chunk, ids, unreadable),) = self._chunks_of([request])
            self._unreadable.update(unreadable)
            for row in np.flatnonzero(np.isin(ids, request.ids)):
                self._places[ids[row], request.epoch] = len(self._chunks), row
            self._chunks.append(chunk)
        logger.info(
            "Features: %s computed in %.0f s; %.1f MB in %s.",
            f"{sum(gather(store.computed)):,} of {sum(chunk.shape[0] for chunk in self._chunks):,}",
            time.perf_counter() - started,
            sum(4 * math.prod(chunk.shape) for chunk in self._chunks) / 1e6,
            store.folder,
        )

    def _chunks_of(self, requests: list[Request]) -> list[tuple[Chunk, np.ndarray, dict[str, str]]]:
        feed, results = self._images, []
        with (
            progress_bar(len(requests), "features", "batch") as bar,
            closing(load_batches(feed.maker.for_training, requests, feed.workers, feed.pin_memory)) as batches,
        ):
            for batch in batches:
                results.append((self._features.chunk_of(feed, batch), batch["request"].ids, batch["skipped"]))
                bar.update()
        return results

    def batches(self, first_step: int, last_step: int) -> Generator[Any, None, None]:
        thaw = int(min(last_step, self._features.last_step))
        for request in self._images.order.requests(first_step, thaw, rank(), world_size()):
            yield self._batch(request)
        if thaw < last_step:
            yield from self._images.batches(thaw, last_step)

    def sample_ids(self, batch: Any) -> Tensor:
        return self._images.sample_ids(batch)

    def _batch(self, request: Request) -> Any:
        places = self._places[request.ids, request.seeds % self._views]
        is_cached = places[:, 0] >= 0
        rows = [(self._chunks[chunk], row) for chunk, row in places[is_cached].tolist()]
        if len(rows) < min(2, len(places)) or len({chunk.shape[1:] for chunk, _ in rows}) > 1:
            if is_cached.all() and not self._has_warned:
                logger.warning(
                    "Images of different widths share batches, which cannot use the features. Use LineResize."
                )
                self._has_warned = True
            return self._images.maker.for_training(request)
        kept, maker = Request(request.ids[is_cached], request.seeds[is_cached], request.epoch), self._images.maker
        labels = [maker.samples.label(sample) for sample in kept.ids.tolist()]
        return {
            "features": self._features.store.read(rows),
            "targets": maker.encode(labels),
            "labels": labels,
            "request": kept,
            "skipped": self._unreadable,
        }

    def prepare(self, batch: Any, device: torch.device) -> tuple[Any, Any]:
        return self._features.prepare(self._images, batch, device)


class _CachedEvaluation:
    """The first evaluation leaves its features behind for the later ones."""

    def __init__(self, features: FrozenFeatures, images: EvaluationSamples) -> None:
        self._features, self._images, self.batch_count = features, images, images.batch_count
        self._kept: list[tuple[Chunk, dict[str, Any]]] | None = None
        self._skipped: dict[str, str] = {}

    def group_ids(self) -> np.ndarray:
        return self._images.group_ids()

    def batches(self, skipped: dict[str, str]) -> Generator[Any, None, None]:
        if not self._features.is_frozen:
            yield from self._images.batches(skipped)
            return
        if self._kept is None:
            self._kept = [
                (self._features.chunk_of(self._images, batch), {**batch, "images": None})
                for batch in self._images.batches(self._skipped)
            ]
        skipped.update(self._skipped)
        for chunk, batch in self._kept:
            yield batch | {"features": self._features.store.read([(chunk, row) for row in range(chunk.shape[0])])}

    def prepare(self, batch: Any, device: torch.device) -> tuple[Any, Any]:
        return self._features.prepare(self._images, batch, device)
