"""metrics.jsonl."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine

from .core.record_logger import RecordLogger


class MetricsFile(RecordLogger):
    """Writes one JSON object a line to ``metrics.jsonl``: ``step``, ``epoch``, ``split``, then the values.

    A resumed run first cuts off the lines that were written after its checkpoint, so no step appears twice.

    Example:
        >>> import tempfile
        >>> trainer = Engine(lambda engine, loss: loss)
        >>> log = MetricsFile(tempfile.mkdtemp())
        >>> log.attach(trainer)
        >>> _ = trainer.run([3.0, 2.0, 1.0])
        >>> print(log.path.read_text(), end="")
        {"step": 3, "epoch": 1, "split": "train", "loss": 2.0}
    """

    changeable_options = ("every", "window", "output_dir")

    def __init__(self, output_dir: str | Path, every: int = 50, window: int = 20) -> None:
        super().__init__(every, window)
        self.path = Path(output_dir) / "metrics.jsonl"
        self._size: int | None = None

    def open(self, engine: Engine) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        with self.path.open("rb+") as file:
            if self._size is None:  # no state was loaded, so go by the steps
                self._size = sum(len(line) for line in file if _step_of(line) <= (engine.state.iteration or -1))
            self._size = min(self._size, self.path.stat().st_size)
            file.truncate(self._size)

    def write(self, engine: Engine, split: str, values: dict[str, Any]) -> None:
        record = {"step": engine.state.iteration, "epoch": engine.state.epoch, "split": split, **values}
        with self.path.open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
            self._size = file.tell()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"size": self._size}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._size = state["size"]


def _step_of(line: bytes) -> float:
    return json.loads(line)["step"] if line.endswith(b"\n") else float("inf")
