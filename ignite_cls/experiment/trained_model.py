"""A model that is ready to be scored or used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..config.schema import Config
from ..data.grouping.record import PictureRecord
from ..data.pipeline import Pipeline, Pixels
from ..formats.novelty import Novelty
from ..inference.ensemble import Model
from ..inference.preprocessing import Loaded
from ..models.backbone import forward_from_features
from ..models.features import embed, with_head_input
from ..models.onnx_module import OnnxModel
from ..runtime.device import Runtime, true_float32
from ..tasks.base import Task


@dataclass(frozen=True)
class TrainedModel:
    """A model on its device, with its task and its preprocessing, and no data."""

    task: Task
    runtime: Runtime
    model: nn.Module
    pipeline: Pipeline
    scores: dict[str, Any] | None = None
    """The evaluation that was stored with these weights."""
    pictures: PictureRecord | None = None
    data_digests: Mapping[str, Any] = field(default_factory=dict)
    """Of the splits that it was trained with."""
    novelty: Novelty | None = None

    def for_inference(self, name: str) -> Model:
        task = self.task
        task.postprocessor.labels = task.labels  # a task of the user's own may have learnt them late
        backend, deciding = TorchBackend(self), (task.postprocessor, task.calibration, task.ensemble)
        return Model(name, task.kind, self.pipeline, backend, *deciding, backend.look, self.novelty)

    @property
    def config(self) -> Config:
        return self.task.config


def calibrated_outputs(task: Task, model: nn.Module, inputs: Any, targets: Any) -> Any:
    """What the task's ``infer`` gives, at the model's temperature. An exported model has that built in."""
    with true_float32(), forward_from_features(model, inputs) as given:
        outputs, temperature = task.infer(model, given, targets), task.calibration.temperature
    is_done = temperature == 1 or isinstance(model, OnnxModel)
    return outputs if is_done else task.scoring.apply_temperature(outputs, temperature)


class TorchBackend:
    """A ``Backend`` that runs the model on its device."""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained = trained
        self.module = None if isinstance(trained.model, OnnxModel) else trained.model

    @torch.no_grad()
    def __call__(self, loaded: Sequence[Loaded]) -> Any:
        return calibrated_outputs(self._trained.task, self._trained.model, self.inputs(loaded), None)

    @torch.no_grad()
    def look(self, loaded: Sequence[Loaded]) -> tuple[Any, np.ndarray]:
        """A ``Look``."""
        task, model, inputs = self._trained.task, self._trained.model, self.inputs(loaded)
        if isinstance(model, OnnxModel):
            return model.file.session.run_with_features(inputs.cpu().contiguous().numpy())
        outputs, features = with_head_input(lambda images: calibrated_outputs(task, model, images, None), inputs)
        return outputs, features.float().cpu().numpy()

    @torch.no_grad()
    def embed(self, loaded: Sequence[Loaded]) -> Tensor:
        """[N, D], on the CPU."""
        return embed(self._trained.model, self.inputs(loaded), self._trained.task.feature_layer).cpu()

    def inputs(self, loaded: Sequence[Loaded]) -> Tensor:
        runtime = self._trained.runtime
        return runtime.in_memory_format(self._trained.pipeline.to_inputs(Pixels.stack(loaded), runtime.device))
