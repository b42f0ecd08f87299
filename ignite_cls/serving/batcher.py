"""Let requests that arrive together share a batch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException

from ..api.predictor import Predictor
from ..errors import UserError
from ..images.decoding import UnreadableImage, stored_size
from ..inference.results import Prediction
from . import limits
from .guard import busy

_DECODERS = 2
_WAITING_BATCHES = 4  # decoded pictures can be far larger than their files


def check_pixels(image: bytes) -> None:
    """By its header. Raises ``UnreadableImage``."""
    width, height = stored_size(image)
    if width * height > limits.PIXELS:
        raise UnreadableImage(f"it has more than {limits.PIXELS:,} pixels; scale it down")


class Batcher:
    """While one batch runs, the next one gathers. So a lone request never waits for company."""

    def __init__(self, predictor: Predictor, note_batch: Callable[[int], None]) -> None:
        self._predictor, self._note_batch = predictor, note_batch
        self._decoders, self._runner = ThreadPoolExecutor(_DECODERS, "decode"), ThreadPoolExecutor(1, "model")
        self._slow_runner, self._slow_requests = ThreadPoolExecutor(1, "slow"), 0
        self._room = asyncio.Semaphore(_WAITING_BATCHES * predictor.model.batch_size)
        self.waiting: list[tuple[Any, asyncio.Future[Prediction]]] = []
        self._running: asyncio.Task[None] | None = None

    async def answer(self, image: bytes, name: str | None = None) -> Prediction:
        """An unreadable image gets an ``error``."""
        loop = asyncio.get_running_loop()
        async with self._room:
            try:
                prepared = await loop.run_in_executor(self._decoders, self._prepare, image)
                self.waiting.append((prepared, answer := loop.create_future()))
                if self._running is None or self._running.done():
                    self._running = loop.create_task(self._run())
                return replace(await answer, path=name)
            except (UnreadableImage, UserError) as fault:
                return Prediction(None, None, name, error=str(fault))

    def _prepare(self, image: bytes) -> Any:
        check_pixels(image)
        return self._predictor.prepare(image)

    async def _run(self) -> None:
        size = self._predictor.model.batch_size
        while self.waiting:
            batch, self.waiting = self.waiting[:size], self.waiting[size:]
            self._note_batch(len(batch))
            await self._settle(batch)

    async def _settle(self, batch: list[tuple[Any, asyncio.Future[Prediction]]]) -> None:
        images, futures = zip(*batch, strict=True)
        try:
            answers = await asyncio.get_running_loop().run_in_executor(self._runner, self._predictor.answer, images)
        except Exception as error:  # of any type, since each waiting request must hear of it
            if len(batch) > 1:  # only the one that is at fault is to fail
                for each in batch:
                    await self._settle([each])
            elif not futures[0].done():
                futures[0].set_exception(error)
            return
        for future, answer in zip(futures, answers, strict=True):
            if not future.done():
                future.set_result(answer)

    async def slowly(self, work: Callable[[], Any]) -> Any:
        """For what takes seconds, in a queue of its own."""
        if self._slow_requests >= limits.SLOW_REQUESTS:
            raise busy()
        self._slow_requests += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._slow_runner, work)
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        finally:
            self._slow_requests -= 1
