"""TensorBoard events."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine

from .core.record_logger import RecordLogger
from .core.run_state import run_state


class TensorBoard(RecordLogger):
    """Writes the scalars ``TRAIN/name``, ``EVAL/name``, ``EVAL/best_METRIC`` and ``EMA/name`` through tensorboardX.

    Each record is on the disk before the next step. Ignite's logger queues them, so a kill would lose steps that the
    checkpoint already counts as done. A resumed run cuts off what was written after its checkpoint.

    Example:
        >>> import tempfile
        >>> folder = Path(tempfile.mkdtemp())
        >>> trainer = Engine(lambda engine, loss: loss)
        >>> TensorBoard(folder).attach(trainer)
        >>> _ = trainer.run([3.0, 2.0, 1.0])
        >>> len(list(folder.glob("events.out.tfevents.*")))
        1
    """

    changeable_options = ("every", "window", "metric", "output_dir")
    _SUFFIX = ".ignite_cls"

    def __init__(self, output_dir: str | Path, every: int = 50, window: int = 20, metric: str = "acc") -> None:
        super().__init__(every, window)
        self.output_dir, self.metric = Path(output_dir), metric
        self._sizes: dict[str, int] | None = None
        self._writer: Any = None

    def open(self, engine: Engine) -> None:
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import Event, SessionLog

        self.output_dir.mkdir(parents=True, exist_ok=True)
        if self._sizes is not None or engine.state.iteration == 0:
            for name, size in self._sizes_on_disk().items():
                os.truncate(self.output_dir / name, min(size, (self._sizes or {}).get(name, 0)))
        # Without a suffix of its own, a writer overwrites one that was opened in the same second.
        self._writer = EventsWriter(str(self.output_dir / "events"), f".{time.time_ns()}{self._SUFFIX}")
        # Tells a TensorBoard that is already running to forget the steps that will be redone.
        restart = SessionLog(status=SessionLog.START)
        first_step = engine.state.iteration + bool(engine.state.iteration)
        self._writer.write_event(Event(wall_time=time.time(), step=first_step, session_log=restart))

    def write(self, engine: Engine, split: str, values: dict[str, Any]) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.proto.summary_pb2 import Summary

        group, slash, set_name = split.partition("/")
        scalars = {f"{group.upper()}{slash}{set_name}/{name}": value for name, value in values.items()}
        run = run_state(engine)
        if group != "train" and run.evaluation and set_name in ("", next(iter(run.evaluation.sets))):
            scalars[f"{group.upper()}/best_{self.metric}"] = run.best.get(run.evaluation.model, {}).get(self.metric)
        entries = [Summary.Value(tag=tag, simple_value=v) for tag, v in scalars.items() if isinstance(v, int | float)]
        event = Event(wall_time=time.time(), step=engine.state.iteration, summary=Summary(value=entries))
        self._writer.write_event(event)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer, self._sizes = None, self._sizes_on_disk()

    def _sizes_on_disk(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in self.output_dir.glob(f"events.out.*{self._SUFFIX}")}

    def state_dict(self) -> dict[str, Any]:
        if self._writer is not None:
            self._writer.flush()
        return super().state_dict() | {"sizes": self._sizes if self._writer is None else self._sizes_on_disk()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._sizes = state["sizes"]
