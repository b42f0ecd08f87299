"""Score a model, and keep what it said of each sample."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from torch import Tensor

from ..data.feeds import EvaluationSamples
from ..data.images import UnreadableImage
from ..data.order import evaluation_seeds
from ..errors import listed, one_line
from ..experiment.trained_model import TrainedModel
from ..handlers.core.collective import gather, rank, world_size
from ..handlers.core.plain_values import plain
from ..handlers.core.randomness import seed_host
from ..handlers.progress import progress_bar
from ..tasks.ensemble import Ensemble
from ..tasks.results import SampleResult
from .scoring import Scorer

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32


def score_with_samples(
    trained: TrainedModel, feed: EvaluationSamples, name: str, keep_logits: bool = False, keep_details: bool = False
) -> tuple[dict[str, Any], list[SampleResult]]:
    """The scores of one evaluation set, and its samples in their own order."""
    task, samples = trained.task, feed.maker.samples
    scorer, results = Scorer(task, trained.runtime), list[SampleResult]()

    def keep(engine: Engine) -> None:
        batch, output = engine.state.batch, engine.state.output
        assert isinstance(batch, dict) and isinstance(output, dict)
        outputs = output["y_pred"]
        rows = zip(batch["request"].ids.tolist(), batch["labels"], task.predictions(outputs), strict=True)
        details = task.details(outputs, output["y"]) if keep_details else None
        for index, (sample, label, answer) in enumerate(rows):
            logits = outputs[index].cpu().numpy() if keep_logits and isinstance(outputs, Tensor) else None
            result = SampleResult(
                sample, samples.name(sample), task.truth(label), answer.text, answer.confidence, logits
            )
            results.append(replace(result, details=details[index]) if details else result)

    scorer.evaluator.add_event_handler(Events.ITERATION_COMPLETED, keep)
    scores = scorer.score(trained.model, feed, name)
    return scores, sorted((result for shard in gather(results) for result in shard), key=lambda result: result.sample)


def score_as_predicted(
    ensemble: Ensemble, feed: EvaluationSamples, name: str
) -> tuple[dict[str, Any], list[SampleResult]]:
    """The same by ``predict``'s route, for options that look at an image several times. There is no loss."""
    task, samples = ensemble.task, feed.maker.samples
    own, results, unreadable = np.arange(len(samples))[rank() :: world_size()], [], []
    with progress_bar(len(own), one_line(name), "image") as bar:
        for start in range(0, len(own), _BATCH_SIZE):
            ids, loaded = own[start : start + _BATCH_SIZE], {}
            for sample, seed in zip(ids.tolist(), evaluation_seeds(ids).tolist(), strict=True):
                part, row = samples.locate(sample)
                seed_host(seed)  # for rendered text
                try:
                    loaded[sample] = ensemble.load(part.source.read(row))
                except UnreadableImage as fault:
                    unreadable.append(f"{part.source.where(row)}: {fault}")
            for sample, answer in zip(loaded, ensemble.answer([*loaded.values()]) if loaded else (), strict=True):
                truth, text = task.truth(samples.label(sample)), answer.text
                results.append(
                    SampleResult(sample, samples.name(sample), truth, text, answer.confidence, None, answer.rotation)
                )
            bar.update(len(ids))
    results = sorted((result for shard in gather(results) for result in shard), key=lambda result: result.sample)
    if unreadable := [entry for shard in gather(unreadable) for entry in shard]:
        logger.warning("%s: skipped %d unreadable samples: %s", name, len(unreadable), listed(unreadable, 20))
    coverage = task.calibration.coverage([(result.confidence, result.is_correct) for result in results])
    return plain(
        task.score_results(results) | coverage | {"skipped": len(unreadable) + len(feed.known_skipped)}
    ), results
