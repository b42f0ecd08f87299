"""Run a batch maker over requests, in this process or in workers."""

from __future__ import annotations

import gc
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from ..core.errors import TrainingError
from ..core.processes import STOP_SIGNALS, die_with_parent
from .order import Request

T = TypeVar("T")


@dataclass
class _Requested(Dataset[Any]):
    make: Callable[[Request], Any]

    def __getitem__(self, request: Any) -> Any:
        return self.make(request)


def _as_it_is(batch: T) -> T:
    return batch


def _start_worker(then: Callable[[int], None] | None, worker: int) -> None:
    # A signal to the whole process group must leave the workers running until the trainer has saved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    die_with_parent()
    if then:
        then(worker)


def made_in_order(
    make: Callable[[Request], T],
    requests: Iterable[Request],
    num_workers: int = 0,
    pin_memory: bool = False,
    worker_init_fn: Callable[[int], None] | None = None,
    **options: Any,
) -> Generator[T, None, None]:
    """The batches. Closing the generator ends the workers. The options are ``DataLoader``'s."""
    if not num_workers and not pin_memory:
        yield from map(make, requests)
        return
    if num_workers and not options.get("multiprocessing_context"):
        # Forked workers share the index of the samples, where spawned ones would each hold a copy.
        usual = "fork" if sys.platform == "linux" else "spawn"
        options["multiprocessing_context"] = multiprocessing.get_start_method(allow_none=True) or usual
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        loader = DataLoader(
            _Requested(make),
            batch_size=None,
            sampler=requests,
            num_workers=num_workers,
            collate_fn=_as_it_is,
            pin_memory=pin_memory,
            worker_init_fn=partial(_start_worker, worker_init_fn),
            generator=torch.Generator(),  # or starting the loader would draw from the global one
            **options,
        )
        gc.freeze()  # a forked worker that collected the GPU tensors among our garbage would crash
        try:
            batches: Any = iter(loader)
        finally:
            gc.unfreeze()
    try:
        yield from batches
    except (RuntimeError, EOFError, OSError):
        # A worker that dies in the middle of handing over a batch shows up as any of these.
        for worker in batches._workers if num_workers else ():
            worker.join(0.2)
            if worker.exitcode:
                raise dead_worker(f"exit status {worker.exitcode}") from None
        raise
    finally:
        # They ignore SIGTERM, so one that outlasts torch's orderly shutdown would block the interpreter's exit.
        if num_workers:
            try:
                batches._shutdown_workers()
            finally:
                for worker in batches._workers:
                    worker.kill()


def dead_worker(cause: str) -> TrainingError:
    return TrainingError(
        f"A loader worker died ({cause}). The usual cause is too little memory, or shared memory in a container. "
        "Lower num_workers if it happens again. A training run resumes with the same command."
    )
