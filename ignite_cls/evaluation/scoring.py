"""Score a model on evaluation sets, with all ranks sharing the work."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from ..data.feeds import EvaluationFeed
from ..errors import one_line
from ..experiment.trained_model import calibrated_outputs
from ..handlers.core.collective import gather, rank, world_size
from ..handlers.core.errors import DataError
from ..handlers.core.plain_values import plain
from ..handlers.progress import format_values
from ..runtime.device import Runtime
from ..tasks.base import Task
from ..tasks.metric_section import own_metric
from .answers import Answer, answers_of, coverage
from .estimate import Outcomes
from .loop import Evaluated, EvaluationLoop

logger = logging.getLogger(__name__)


class Scorer:
    """Handlers may attach Ignite metrics of their own to ``evaluator``; their values join the task's scores."""

    def __init__(self, task: Task, runtime: Runtime) -> None:
        self._task, self._loop = task, EvaluationLoop(runtime)
        self.evaluator = self._loop.engine
        if imported := own_metric(task.config["Metric"]):
            imported[1].attach(self.evaluator, imported[0])
        self.outcomes: dict[str, Outcomes] = {}
        """By set, those of its latest scoring, in the order of its samples."""
        self.answers: list[Answer] = []
        """Of the latest scoring, if the model may abstain."""

    def score_sets(
        self, module: nn.Module, sets: Mapping[str, EvaluationFeed], validates: bool = False
    ) -> dict[str, dict[str, Any]]:
        """If it ``validates``, the first set chooses the threshold by which all are decided."""
        return {
            name: self.score(module, feed, name, is_validation=validates and index == 0)
            for index, (name, feed) in enumerate(sets.items())
        }

    def score(
        self,
        module: nn.Module,
        feed: EvaluationFeed,
        name: str,
        is_validation: bool = False,
        observe: Callable[[Evaluated], None] | None = None,
    ) -> dict[str, Any]:
        """The module must be in evaluation mode. ``observe`` sees each of this rank's batches."""
        task, every = self._task, self._task.config.metric.every_batches
        metric, may_abstain = task.metric(is_validation), task.calibration.min_confidence is not None
        answers, ids, seconds = list[Answer](), list[np.ndarray](), list[float]()

        def take(batch: Evaluated) -> None:
            metric.update((batch.outputs, batch.targets, batch.labels))
            answers.extend(answers_of(task, batch) if may_abstain else ())
            ids.append(batch.ids)
            seconds.append(batch.seconds)
            if observe:
                observe(batch)
            if every and len(seconds) % every == 0 and rank() == 0:
                logger.info(
                    "%s, after %d batches: %s", name, len(ids), format_values(plain(metric.combine(metric.parts)))
                )

        skipped = self._loop.run(partial(calibrated_outputs, task, module), feed, name, take)
        scores = metric.compute() | self.evaluator.state.metrics
        if may_abstain:
            self.answers = [answer for shard in gather(answers) for answer in shard]
            scores |= coverage(task.calibration, self.answers)
        self._keep_outcomes(name, metric.parts, ids, feed.group_ids())
        if examples := metric.examples:
            logger.info("%s: %s", one_line(name), examples)
        forward_seconds = sum(gather(sum(seconds))) / world_size()
        scores = plain(scores | {"skipped": skipped, "fps": scores["num_samples"] / max(forward_seconds, 1e-9)})
        if is_validation:
            self._refuse_remnant(name, scores)
            task.postprocessor.load_thresholds(scores)
        return scores

    def _keep_outcomes(self, name: str, parts: list[Any], ids: list[np.ndarray], groups: np.ndarray | None) -> None:
        self.outcomes.pop(name, None)
        if (headlines := self._task.scoring.headlines()) is None:
            return
        shards = gather(([headlines.rows(part) for part in parts], ids))
        if not (blocks := [block for own, _ in shards for block in own]):
            return
        rows = np.concatenate(blocks)
        if groups is None:
            self.outcomes[name] = Outcomes(rows, np.arange(len(rows)))
            return
        samples = np.concatenate([block for _, own in shards for block in own])
        self.outcomes[name] = Outcomes(rows[np.argsort(samples)], groups[np.sort(samples)], np.sort(samples))

    def _refuse_remnant(self, name: str, scores: Mapping[str, Any]) -> None:
        """Scores of what is left of a set cannot be compared with those of the whole."""
        total, allowed = scores["num_samples"] + scores["skipped"], self._task.config.settings.max_lost_share
        if scores["skipped"] > allowed * total:
            raise DataError(
                f"{name}: {scores['skipped']:,} of {total:,} images cannot be read, more than Global.max_lost_share "
                f"({allowed:g}) allows, so the rest must not choose the best model. Restore them, and run again."
            )
