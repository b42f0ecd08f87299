"""Score a model, and keep what it said of each sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from torch import Tensor

from ..experiment.build import Experiment
from ..handlers.core.collective import gather
from .scoring import Scorer


@dataclass(frozen=True)
class SampleResult:
    sample: int
    name: str
    truth: str
    prediction: str
    confidence: float | None
    logits: np.ndarray | None

    @property
    def is_correct(self) -> bool:
        return self.truth == self.prediction


def score_with_samples(
    experiment: Experiment, name: str, keep_logits: bool = False
) -> tuple[dict[str, Any], list[SampleResult]]:
    """The scores of one evaluation set, and its samples in their own order."""
    task, samples = experiment.task, experiment.splits.evaluation[name].samples
    scorer, results = Scorer(task, experiment.runtime), list[SampleResult]()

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
    scores = scorer.score(experiment.model, experiment.evaluation[name], name)
    return scores, sorted((result for shard in gather(results) for result in shard), key=lambda result: result.sample)
