"""Score a model, and keep what it said of each sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from ..data.feeds import EachImage, SampleFeed
from ..data.samples import Samples
from ..experiment.trained_model import TrainedModel
from ..handlers.core.collective import gather
from ..handlers.core.plain_values import plain
from ..inference.results import Prediction
from ..tasks.base import Task
from ..tasks.results import SampleResult
from .answers import Answer, coverage
from .estimate import Outcomes, estimate_of
from .loop import Evaluated, EvaluationLoop
from .scoring import Scorer


def score_with_estimate(
    trained: TrainedModel, feed: SampleFeed, name: str, observe: Callable[[Evaluated], None] | None = None
) -> dict[str, Any]:
    """The scores of one set. Its pictures that are new to the model also give an ``estimate``."""
    scorer = Scorer(trained.task, trained.runtime)
    scores, outcomes = scorer.score(trained.model, feed, name, observe=observe), scorer.outcomes.get(name)
    return scores | {"estimate": estimate_of(trained.task, outcomes.decided_by(trained.task)) if outcomes else {}}


def score_with_samples(
    trained: TrainedModel, feed: SampleFeed, name: str, keep_logits: bool = False, keep_details: bool = False
) -> tuple[dict[str, Any], list[SampleResult]]:
    """The same, and the set's samples in their own order."""
    task, samples, results = trained.task, feed.samples, list[SampleResult]()

    def keep(batch: Evaluated) -> None:
        details = task.scoring.details(batch.outputs, batch.targets) if keep_details else None
        has_logits = keep_logits and isinstance(batch.outputs, Tensor)
        for index, result in enumerate(_results_of(task, samples, batch, task.predictions(batch.outputs))):
            logits = batch.outputs[index].cpu().numpy() if has_logits else None
            results.append(replace(result, logits=logits, details=details[index] if details else {}))

    return score_with_estimate(trained, feed, name, keep), _of_all_ranks(results)


def score_answers(
    trained: TrainedModel, feed: EachImage, answer: Callable[[list[Any]], list[Prediction]], name: str
) -> tuple[dict[str, Any], list[SampleResult]]:
    """The same for answers that come another way, such as from several turns of each image. There is no loss."""
    task, own = trained.task, list[SampleResult]()

    def keep(batch: Evaluated) -> None:
        own.extend(_results_of(task, feed.samples, batch, batch.outputs))

    skipped = EvaluationLoop(trained.runtime).run(lambda images, _: answer(images), feed, name, keep)
    results = _of_all_ranks(own)
    scores, rows = task.scoring.score_results(results)
    scores |= coverage(task.calibration, [Answer(each.confidence or 0.0, each.is_correct) for each in results])
    estimate = estimate_of(task, Outcomes(rows, feed.group_ids()[[each.sample for each in results]]))
    return plain(scores | {"skipped": skipped, "estimate": estimate}), results


def _results_of(task: Task, samples: Samples, batch: Evaluated, answers: list[Prediction]) -> list[SampleResult]:
    rows = zip(batch.ids.tolist(), map(task.scoring.truth, batch.labels), answers, strict=True)
    return [SampleResult.of(sample, samples.name(sample), truth, answer) for sample, truth, answer in rows]


def _of_all_ranks(results: list[SampleResult]) -> list[SampleResult]:
    return sorted((result for shard in gather(results) for result in shard), key=lambda result: result.sample)
