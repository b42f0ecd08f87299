"""A data loader whose batches follow from the step."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, default_collate

from .core.collective import rank, world_size
from .core.handler import Handler
from .core.limits import require_range
from .core.randomness import derive_seed, seed_host, seed_step
from .core.run_state import run_state
from .loading.order import Bucket, Quota, Request, TrainingOrder
from .loading.workers import made_in_order

logger = logging.getLogger(__name__)

_REFUSED = {
    "generator": "pass seed",
    "batch_sampler": "pass batch_size, and a sampler of single indices",
    "in_order": "its batches always come in order",
}


class ResumableLoader(Handler):
    """A ``DataLoader`` for a map-style dataset that goes on exactly where a run stopped, and reads no skipped sample.

    The order, each sample's random transforms and each step's dropout follow from the seed and the step, whatever the
    number of workers. That holds for randomness from the global generators of torch, NumPy and Python. It shares the
    data among the ranks by itself, and repeats a sample only if the last batch leaves a rank without any.

    Args:
        batch_size: For each rank.
        sampler: Gives an epoch's indices for all ranks together, as ``WeightedRandomSampler`` does.
        options: ``DataLoader``'s others, such as ``num_workers`` and ``pin_memory``.

    Example:
        >>> loader = ResumableLoader(range(10), batch_size=4)
        >>> trainer = Engine(lambda engine, batch: print(batch.tolist()))
        >>> loader.attach(trainer)
        >>> trainer.load_state_dict({"iteration": 1, "epoch_length": 3, "max_epochs": 1})
        >>> _ = trainer.run(loader)
        [4, 5, 6, 7]
        [8, 9]
    """

    stage = "prepare"

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        seed: int = 0,
        drop_last: bool = False,
        sampler: Any = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        persistent_workers: bool = False,
        **options: Any,
    ) -> None:
        require_range(1, batch_size=batch_size)
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise ValueError("ResumableLoader needs a map-style dataset: one with __getitem__ and __len__")
        if isinstance(sampler, DistributedSampler):
            raise ValueError(
                "ResumableLoader shares the data among the ranks itself. Pass shuffle=True, and no sampler"
            )
        for name in options.keys() & _REFUSED.keys():
            raise ValueError(f"ResumableLoader takes no {name}: {_REFUSED[name]}")
        DataLoader(
            dataset, batch_size, shuffle, sampler, persistent_workers=persistent_workers, **options
        )  # checks them
        self.dataset, self.batch_size, self.seed, self.sampler = dataset, batch_size, seed, sampler
        self._make, self._options = _Collator(dataset, collate_fn or default_collate), options
        self._keeps_workers = persistent_workers

        ids = np.arange(len(dataset if sampler is None else sampler))
        quota = Quota(ids, len(ids)) if sampler is None else _Sampled(ids, len(ids), sampler=sampler)
        bucket = Bucket([quota], batch_size * world_size())
        self._order = TrainingOrder(
            [bucket], seed, shuffle if sampler is None else None, "drop" if drop_last else "keep"
        )
        self._engine: Engine | None = None
        self._stream: Generator[Any, None, None] | None = None
        self._next_step = self._other_passes = 0

    def __len__(self) -> int:
        return self._order.steps_per_epoch

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        self._engine = engine
        run_state(engine).has_resumable_data = True
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        # Before ITERATION_STARTED, where another handler may already draw.
        engine.add_event_handler(
            Events.GET_BATCH_COMPLETED, lambda engine: seed_step(self.seed, engine.state.iteration + 1, device)
        )
        engine.add_event_handler(Events.COMPLETED, lambda engine: self.close())

    def __iter__(self) -> Iterator[Any]:
        """The rest of the engine's epoch. Anyone else, such as an evaluator, gets a whole epoch."""
        engine = self._engine
        if engine is None or engine.last_event_name not in (Events.GET_BATCH_STARTED, Events.DATALOADER_STOP_ITERATION):
            start = len(self) * (engine.state.epoch if engine else self._other_passes)
            self._other_passes += 1
            with closing(self._batches(start, start + len(self))) as batches:
                yield from batches
            return
        start = engine.state.iteration
        end = (start // len(self) + 1) * len(self) if len(self) else start
        if self._stream is None or not self._keeps_workers or self._next_step != start:
            self.close()
            self._stream = self._batches(start, sys.maxsize if self._keeps_workers else end)
        for self._next_step, batch in zip(range(start + 1, end + 1), self._stream, strict=False):  # noqa: B020
            yield batch

    def _batches(self, first_step: int, last_step: int) -> Generator[Any, None, None]:
        requests = self._order.requests(first_step, last_step, rank(), world_size(), least=1)
        return made_in_order(self._make, requests, **self._options)

    def close(self) -> None:
        """End the workers. The end of a run does this."""
        if self._stream is not None:
            self._stream.close()
        self._stream = None

    def state_dict(self) -> dict[str, Any]:
        """Only what decides the order, so that a change can be told. The position is the engine's."""
        return {"seed": self.seed, "samples": len(self.dataset), "batch_size": self.batch_size, "ranks": world_size()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, value in self.state_dict().items():
            if state[name] != value:
                logger.warning("The resume is not exact: the loader's %s went from %s to %s.", name, state[name], value)


@dataclass
class _Collator:
    dataset: Any
    collate: Callable[[list[Any]], Any]

    def __call__(self, request: Request) -> Any:
        samples = []
        for index, seed in zip(request.ids.tolist(), request.seeds.tolist(), strict=True):
            seed_host(seed)
            samples.append(self.dataset[index])
        return self.collate(samples)


@dataclass(frozen=True, kw_only=True)
class _Sampled(Quota):
    sampler: Iterable[int]

    def draw(self, rng: np.random.RandomState) -> np.ndarray:
        seed = derive_seed("sampler", int(rng.randint(2**31)))
        seed_host(seed)
        if isinstance(own := getattr(self.sampler, "generator", None), torch.Generator):
            own.manual_seed(seed)
        return np.fromiter(self.sampler, np.int64, self.count)
