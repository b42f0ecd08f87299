"""Rendered crops that a model sees again and again beside its training data."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..experiment.build import Experiment
from ..experiment.trained_model import TorchBackend
from ..inference.preprocessing import group_by_shape
from ..models.recognition.graph_recogniser import GraphRecogniser
from .frozen_features import FrozenFeatures

_COLUMNS_A_FRAME = 8


class RenderedPool:
    """Prepared as for evaluation, in groups of one shape. While a part of the model is frozen, it sees each once."""

    def __init__(
        self, experiment: Experiment, cache: FrozenFeatures | None, texts: Sequence[str], pictures: Sequence[np.ndarray]
    ) -> None:
        self._model = cast("GraphRecogniser", experiment.model)
        self._backend, self._cache = TorchBackend(experiment.trained), cache
        loaded = [*map(experiment.pipelines.evaluation.load, pictures)]
        groups = group_by_shape(loaded)
        self._loaded = [[loaded[k] for k in group] for group in groups]
        self._features: dict[int, Tensor] = {}
        self.texts = [[texts[k] for k in group] for group in groups]
        self.digest = hashlib.sha256(b"".join(pixels.tobytes() for pixels, _ in loaded)).hexdigest()

    def draw(self, rng: np.random.RandomState, frames: float) -> tuple[int, Tensor]:
        """A group, and rows of it that have about so many frames together."""
        sizes = np.array([*map(len, self.texts)])
        group = int(rng.choice(len(sizes), p=sizes / sizes.sum()))
        count = max(2, round(frames * _COLUMNS_A_FRAME / self._loaded[group][0][0].shape[1]))
        return group, torch.from_numpy(rng.permutation(sizes[group])[:count])

    def frame_features(self, group: int, rows: Tensor, other: GraphRecogniser | None = None) -> Tensor:
        """What the last layer takes: that of the run's model, or of an ``other`` like it."""
        model, loaded = other or self._model, self._loaded[group]
        if not (self._cache and self._cache.is_frozen and self._has_the_frozen_part(model, self._cache)):
            return model.frame_features(self._backend.inputs([loaded[row] for row in rows]))
        if group not in self._features:
            batches = (self._backend.inputs(loaded[start : start + 8]) for start in range(0, len(loaded), 8))
            self._features[group] = torch.cat([*map(self._cache.for_training, batches)])
        return model.frame_features(self._features[group][rows], len(self._cache.backbone.stages))

    def _has_the_frozen_part(self, model: GraphRecogniser, cache: FrozenFeatures) -> bool:
        if model is self._model:
            return True
        own, others = (cache.backbone.weights(each).values() for each in (self._model, model))
        return all(map(torch.equal, own, others))
