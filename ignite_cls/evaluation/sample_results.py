"""Score a model, and keep what it said of each sample."""

from __future__ import annotations

from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor

from ..data.feeds import EvaluationSamples
from ..experiment.trained_model import TrainedModel
from ..handlers.core.collective import gather
from ..tasks.results import SampleResult
from .scoring import Scorer


def score_with_samples(
    trained: TrainedModel, feed: EvaluationSamples, name: str, keep_logits: bool = False
) -> tuple[dict[str, Any], list[SampleResult]]:
    """The scores of one evaluation set, and its samples in their own order."""
    task, samples = trained.task, feed.maker.samples
    scorer, results = Scorer(task, trained.runtime), list[SampleResult]()

    def keep(engine: Engine) -> None:
        batch, output = engine.state.batch, engine.state.output
        assert isinstance(batch, dict) and isinstance(output, dict)
        outputs = output["y_pred"]
        rows = zip(batch["request"].ids.tolist(), batch["labels"], task.predictions(outputs), strict=True)
        for index, (sample, label, answer) in enumerate(rows):
            logits = outputs[index].cpu().numpy() if keep_logits and isinstance(outputs, Tensor) else None
            truth, prediction = task.truth(label), answer.prediction or ""
            results.append(SampleResult(sample, samples.name(sample), truth, prediction, answer.confidence, logits))

    scorer.evaluator.add_event_handler(Events.ITERATION_COMPLETED, keep)
    scores = scorer.score(trained.model, feed, name)
    return scores, sorted((result for shard in gather(results) for result in shard), key=lambda result: result.sample)
