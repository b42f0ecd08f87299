"""What the engines consume: batches, and a way to turn each into ``(inputs, targets)`` on the device."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from ..handlers.core.collective import rank, world_size
from ..handlers.core.randomness import derive_seed, seed_host
from ..handlers.loading.order import Request, TrainingOrder
from ..images.decoding import Stored, UnreadableImage
from .batches import Batch, BatchMaker
from .loader import load_batches
from .order import evaluation_seeds
from .pipeline import Pixels
from .samples import Samples
from .sources.base import Source
from .transforms.batched import Draws

Unpack = Callable[[Any], tuple[Any, Any]]
_IMAGES_AT_ONCE = 64


class TrainingFeed(Protocol):
    @property
    def steps_per_epoch(self) -> int: ...

    def batches(self, first_step: int, last_step: int) -> Generator[Any, None, None]: ...

    def prepare(self, batch: Any, device: torch.device) -> tuple[Any, Any]: ...

    def sample_ids(self, batch: Any) -> Tensor | None: ...


class EvaluationFeed(Protocol):
    @property
    def batch_count(self) -> int | None: ...

    def group_ids(self) -> np.ndarray | None:
        """By sample id. None if the samples have no ids."""
        ...

    def batches(self, skipped: dict[str, str]) -> Generator[Any, None, None]:
        """This rank's batches. Samples that cannot be read are added to ``skipped``."""
        ...

    def prepare(self, batch: Any, device: torch.device) -> tuple[Any, Any]: ...


class SampleFeed(EvaluationFeed, Protocol):
    @property
    def samples(self) -> Samples: ...


def to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, Mapping):
        # Lengths stay on the host, where the CTC loss and the slicing of labels read them without a wait.
        return {key: item if key.endswith("length") else to_device(item, device) for key, item in value.items()}
    return value.to(device, non_blocking=True) if isinstance(value, Tensor) else value


def own_batches(count: int, size: int) -> list[np.ndarray]:
    """This rank's share of so many rows, in whole batches."""
    return [np.arange(start, min(start + size, count)) for start in range(0, count, size)[rank() :: world_size()]]


@dataclass
class _SampleFeed:
    maker: BatchMaker
    workers: int
    pin_memory: bool

    def prepare(self, batch: Batch, device: torch.device) -> tuple[Tensor, Any]:
        request = batch["request"]
        draws = Draws(request.seeds, request.ids, request.epoch, 0)
        inputs = self.maker.pipeline.to_inputs(Pixels(batch["images"], batch["spans"]), device, draws)
        return inputs, to_device(batch["targets"], device)


@dataclass
class TrainingSamples(_SampleFeed):
    order: TrainingOrder

    @property
    def steps_per_epoch(self) -> int:
        return self.order.steps_per_epoch

    def batches(self, first_step: int, last_step: int) -> Generator[Batch, None, None]:
        requests = self.order.requests(first_step, last_step, rank(), world_size())
        return load_batches(self.maker.for_training, requests, self.workers, self.pin_memory)

    def sample_ids(self, batch: Batch) -> Tensor:
        return torch.from_numpy(batch["request"].ids.astype("int64"))


