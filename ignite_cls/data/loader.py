"""Load our batches, with a user's mistakes and dead workers told in few words."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

import cv2

from ..errors import UserError
from ..handlers.loading.order import Request
from ..handlers.loading.workers import dead_worker, made_in_order

T = TypeVar("T")


def _batch_or_mistake(make: Callable[[Request], T], request: Request) -> T | UserError:
    try:
        return make(request)
    except UserError as error:
        return error  # raised in a worker, it would arrive wrapped in a traceback


def _without_opencv_threads(worker: int = 0) -> None:
    cv2.setNumThreads(0)  # its pool would compete with torch's, and does not survive a fork


def load_batches(
    make: Callable[[Request], T], requests: Iterable[Request], workers: int, pin_memory: bool
) -> Generator[T, None, None]:
    """The batches in order. Closing the generator ends the workers."""
    _without_opencv_threads()
    batches = made_in_order(partial(_batch_or_mistake, make), requests, workers, pin_memory, _without_opencv_threads)
    with closing(batches):
        for batch in batches:
            if isinstance(batch, UserError):
                raise batch
            yield batch


@contextmanager
def explaining_dead_workers() -> Iterator[None]:
    """torch reports a worker's death from a signal handler, and so wherever the main thread happens to be."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise dead_worker(str(error).partition(". ")[0].strip()) from None
