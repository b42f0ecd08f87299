"""Run a batch maker over requests, in this process or in workers."""

from __future__ import annotations

import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from ..errors import UserError
from ..handlers.core.errors import TrainingError
from ..handlers.signals import STOP_SIGNALS
from ..support.processes import die_with_parent
from .order import Request

T = TypeVar("T")


@dataclass
class _Requested(Dataset[Any]):
    make: Callable[[Request], Any]

    def __getitem__(self, request: Any) -> Any:
        try:
            return self.make(request)
        except UserError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback


def _as_it_is(batch: T) -> T:
    return batch


def _start_worker(worker: int) -> None:
    # A signal to the whole process group must leave the workers running until the trainer has saved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    die_with_parent()
    cv2.setNumThreads(0)


def load_batches(
    make: Callable[[Request], T], requests: Iterable[Request], workers: int, pin_memory: bool
) -> Generator[T, None, None]:
    """The batches in order. Closing the generator ends the workers."""
    cv2.setNumThreads(0)  # its pool would compete with torch's, and does not survive a fork
    if not workers and not pin_memory:
        yield from map(make, requests)
        return
    # Forked workers share the index of the samples, where spawned ones would each hold a copy.
    start_method = multiprocessing.get_start_method(allow_none=True) or ("fork" if sys.platform == "linux" else "spawn")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        batches: Any = iter(
            DataLoader(
                _Requested(make),
                batch_size=None,
                sampler=requests,
                num_workers=workers,
                collate_fn=_as_it_is,
                pin_memory=pin_memory,
                worker_init_fn=_start_worker,
                multiprocessing_context=start_method if workers else None,
                generator=torch.Generator(),  # or starting the loader would draw from the global one
            )
        )
    try:
        for batch in batches:
            if isinstance(batch, UserError):
                raise batch
            yield batch
    except (RuntimeError, EOFError, OSError):
        # A worker that dies in the middle of handing over a batch shows up as any of these.
        for worker in batches._workers if workers else ():
            worker.join(0.2)
            if worker.exitcode:
                raise _dead_worker(f"exit status {worker.exitcode}") from None
        raise
    finally:
        # They ignore SIGTERM, so one that outlasts torch's orderly shutdown would block the interpreter's exit.
        if workers:
            try:
                batches._shutdown_workers()
            finally:
                for worker in batches._workers:
                    worker.kill()


@contextmanager
def explaining_dead_workers() -> Iterator[None]:
    """torch reports a worker's death from a signal handler, and so wherever the main thread happens to be."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise _dead_worker(str(error).partition(". ")[0].strip()) from None


def _dead_worker(cause: str) -> TrainingError:
    return TrainingError(
        f"A loader worker died ({cause}). The usual cause is too little memory, or shared memory in a container. "
        "Lower num_workers if it happens again. A training run resumes with the same command."
    )