@dataclass
class EvaluationSamples(_SampleFeed):
    requests: Sequence[Request]
    known_skipped: Mapping[str, str]

    @property
    def batch_count(self) -> int:
        return len(self.requests[rank() :: world_size()])

    @property
    def samples(self) -> Samples:
        return self.maker.samples

    def group_ids(self) -> np.ndarray:
        return self.samples.group_ids()

    def sampled(self, count: int) -> EvaluationSamples:
        """About so many of the samples, from batches all over the set."""
        requests = self.requests[:: max(1, len(self.requests) // 8)]
        size = max(1, count // len(requests))
        return replace(self, workers=0, requests=[Request(r.ids[:size], r.seeds[:size]) for r in requests])

    def batches(self, skipped: dict[str, str]) -> Generator[Batch, None, None]:
        skipped.update(self.known_skipped)
        requests = self.requests[rank() :: world_size()]
        workers = min(self.workers, len(requests))
        for batches, unreadable in load_batches(self.maker.for_evaluation, requests, workers, self.pin_memory):
            skipped.update(unreadable)
            yield from batches


@dataclass
class EachImage:
    """Gives what ``load`` makes of each image, for a reader that does its own batching. There are no targets."""

    samples: Samples
    load: Callable[[Stored], Any]
    threads: int | None = None
    """That decode. The default is as many as torch has."""

    @property
    def batch_count(self) -> int:
        return len(own_batches(len(self.samples), _IMAGES_AT_ONCE))

    def group_ids(self) -> np.ndarray:
        return self.samples.group_ids()

    def batches(self, skipped: dict[str, str]) -> Generator[Any, None, None]:
        with ThreadPoolExecutor(self.threads or torch.get_num_threads()) as pool:
            for ids in own_batches(len(self.samples), _IMAGES_AT_ONCE):
                coming, loaded = {}, {}
                for sample, seed in zip(ids.tolist(), evaluation_seeds(ids).tolist(), strict=True):
                    seed_host(seed)  # for rendered text
                    with self._skipping(sample, skipped) as (source, row):
                        coming[sample] = pool.submit(self.load, source.read(row))  # sources are not made for threads
                for sample, future in coming.items():
                    with self._skipping(sample, skipped):
                        loaded[sample] = future.result()
                if loaded:
                    request, labels = Request(np.array(list(loaded)), ids[:0]), [*map(self.samples.label, loaded)]
                    yield {"images": list(loaded.values()), "labels": labels, "request": request}

    @contextmanager
    def _skipping(self, sample: int, skipped: dict[str, str]) -> Iterator[tuple[Source, int]]:
        part, row = self.samples.locate(sample)
        try:
            yield part.source, row
        except UnreadableImage as fault:
            skipped[part.source.where(row)] = str(fault)

    def prepare(self, batch: Any, device: torch.device) -> tuple[Any, None]:
        return batch["images"], None


def first_two_fields(batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise UserError("A batch is not an (inputs, targets) pair. Pass unpack=, a function that makes it one.")
    return batch[0], batch[1]


@dataclass
class _OwnBatches:
    """A user's own iterable. With several ranks, each passes its own share of the data."""

    iterable: Iterable[Any]
    unpack: Unpack

    def prepare(self, batch: Any, device: torch.device) -> tuple[Any, Any]:
        inputs, targets = self.unpack(batch)
        if isinstance(targets, Tensor) and targets.shape[1:] == (1,) and not targets.is_floating_point():
            targets = targets[:, 0].long()  # as DALI gives class indices
        return to_device(inputs, device), to_device(targets, device)


@dataclass
class OwnTrainingBatches(_OwnBatches):
    steps_per_epoch: int
    seed: int

    def sample_ids(self, batch: Any) -> None:
        return None

    def batches(self, first_step: int, last_step: int) -> Generator[Any, None, None]:
        """Each epoch starts from its own seed. A resume has to read, and drop, the epoch's earlier batches."""
        for epoch in range(first_step // self.steps_per_epoch, -(-last_step // self.steps_per_epoch)):
            seed_host(derive_seed(self.seed, "own data", epoch, rank()))
            if hasattr(sampler := getattr(self.iterable, "sampler", None), "set_epoch"):
                sampler.set_epoch(epoch)  # type: ignore[union-attr]
            iterator, step = iter(self.iterable), epoch * self.steps_per_epoch
            for batch in islice(iterator, self.steps_per_epoch):
                step += 1
                if step > first_step:
                    yield batch
                seed_host(derive_seed(self.seed, "own batch", step, rank()))
            if step < (epoch + 1) * self.steps_per_epoch:
                raise UserError(
                    f"train_data gave {step % self.steps_per_epoch} batches in epoch {epoch + 1}, not "
                    f"{self.steps_per_epoch}. Pass an iterable that can start again, not a generator that is used up."
                )
            if isinstance(self.iterable, Sized) and len(self.iterable) == self.steps_per_epoch:
                next(iterator, None)  # loaders such as DALI's reset themselves only when they run out


@dataclass
class OwnEvaluationBatches(_OwnBatches):
    @property
    def batch_count(self) -> int | None:
        return len(self.iterable) if isinstance(self.iterable, Sized) else None

    def group_ids(self) -> None:
        return None

    def batches(self, skipped: dict[str, str]) -> Generator[Any, None, None]:
        yield from self.iterable
