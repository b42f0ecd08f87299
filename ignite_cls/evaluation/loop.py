"""The one loop that runs a model over evaluation data."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from ignite.engine import Engine, Events

from ..data.feeds import EvaluationFeed
from ..engines import create_evaluator
from ..errors import listed, one_line
from ..handlers.core.collective import gather
from ..handlers.core.randomness import seed_all
from ..handlers.progress import progress_bar
from ..runtime.device import Runtime

logger = logging.getLogger(__name__)

Infer = Callable[[Any, Any], Any]
"""From a batch's inputs and targets to its outputs."""


class Evaluated(NamedTuple):
    """One batch. A user's own has no ``ids`` or ``labels``."""

    ids: np.ndarray
    labels: Sequence[str]
    inputs: Any
    targets: Any
    outputs: Any
    seconds: float


class EvaluationLoop:
    """Each rank runs its share of the batches. Handlers may attach Ignite metrics to ``engine``."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._reported = runtime, set[str]()
        self.engine = create_evaluator(lambda *batch: self._infer(*batch), self._prepare, runtime.device)

    def _prepare(self, batch: Any) -> tuple[Any, Any]:
        inputs, targets = self._feed.prepare(batch, self._runtime.device)
        return self._runtime.in_memory_format(inputs), targets

    def run(self, infer: Infer, feed: EvaluationFeed, name: str, take: Callable[[Evaluated], object]) -> int:
        """Hands each batch to ``take``. Gives the number of unreadable samples, and names those to the user."""
        self._infer, self._feed, skipped = infer, feed, dict[str, str]()

        def hand_over(engine: Engine) -> None:
            batch: Any = engine.state.batch
            output: Any = engine.state.output
            is_ours = isinstance(batch, dict) and "request" in batch
            ids, labels = (batch["request"].ids, batch["labels"]) if is_ours else (np.zeros(0, int), ())
            take(Evaluated(ids, labels, output["inputs"], output["y"], output["y_pred"], output["seconds"]))
            bar.update()

        seed_all(0, self._runtime.device)
        self.engine.state.metrics = {}
        with (
            progress_bar(feed.batch_count, one_line(name), "batch") as bar,
            closing(feed.batches(skipped)) as batches,
            self.engine.add_event_handler(Events.ITERATION_COMPLETED, hand_over),
        ):
            if (first := next(batches, None)) is not None:
                self.engine.state.max_epochs = self.engine.state.epoch_length = None
                self.engine.run(chain([first], batches))
            else:  # Ignite refuses empty data, but attached metrics must still take part in their collectives
                for event in (Events.STARTED, Events.EPOCH_STARTED, Events.EPOCH_COMPLETED, Events.COMPLETED):
                    self.engine.fire_event(event)
        skipped = dict(sorted(entry for shard in gather(skipped) for entry in shard.items()))
        if new := [f"{sample}: {reason}" for sample, reason in skipped.items() if sample not in self._reported]:
            logger.warning("%s: skipped %d unreadable samples: %s", name, len(new), listed(new, 20))
            self._reported.update(skipped)
        return len(skipped)


def inputs_of(feed: EvaluationFeed, runtime: Runtime) -> list[Any]:
    """Each batch as the model would get it."""
    found: list[Any] = []
    EvaluationLoop(runtime).run(lambda *_: None, feed, "read", lambda batch: found.append(batch.inputs))
    return found
