"""Tell a person how the run is going."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor, nn
from tqdm import tqdm

from .core.collective import rank, world_size
from .core.events import total_steps
from .core.record_logger import RecordLogger
from .core.run_state import EvaluationResult

logger = logging.getLogger(__name__)


def format_values(values: Mapping[str, Any]) -> str:
    def shown(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return "undefined" if value is None else str(value)
        return f"{value:.0f}" if name == "fps" else f"{value:.3g}" if name == "lr" else f"{value:.4f}"

    return "  ".join(f"{name} {shown(name, v)}" for name, v in values.items() if not isinstance(v, dict | list))


def progress_bar(total: int | None, description: str, unit: str, initial: int = 0) -> tqdm[Any]:
    """A bar that shows only on rank 0 and on a terminal."""
    is_shown = rank() == 0 and sys.stderr.isatty()
    return tqdm(
        total=total, initial=initial, desc=description, unit=unit, leave=False, dynamic_ncols=True, disable=not is_shown
    )


class Progress(RecordLogger):
    """Shows the smoothed loss, the rate, samples/s, the share of time spent waiting for data, and the ETA.

    On a terminal it draws a bar. Lines go to Python's ``logging``, or to standard error if that is not set up.
    Given the model, it starts with the parameter counts.

    Example:
        >>> trainer = Engine(lambda engine, loss: loss)
        >>> Progress(every=2).attach(trainer)
        >>> trainer.run([3.0, 2.0, 1.0]).iteration
        3
    """

    def __init__(self, model: nn.Module | None = None, every: int = 50, window: int = 20) -> None:
        super().__init__(every, window)
        self._model = model
        self._bar: tqdm[Any] | None = None
        self._launched = self._line_started = self._asked_at = 0.0
        self._first_step = self._samples = 0
        self._waited = 0.0

    def attach(self, engine: Engine) -> None:
        if rank() == 0:
            engine.add_event_handler(Events.GET_BATCH_STARTED, self._ask)
            engine.add_event_handler(Events.GET_BATCH_COMPLETED, self._receive)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        super().attach(engine)

    def open(self, engine: Engine) -> None:
        if self._model is not None:
            total = sum(parameter.numel() for parameter in self._model.parameters())
            trainable = sum(parameter.numel() for parameter in self._model.parameters() if parameter.requires_grad)
            self._say(f"Parameters: {total:,} total, {trainable:,} trainable")
        self._launched = self._line_started = time.perf_counter()
        self._first_step = engine.state.iteration
        self._bar = progress_bar(total_steps(engine), "train", "step", engine.state.iteration)

    def _ask(self, engine: Engine) -> None:
        self._asked_at = time.perf_counter()

    def _receive(self, engine: Engine) -> None:
        self._waited += time.perf_counter() - self._asked_at

    def _advance(self, engine: Engine) -> None:
        self._samples += _batch_size(engine.state.batch) * world_size()
        if self._bar is not None:
            self._bar.update()

    def _log_evaluation(self, engine: Engine, result: EvaluationResult) -> None:
        self._line_started += result.seconds
        super()._log_evaluation(engine, result)

    def write(self, engine: Engine, split: str, values: dict[str, Any]) -> None:
        state, steps = engine.state, total_steps(engine)
        where = f"epoch {state.epoch}/{state.max_epochs or '?'}  step {state.iteration}/{steps or '?'}"
        if split != "train":
            self._say(f"{where}  {split}: {format_values(values)}")
            return
        now = time.perf_counter()
        elapsed = max(now - self._line_started, self._waited, 1e-9)
        line = (
            f"{format_values(values)}  {self._samples / elapsed:.0f} samples/s  data wait {self._waited / elapsed:.0%}"
        )
        self._line_started, self._samples, self._waited = now, 0, 0.0
        seconds_a_step = (now - self._launched) / max(1, state.iteration - self._first_step)
        eta = tqdm.format_interval(seconds_a_step * (steps - state.iteration)) if steps else "?"
        has_bar = self._bar is not None and not self._bar.disable
        if self._bar is not None and has_bar:
            self._bar.set_description(f"epoch {state.epoch}", refresh=False)
            self._bar.set_postfix_str(line)
        self._say(f"{where}  {line}  ETA {eta}", shown_by_bar=has_bar)

    def _say(self, line: str, shown_by_bar: bool = False) -> None:
        if logger.hasHandlers():
            logger.info("%s", line, extra={"file_only": shown_by_bar})
        elif not shown_by_bar:
            tqdm.write(line, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _batch_size(batch: Any) -> int:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, tuple | list) and batch:
        return _batch_size(batch[0])
    return len(batch) if isinstance(batch, Tensor) and batch.ndim else 1
