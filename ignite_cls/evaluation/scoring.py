"""Score a model on evaluation sets, with all ranks sharing the work."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import closing
from itertools import chain
from typing import Any

from ignite.engine import Engine, Events
from torch import nn

from ..data.feeds import EvaluationFeed
from ..engines import create_evaluator
from ..errors import listed, one_line
from ..handlers.core.collective import gather, rank, world_size
from ..handlers.core.errors import DataError
from ..handlers.core.plain_values import plain
from ..handlers.core.randomness import seed_all
from ..handlers.progress import format_values, progress_bar
from ..models.trunk import past_trunk
from ..runtime.device import Runtime
from ..tasks.base import Task

logger = logging.getLogger(__name__)


class Scorer:
    """Handlers may attach Ignite metrics of their own to ``evaluator``; their values join the task's scores."""

    def __init__(self, task: Task, runtime: Runtime) -> None:
        self._task, self._runtime = task, runtime
        self._every_batches = task.config.metric.every_batches
        self.evaluator = create_evaluator(self._infer, self._prepare, runtime.device)
        if own_metric := task.own_metric():
            own_metric[1].attach(self.evaluator, own_metric[0])
        self._reported: set[str] = set()

    def _infer(self, inputs: Any, targets: Any) -> Any:
        with past_trunk(self._module, inputs) as rest_inputs:
            return self._task.calibrated_outputs(self._module, rest_inputs, targets)

    def _prepare(self, batch: Any) -> tuple[Any, Any]:
        inputs, targets = self._feed.prepare(batch, self._runtime.device)
        return self._runtime.in_memory_format(inputs), targets

    def score_sets(
        self, module: nn.Module, sets: Mapping[str, EvaluationFeed], validates: bool = False
    ) -> dict[str, dict[str, Any]]:
        """If it ``validates``, the first set chooses the threshold by which all are decided."""
        return {
            name: self.score(module, feed, name, is_validation=validates and index == 0)
            for index, (name, feed) in enumerate(sets.items())
        }

    def score(self, module: nn.Module, feed: EvaluationFeed, name: str, is_validation: bool = False) -> dict[str, Any]:
        """The module must be in evaluation mode."""
        self._module, self._feed = module, feed
        metric, skipped, seconds = self._task.metric(is_validation), dict[str, str](), list[float]()
        calibration, outcomes = self._task.calibration, list[tuple[float | None, bool]]()

        def take(engine: Engine) -> None:
            batch, output = engine.state.batch, engine.state.output
            assert isinstance(output, dict)
            labels = batch.get("labels", ()) if isinstance(batch, dict) else ()
            metric.update((output["y_pred"], output["y"], labels))
            if calibration.min_confidence is not None:
                outcomes.extend(self._task.outcomes(output["y_pred"], labels))
            seconds.append(output["seconds"])
            bar.update()
            if self._every_batches and len(seconds) % self._every_batches == 0 and rank() == 0:
                logger.info(
                    "%s, after %d batches: %s", name, len(seconds), format_values(plain(metric.combine(metric.parts)))
                )

        seed_all(0, self._runtime.device)
        self.evaluator.state.metrics = {}
        with (
            progress_bar(feed.batch_count, one_line(name), "batch") as bar,
            closing(feed.batches(skipped)) as batches,
            self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, take),
        ):
            if (first := next(batches, None)) is not None:
                self.evaluator.state.max_epochs = self.evaluator.state.epoch_length = None
                self.evaluator.run(chain([first], batches))
            else:  # Ignite refuses empty data, but attached metrics must still take part in their collectives
                for event in (Events.STARTED, Events.EPOCH_STARTED, Events.EPOCH_COMPLETED, Events.COMPLETED):
                    self.evaluator.fire_event(event)
        scores = metric.compute() | self.evaluator.state.metrics
        if calibration.min_confidence is not None:
            scores |= calibration.coverage([outcome for shard in gather(outcomes) for outcome in shard])
        if examples := metric.examples:
            logger.info("%s: %s", one_line(name), examples)
        shards = gather((skipped, sum(seconds)))
        skipped = dict(sorted(entry for unreadable, _ in shards for entry in unreadable.items()))
        if new := [f"{sample}: {reason}" for sample, reason in skipped.items() if sample not in self._reported]:
            logger.warning("%s: skipped %d unreadable samples: %s", name, len(new), listed(new, 20))
            self._reported.update(skipped)
        forward_seconds = sum(spent for _, spent in shards) / world_size()
        scores = plain(scores | {"skipped": len(skipped), "fps": scores["num_samples"] / max(forward_seconds, 1e-9)})
        if is_validation:
            self._refuse_remnant(name, scores)
            self._task.use_thresholds(scores)
        return scores

    def _refuse_remnant(self, name: str, scores: Mapping[str, Any]) -> None:
        """Scores of what is left of a set cannot be compared with those of the whole."""
        total, allowed = scores["num_samples"] + scores["skipped"], self._task.config.settings.max_lost_share
        if scores["skipped"] > allowed * total:
            raise DataError(
                f"{name}: {scores['skipped']:,} of {total:,} images cannot be read, more than Global.max_lost_share "
                f"({allowed:g}) allows, so the rest must not choose the best model. Restore them, and run again."
            )
