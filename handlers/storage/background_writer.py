"""Save tensors behind the training."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.errors import TrainingError
from .atomic_file import atomic_file, write_text

# One step can ask for best, best_ema, epoch_N, ema_epoch_N and latest. With a summary after each
# best, more than that means the disk is behind.
_MOST_PENDING = 7


class BackgroundWriter:
    """Copies a payload's tensors into buffers that it reuses, then writes them from a thread, in the order given.

    After one write has failed none follows, so a later file never speaks of an earlier one that is missing.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._pending: deque[tuple[Future[None], list[Tensor]]] = deque()
        self._spare: dict[tuple[Any, ...], list[Tensor]] = {}
        self._has_failed = False

    def save(self, payload: Any, path: Path, keep_old_as: Path | None = None, then_remove: Sequence[Path] = ()) -> None:
        self.collect(leave=_MOST_PENDING - 1)
        buffers: list[Tensor] = []
        sources: list[Tensor] = []
        snapshot = self._mirror(payload, buffers, sources)
        if buffers:
            with torch.no_grad():
                torch._foreach_copy_(buffers, sources)

        def write() -> None:
            with atomic_file(path, keep_old_as) as file:
                torch.save(snapshot, file)
            for old in then_remove:
                old.unlink(missing_ok=True)

        self._pending.append((self._thread.submit(self._attempt, write, path), buffers))

    def save_text(self, path: Path, text: str) -> None:
        """Write a small file in its turn, so that it never speaks of a checkpoint that is still on its way."""
        self._pending.append((self._thread.submit(self._attempt, lambda: write_text(path, text), path), []))

    def collect(self, leave: int = _MOST_PENDING) -> None:
        """Wait until at most ``leave`` writes are pending, and raise the error of any that failed."""
        while self._pending and (len(self._pending) > leave or self._pending[0][0].done()):
            write, buffers = self._pending.popleft()
            write.result()
            for buffer in buffers:
                self._spare.setdefault(_layout(buffer), []).append(buffer)

    def _mirror(self, value: Any, buffers: list[Tensor], sources: list[Tensor]) -> Any:
        if isinstance(value, Tensor):
            spare = self._spare.get(_layout(value))
            buffers.append(spare.pop() if spare else torch.empty_like(value, device="cpu", pin_memory=value.is_cuda))
            sources.append(value)
            return buffers[-1]
        if isinstance(value, dict):
            mirrored = copy.copy(value)  # keeps a state dict's version metadata
            for key, item in value.items():
                mirrored[key] = self._mirror(item, buffers, sources)
            return mirrored
        if type(value) in (list, tuple):
            return type(value)(self._mirror(item, buffers, sources) for item in value)
        return value if isinstance(value, str | int | float | None) else copy.deepcopy(value)

    def _attempt(self, write: Callable[[], None], path: Path) -> None:
        if self._has_failed:
            return
        try:
            write()
        except Exception as error:
            self._has_failed = True
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise TrainingError(
                f"{path} could not be written: {cause}. The earlier checkpoints are intact. "
                "Mend the cause, then run again to resume."
            ) from error


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    # Views with gaps get a dense buffer, which their own strides would never find again.
    is_channels_last = tensor.ndim == 4 and not tensor.is_contiguous()
    return tensor.shape, tensor.dtype, is_channels_last
