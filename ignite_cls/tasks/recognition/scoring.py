"""Compare a recogniser's outputs with the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...handlers.metrics.text_scores import TextScores
from ...inference.postprocessing import Postprocessor
from ..results import SampleResult
from ..scoring import Scoring
from .codec import Outputs, TextCodec
from .scores import TextHeadlines


@dataclass
class TextScoring(Scoring):
    postprocessor: Postprocessor
    codec: TextCodec
    text_scores: TextScores
    loss: Any
    """The codec's own."""

    def truth(self, label: str) -> str:
        return self.codec.normalised(label)

    def headlines(self) -> TextHeadlines:
        return TextHeadlines()

    def apply_temperature(self, outputs: Any, temperature: float) -> Any:
        if isinstance(outputs, Mapping):
            return {**outputs, "probabilities": self.apply_temperature(outputs["probabilities"], temperature)}
        return (outputs.clamp(min=torch.finfo(torch.float32).tiny).log() / temperature).softmax(dim=-1)

    def details(self, outputs: Outputs, targets: Any) -> list[dict[str, Any]]:
        rows = []
        for index, reading in enumerate(self.postprocessor.predictions(outputs)):
            own = [{key: each[index : index + 1] for key, each in batch.items()} for batch in (outputs, targets)]
            terms = self.codec.loss_terms(self.loss, *own)
            has_loss = terms and all(count for _, count in terms)
            rows.append(
                {
                    "loss": sum(total / count for total, count in terms) if has_loss else None,
                    "min_confidence": reading.min_confidence,
                    "character_confidences": " ".join(f"{confidence:.4f}" for _, confidence in reading.characters),
                }
            )
        return rows

    def score_results(self, samples: Sequence[SampleResult]) -> tuple[dict[str, Any], np.ndarray]:
        labels, readings = [sample.truth for sample in samples], [sample.prediction for sample in samples]
        rows = self.text_scores.summarise(readings, [*map(self.codec.reference, labels)], labels)
        return self.text_scores.combine([rows]), np.array(rows, np.float64)
