"""summary.json."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from .core.collective import rank
from .core.evaluators import on_evaluation
from .core.events import EvaluationEvents
from .core.handler import Handler
from .core.plain_values import plain
from .core.run_state import EvaluationResult, run_state
from .storage.atomic_file import write_text
from .storage.checkpoint_file import best_file_name

SUMMARY_VERSION = 1


class RunSummary(Handler):
    """Keeps ``summary.json`` current: the step, the first, last and best scores, and where the time went.

    Example:
        >>> import tempfile
        >>> trainer = Engine(lambda engine, batch: engine.state.metrics.update(acc=0.5))
        >>> summary = RunSummary(tempfile.mkdtemp())
        >>> summary.attach(trainer)
        >>> _ = trainer.run(range(3))
        >>> json.loads(summary.path.read_text())["last"]
        {'acc': 0.5}
    """

    stage = "log"
    is_detachable = False  # an old summary would stay behind, and misreport the run

    def __init__(self, output_dir: str | Path) -> None:
        self.path = Path(output_dir) / "summary.json"
        self._last: dict[str, Any] = {}
        self._seconds = {"data": 0.0, "step": 0.0, "evaluation": 0.0, "handlers": 0.0}
        self._lap_started = 0.0

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        if rank() != 0:
            return
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.GET_BATCH_STARTED, lambda engine: self._lap("handlers"))
        engine.add_event_handler(Events.GET_BATCH_COMPLETED, lambda engine: self._lap("data"))
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda engine: self._lap("step"))
        on_evaluation(engine, self._note, EvaluationEvents.SELECTED)
        engine.add_event_handler(Events.COMPLETED, lambda engine: self._write(engine, has_ended=True))

    def _start(self, engine: Engine) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lap_started = time.perf_counter()

    def _lap(self, activity: str) -> None:
        now = time.perf_counter()
        self._seconds[activity] += now - self._lap_started
        self._lap_started = now

    def _note(self, engine: Engine, result: EvaluationResult) -> None:
        self._seconds["evaluation"] += result.seconds
        self._lap_started += result.seconds
        is_live = result.model == "model"
        self._last["last" if is_live else result.model] = plain(result.scores)
        if is_live and engine.state.iteration == 0:
            self._last["start"] = plain(result.scores)
        if len(result.sets) > 1:
            self._last["sets" if is_live else f"{result.model}_sets"] = plain(result.sets)
        self._write(engine, has_ended=False)

    def _write(self, engine: Engine, has_ended: bool) -> None:
        run = run_state(engine)
        on_disk = run.best | run.best_ahead
        summary = {
            "format_version": SUMMARY_VERSION,
            "global_step": engine.state.iteration,
            "epoch": engine.state.epoch,
            "finished": has_ended and (run.stop is None or run.stop.finished),
            "last": None,
            "best": None,
            **self._last,
            **{best_file_name(model).removesuffix(".pth"): scores for model, scores in on_disk.items()},
            "seconds": {activity: round(seconds, 3) for activity, seconds in self._seconds.items()},
        }
        (run.write_after_checkpoints or write_text)(self.path, json.dumps(summary, indent=2) + "\n")

    def state_dict(self) -> dict[str, Any]:
        return {"last": self._last, "seconds": self._seconds}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._last, self._seconds = dict(state["last"]), dict(state["seconds"])
