"""What all loggers share: which records there are, and when."""

from __future__ import annotations

import statistics
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor

from .collective import rank
from .evaluators import on_evaluation, running_metrics
from .events import EvaluationEvents, at_epoch_end, on_step_end
from .handler import Handler
from .limits import MOST_ITEMS, require_range
from .plain_values import plain
from .run_state import EvaluationResult, logged_values, on_host, run_state, step_losses


class RecordLogger(Handler):
    """Calls ``write`` on rank 0: every ``every`` steps and after each epoch with the training values, and after each
    evaluation with its scores. Losses are medians of the latest ``window`` steps, and stay on the device until then.

    The split is ``train``, ``eval`` or an average's name, followed by ``/SET`` when there are several evaluation sets.
    All ranks must run a logger, because the loss is averaged over them.
    """

    stage = "log"
    is_detachable = True
    changeable_options: tuple[str, ...] = ("every", "window")

    def __init__(self, every: int = 50, window: int = 20) -> None:
        require_range(1, every=every)
        require_range(1, MOST_ITEMS, window=window)
        self.every = every
        self._logged_step = -1
        self._noted: Mapping[str, Tensor] = {}
        self._recent: defaultdict[str, deque[Tensor | float]] = defaultdict(lambda: deque(maxlen=window))

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note_losses)
        if rank() == 0:
            engine.add_event_handler(Events.STARTED, lambda engine: setattr(run_state(engine), "logged", (-1, {})))
            engine.add_event_handler(Events.STARTED, self.open)
            on_step_end(engine, self._log_training)
            on_evaluation(engine, self._log_evaluation, EvaluationEvents.SELECTED)
            engine.add_event_handler(Events.COMPLETED, lambda engine: self.close())

    def open(self, engine: Engine) -> None:
        """The run starts, at ``engine.state.iteration``."""

    def write(self, engine: Engine, split: str, values: dict[str, Any]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """The run is over."""

    def _note_losses(self, engine: Engine) -> None:
        self._note(step_losses(engine))

    def _note(self, losses: Mapping[str, Tensor]) -> None:
        if losses is not self._noted:
            self._noted = losses
            for name, loss in losses.items():
                self._recent[name].append(loss)

    def _log_training(self, engine: Engine) -> None:
        step = engine.state.iteration
        if step == self._logged_step or not self._recent or (step % self.every and not at_epoch_end(engine)):
            return
        self._logged_step = step
        run = run_state(engine)
        if run.logged[0] != step:  # the first logger waits for the device on behalf of all
            loggers = [each for each in run.handlers if isinstance(each, RecordLogger)]
            for each in loggers:  # the later ones have not seen this step yet
                each._note(self._noted)
            logged = logged_values(engine)
            _bring_to_host([logged, *(losses for each in loggers for losses in each._recent.values())])
            run.logged = step, plain(logged)
        values: dict[str, Any] = {name: _median(losses) for name, losses in self._floats().items()}
        self.write(engine, "train", plain(_numbers(running_metrics(engine)) | values | run.logged[1]))

    def _log_evaluation(self, engine: Engine, result: EvaluationResult) -> None:
        self._log_training(engine)  # a step's training values come before its scores
        split = "eval" if result.model == "model" else result.model
        for name, scores in result.sets.items():
            self.write(engine, split if len(result.sets) == 1 else f"{split}/{name}", _numbers(scores))

    def _floats(self) -> dict[str, list[float]]:
        return {name: [float(loss) for loss in losses] for name, losses in self._recent.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"recent": self._floats(), "logged_step": self._logged_step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._logged_step = state["logged_step"]
        self._recent.clear()
        for name, losses in state["recent"].items():
            self._recent[name].extend(losses)


def _numbers(scores: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in plain(scores).items() if not isinstance(value, dict | list)}


def _bring_to_host(holders: list[Any]) -> None:
    """Replaces the scalars on a device by numbers, in these dicts and deques, with one transfer."""
    waiting = [
        (holder, key, value)
        for holder in holders
        for key, value in (holder.items() if isinstance(holder, dict) else enumerate(holder))
        if not on_host(value) and value.ndim == 0 and value.is_floating_point()
    ]
    numbers = torch.stack([value.float() for _, _, value in waiting]).tolist() if waiting else []
    for (holder, key, _), number in zip(waiting, numbers, strict=True):
        holder[key] = number


def _median(losses: list[float]) -> float | None:
    numbers = [loss for loss in losses if loss == loss]
    return statistics.median(numbers) if numbers else None
