"""Count the samples that training has fixed and broken."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine, Events
from torch import nn

from ..data.feeds import EvaluationFeed
from ..handlers.core.collective import gather
from ..tasks.base import Task
from .scoring import Scorer


class AgainstStart:
    """Scores the sets, and adds ``fixed`` and ``broken``: how many answers are newly right and wrong since step 0."""

    def __init__(self, scorer: Scorer, task: Task) -> None:
        self._scorer, self._task = scorer, task
        self._wrong_at_start: dict[str, list[int]] = {}

    def score_sets(self, module: nn.Module, sets: Mapping[str, EvaluationFeed], step: int) -> dict[str, dict[str, Any]]:
        results = {}
        for index, (name, feed) in enumerate(sets.items()):
            own = dict[int, bool]()
            with self._scorer.evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._note, own):
                results[name] = self._scorer.score(module, feed, name, is_validation=index == 0)
            is_right = {sample: verdict for shard in gather(own) for sample, verdict in shard.items()}
            wrong = {sample for sample, verdict in is_right.items() if not verdict}
            if is_right and step == 0:
                self._wrong_at_start[name] = sorted(wrong)
            elif name in self._wrong_at_start:
                before = is_right.keys() & self._wrong_at_start[name]
                results[name] |= {"fixed": len(before - wrong), "broken": len(wrong - before)}
        return results

    def _note(self, engine: Engine, is_right: dict[int, bool]) -> None:
        batch, output = engine.state.batch, engine.state.output
        assert isinstance(output, dict)
        if isinstance(batch, dict) and (verdicts := self._task.are_right(output["y_pred"], batch.get("labels", ()))):
            is_right.update(zip(batch["request"].ids.tolist(), verdicts, strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"wrong": self._wrong_at_start}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._wrong_at_start = dict(state["wrong"])
