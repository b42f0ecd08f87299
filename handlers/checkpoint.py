"""Decide what to save, and when."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.optim import Optimizer

from .core.best_score import Mode, WatchedScore
from .core.collective import bare_module, broadcast, rank, world_size
from .core.events import Trigger, TriggerSpec, at_epoch_end, has_stepped, total_steps, updates_of
from .core.handler import Handler, warn_of_lost_position
from .core.limits import require_range
from .core.plain_values import plain
from .core.run_state import EvaluationResult, Scores, run_state
from .gradient_clip import parameters_of
from .storage.atomic_file import remove_partial_files
from .storage.background_writer import BackgroundWriter
from .storage.best_models import BestModels
from .storage.checkpoint_file import (
    FORMAT_VERSION,
    LATEST,
    NUMBERED,
    PREVIOUS,
    DamagedFile,
    Stateful,
    best_file_name,
    loadable_state,
    read_latest,
    restore,
    verify_archive,
)

logger = logging.getLogger(__name__)

_MANY_FILES = 20


class ModelCheckpoint(Handler):
    """Writes ``latest.pth``, ``best.pth`` and numbered checkpoints behind the training. Attach it last, on all ranks.

    ``latest.pth`` is written after each epoch, with each numbered file, every ``every_minutes`` and at the end; the one
    before it stays as ``latest.previous.pth``. An average such as ``ModelEMA``'s gets ``best_ema.pth`` and
    ``ema_epoch_N.pth``. Ignite's handler deletes the old file before it writes the new one, and lets a NaN stay best.

    Args:
        to_save: More objects with ``state_dict`` and ``load_state_dict``, by name.
        metric: The score that selects ``best.pth``. A tie goes to the later model, unless the earlier one is
            from step 0. A NaN never wins. None for a run without scores.
        mode: ``"max"`` or ``"min"``. By default losses and error rates are minimised.
        every_epochs: Trigger for ``epoch_N.pth``: ``every`` or ``[start, every]``.
        every_steps: Trigger for ``iter_A_G.pth``, at step G of the epoch that began at step A.
        keep_last: Keep only so many numbered files of each kind.
        metadata: Entries to store in every file.

    Example:
        >>> import os, tempfile
        >>> folder = tempfile.mkdtemp()
        >>> trainer = Engine(lambda engine, batch: engine.state.metrics.update(acc=0.5))
        >>> ModelCheckpoint(folder, nn.Linear(1, 1), every_epochs=1, keep_last=1).attach(trainer)
        >>> _ = trainer.run(range(2), max_epochs=3)
        >>> sorted(os.listdir(folder))
        ['best.pth', 'epoch_3.pth', 'latest.previous.pth', 'latest.pth']
    """

    stage = "checkpoint"
    changeable_options = ("every_epochs", "every_steps", "every_minutes", "keep_last")

    def __init__(
        self,
        output_dir: str | Path,
        model: nn.Module,
        optimizer: Optimizer | None = None,
        *,
        to_save: Mapping[str, Stateful] | None = None,
        metric: str | None = "acc",
        mode: Mode | None = None,
        every_epochs: TriggerSpec = None,
        every_steps: TriggerSpec = None,
        every_minutes: float | None = 3.0,
        keep_last: int | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        require_range(1, keep_last=keep_last)
        require_range(0, every_minutes=every_minutes)
        self.output_dir, self.metric, self.keep_last = Path(output_dir), metric, keep_last
        self._model, self._optimizer = bare_module(model), optimizer
        self._regroups_gradients = any(
            isinstance(each, nn.parallel.DistributedDataParallel) and not each.find_unused_parameters
            for each in model.modules()
        )
        self._to_save = {} if to_save is None else to_save
        self._metadata = {} if metadata is None else metadata
        self._by_epoch, self._by_step = Trigger.parse(every_epochs), Trigger.parse(every_steps)
        self._interval = 60 * every_minutes if every_minutes else float("inf")
        self._writer = BackgroundWriter()
        self._best = BestModels(metric or "acc", mode)
        self._is_resumed = False
        self._is_latest_whole = True
        self._numbered: dict[str, list[str]] = {}
        self._scored: dict[str, tuple[int, Scores]] = {}
        self._due: list[tuple[str, str]] = []
        self._is_latest_due = False
        self._saved_at, self._saved_step = time.monotonic(), -1

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        engine.add_event_handler(Events.STARTED, self._start)
        if self.metric:
            WatchedScore("ModelCheckpoint", self.metric, self._select).attach(engine)
        for optimizer in self._optimizers().values():
            updates_of(engine, optimizer)
        if rank() == 0:
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._within_epoch)
            engine.add_event_handler(Events.COMPLETED, self._finish)

    def resume(self, engine: Engine, max_epochs: int) -> bool:
        """Restore the folder's newest whole checkpoint, if there is one. False means that nothing is left to train.

        In mid-epoch, only a ``ResumableLoader`` goes on with the right batch.
        """
        checkpoint = broadcast(read_latest(self.output_dir) if rank() == 0 else None)
        if checkpoint is None:
            return True
        restore(checkpoint, engine, self._model, self._optimizer, self._states())
        for name, gradients in checkpoint.get("gradients", {}).items():
            for parameter, gradient in zip(parameters_of(self._optimizers()[name]), gradients, strict=True):
                parameter.grad = None if gradient is None else torch.empty_like(parameter).copy_(gradient)
        engine.state.max_epochs = max_epochs
        if engine.state.epoch >= max_epochs or checkpoint["stopped_early"]:
            return False
        warn_of_lost_position(engine)
        if self._regroups_gradients and world_size() > 2 and rank() == 0:
            logger.warning("On 3 or more ranks, a resume is exact only if DDP has find_unused_parameters=True.")
        return True

    def _optimizers(self) -> dict[str, Optimizer]:
        saved = {**self._to_save, "": self._optimizer}
        return {name: each for name, each in saved.items() if isinstance(each, Optimizer)}

    def _waiting_gradients(self, engine: Engine) -> dict[str, list[Tensor | None]]:
        """Those that a step of the user's own has accumulated for a later update."""
        waiting = {name: each for name, each in self._optimizers().items() if not has_stepped(engine, each)}
        gradients = {name: [parameter.grad for parameter in parameters_of(each)] for name, each in waiting.items()}
        return {name: own for name, own in gradients.items() if any(each is not None for each in own)}

    def close(self) -> None:
        """Wait for the files. The end of a run does this; call it yourself after an exception."""
        self._writer.collect(leave=0)

    def _states(self) -> Mapping[str, Stateful]:
        is_listed = any(stateful is self for stateful in self._to_save.values())
        return self._to_save if is_listed else {**self._to_save, "checkpoint": self}

    def _start(self, engine: Engine) -> None:
        run = run_state(engine)
        run.best, run.best_ahead = self._best.scores, self._best.ahead
        if rank() != 0:
            return
        if not engine.has_event_handler(self._after_step, Events.EPOCH_COMPLETED):
            # Attached now to come last: a resumed run does not go back for this epoch's evaluation or scheduler step.
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._after_step)
        run.write_after_checkpoints = self._writer.save_text
        self.output_dir.mkdir(parents=True, exist_ok=True)
        remove_partial_files(self.output_dir)
        if self._is_resumed:
            self._best.read_files(self.output_dir, engine.state.iteration, run.average_names | run.averages.keys())
        try:
            verify_archive(self.output_dir / LATEST)
        except DamagedFile:
            self._is_latest_whole = False

    def _select(self, engine: Engine, result: EvaluationResult) -> None:
        scores = plain(result.scores)
        self._scored[result.model] = (engine.state.iteration, scores)
        run = run_state(engine)
        if self._saved_step == engine.state.iteration and not run.has_evaluation and run.first_warning("late scores"):
            logger.warning("The evaluator runs after ModelCheckpoint has saved that step. Attach ModelCheckpoint last.")
        position = {"best_epoch": engine.state.epoch, "best_step": engine.state.iteration}
        if self._best.offer(result.model, scores | position) and rank() == 0:
            self._writer.save(self._weights(engine, result.model), self.output_dir / best_file_name(result.model))

    def _within_epoch(self, engine: Engine) -> None:
        if not at_epoch_end(engine):
            self._after_step(engine)

    def _after_step(self, engine: Engine) -> None:
        self._writer.collect()
        state, run = engine.state, run_state(engine)
        if run.publish_scores:
            run.publish_scores()
        self._best.catch_up(state.iteration)
        if at_epoch_end(engine):
            self._is_latest_due = True
            if self._by_epoch.fires(state.epoch):
                self._due.append(("epoch", f"epoch_{state.epoch}.pth"))
        if self._by_step.fires(state.iteration):
            self._due.append(("iter", f"iter_{(state.epoch - 1) * (state.epoch_length or 0)}_{state.iteration}.pth"))
        # A run that is about to end is saved once, by _finish: a save from just before would resume past the stop.
        is_ending = run.stop or engine.should_terminate or state.iteration == total_steps(engine)
        is_due = self._due or self._is_latest_due or time.monotonic() - self._saved_at >= self._interval
        # Under DDP's no_sync, each rank has other gradients until the update.
        if is_due and world_size() > 1 and not at_epoch_end(engine) and self._waiting_gradients(engine):
            return
        if is_due and not is_ending and not run.mid_accumulation:
            self._save_due(engine, has_ended=False)

    def _finish(self, engine: Engine) -> None:
        run = run_state(engine)
        if run.stop is None or run.stop.finished:
            self._best.catch_up(math.inf)
        if not run.mid_accumulation:
            self._save_due(engine, has_ended=True)
        run.write_after_checkpoints = None
        self.close()
        count = sum(map(len, self._numbered.values()))
        if count > _MANY_FILES and self.keep_last is None:
            logger.info("There are %d numbered checkpoints. The handler's keep_last would keep fewer.", count)

    def _save_due(self, engine: Engine, has_ended: bool) -> None:
        epochs = [(kind, name) for kind, name in self._due if kind == "epoch"]
        # The averages' files come first: a run may resume from any of the others, and would never go back for these.
        files = [(f"{a}_{kind}", f"{a}_{name}", a) for a in run_state(engine).averages for kind, name in epochs]
        files += [(kind, name, "model") for kind, name in self._due]
        surplus = [self._enrol(kind, name) for kind, name, _ in files]
        everything = self._everything(engine, has_ended)
        for (_, name, model), old_files in zip(files, surplus, strict=True):
            payload = everything if model == "model" else self._weights(engine, model)
            self._writer.save(payload, self.output_dir / name, then_remove=old_files)
        previous = self.output_dir / PREVIOUS if self._is_latest_whole else None  # a damaged file must not replace it
        self._writer.save(everything, self.output_dir / LATEST, keep_old_as=previous)
        self._is_latest_whole, self._saved_step = True, engine.state.iteration
        self._due, self._is_latest_due, self._saved_at = [], False, time.monotonic()

    def _enrol(self, kind: str, name: str) -> list[Path]:
        """Note a numbered file, and give those it displaces. Only files that this run wrote are ever removed."""
        names = [other for other in self._numbered.get(kind, []) if other != name] + [name]
        cut = max(0, len(names) - (self.keep_last or len(names)))
        self._numbered[kind] = names[cut:]
        return [self.output_dir / old for old in names[:cut]]

    def _weights(self, engine: Engine, model: str) -> dict[str, Any]:
        scored_step, scores = self._scored.get(model, (-1, None))
        return {
            **self._metadata,
            "format_version": FORMAT_VERSION,
            "state_dict": run_state(engine).averages.get(model, self._model).state_dict(),
            "epoch": engine.state.epoch,
            "global_step": engine.state.iteration,
            "steps_per_epoch": engine.state.epoch_length,
            "optimizer": None,
            "scheduler": None,
            "metrics": self._best.scores.get(model, {}),
            "evaluation": scores if scored_step == engine.state.iteration else None,
        }

    def _everything(self, engine: Engine, has_ended: bool) -> dict[str, Any]:
        stop = run_state(engine).stop
        return self._weights(engine, "model") | {
            "optimizer": self._optimizer.state_dict() if self._optimizer else None,
            "scheduler": {"last_epoch": engine.state.iteration},
            "handlers": {name: loadable_state(name, stateful) for name, stateful in self._states().items()},
            "stopped_early": has_ended and stop is not None and stop.finished,
            **({"gradients": gradients} if (gradients := self._waiting_gradients(engine)) else {}),
        }

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best.scores, "numbered": self._numbered}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._best.scores, self._is_resumed = dict(state["best"]), True
        # These names will be deleted, so a checkpoint from elsewhere must not be able to name other files.
        self._numbered = {kind: list(filter(NUMBERED.fullmatch, names)) for kind, names in state["numbered"].items()}
