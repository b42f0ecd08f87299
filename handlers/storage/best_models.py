"""Keep the record of the best scores true to the ``best*.pth`` files."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path

from ..core.best_score import Mode, direction, score_of
from ..core.run_state import Scores
from .checkpoint_file import DamagedFile, best_file_name, read_own

logger = logging.getLogger(__name__)


class BestModels:
    """The best scores of the live model and of each average.

    After a kill, a file can be *ahead*: from a later step than the checkpoint that the run resumes. The record then
    goes on as if that step were still to come, so that an exact resume stays exact. But the file gives way only to a
    model that is as good, and becomes the record if the run passes its step without one.
    """

    def __init__(self, metric: str, mode: Mode | None) -> None:
        self._metric, self._direction = metric, direction(metric, mode)
        self.scores: dict[str, Scores] = {}
        self.ahead: dict[str, Scores] = {}

    def _is_as_good(self, scores: Scores, other: Scores | None) -> bool:
        score, rival = score_of(scores, self._metric), (other or {}).get(self._metric)
        if score is None or rival is None:
            return score is not None
        # The weights that a run starts from have proved themselves on far more data, so a tie leaves them in place.
        holds_ties = (other or {}).get("best_step") == 0 != scores.get("best_step")
        return self._direction * (score - rival) > 0 or (score == rival and not holds_ties)

    def offer(self, model: str, scores: Scores) -> bool:
        """Whether these weights belong in the model's file."""
        if not self._is_as_good(scores, self.scores.get(model)):
            return False
        self.scores[model] = scores
        if not self._is_as_good(scores, self.ahead.get(model)):
            return False
        self.ahead.pop(model, None)
        return True

    def read_files(self, folder: Path, step: int, averages: Iterable[str]) -> None:
        """On a resume at this step, go by what the files hold."""
        for model in {"model", *self.scores, *averages}:
            path = folder / best_file_name(model)
            try:
                stored = read_own(path).get("metrics") or {}
            except DamagedFile:
                stored = {}
            if "best_step" not in stored:
                if self.scores.pop(model, None):
                    logger.warning("%s is missing or damaged, so the best model is chosen anew from here on.", path)
            elif stored["best_step"] > step:
                self.ahead[model] = stored
            else:
                self.scores[model] = stored

    def catch_up(self, step: float) -> None:
        """The run has passed this step."""
        for model in [model for model, scores in self.ahead.items() if scores["best_step"] <= step]:
            self.scores[model] = self.ahead.pop(model)
