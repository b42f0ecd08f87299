"""Try a model on this machine and on a few of the samples."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..config.loading import load_config
from ..config.schema import Operation
from ..data.feeds import EachImage
from ..data.pipeline import Pipeline
from ..data.samples import Samples
from ..evaluation.loop import Evaluated, EvaluationLoop
from ..experiment.loading import model_from_config
from ..experiment.trained_model import TorchBackend
from ..handlers.core.model_parts import belongs, head_of
from ..handlers.evaluation import evaluation_mode
from ..inference.preprocessing import Loaded
from ..models.backbone import Features, FrozenBackbone, forward_from_features
from ..models.recognition.graph_recogniser import GraphDecoder
from ..runtime.device import cores_per_rank
from ..tasks.planning import operation
from .recipe import BATCH_SIZE, clamp
from .training_data import TrainingData

STEP_SECONDS = 0.004
"""What a step costs besides the model: the batch, the optimizer and the handlers."""

_LEAST_TIMED_SECONDS = 0.3


class Probe:
    """The model of a config, with its first weights. Times are in seconds for one sample."""

    def __init__(self, sections: Mapping[str, Any], samples: Samples) -> None:
        self._samples, self.trained = samples, model_from_config(load_config(sections), to_train_on=samples)
        self.model, self._runtime = self.trained.model, self.trained.runtime
        self.loading_seconds = 0.0
        """Set by ``inputs`` and ``accuracy``."""

    @property
    def pipeline(self) -> Pipeline:
        return self.trained.pipeline

    def _use_operations(self, *operations: Operation) -> None:
        self.trained = replace(self.trained, pipeline=Pipeline(list(operations), self.pipeline.channels))

    @classmethod
    def of(cls, data: TrainingData, architecture: Mapping[str, Any]) -> Probe:
        probe = cls({"Global": data.task_settings, "Architecture": architecture}, data.train.samples)
        if data.decoding_options:
            probe._use_operations(operation("Decode", **data.decoding_options), *probe.pipeline.operations[1:])
        return probe

    @property
    def has_gpu(self) -> bool:
        return self._runtime.device.type == "cuda"

    def resize_with(self, name: str, options: Mapping[str, Any]) -> None:
        """In place of all between decoding and normalisation."""
        first, *_, last = self.pipeline.operations
        self._use_operations(first, operation(name, **options), last)

    def _run(self, count: int, infer: Callable[[list[Loaded]], list[Any]]) -> list[tuple[Any, str]]:
        """What ``infer`` makes of up to so many samples from all over, each with its label."""
        feed = EachImage(self._samples.spread_samples(count), self.pipeline.load, threads=1)  # as one worker would
        found, seconds = list[tuple[Any, str]](), list[float]()

        def take(batch: Evaluated) -> None:
            found.extend(zip(batch.outputs, batch.labels, strict=True))
            seconds.append(batch.seconds)

        started = time.perf_counter()
        EvaluationLoop(self._runtime).run(lambda images, _: infer(images), feed, "probe", take)
        workers = max(1, cores_per_rank() - 1) if self.has_gpu else 1
        self.loading_seconds = (time.perf_counter() - started - sum(seconds)) / max(1, len(found)) / workers
        return found

    def inputs(self, count: int) -> list[Tensor]:
        """Of up to so many samples, each as a batch of one."""
        return [TorchBackend(self.trained).inputs([image]) for image, _ in self._run(count, list)]

    def accuracy(self, count: int) -> float:
        answers = self._run(count, self.trained.for_inference("the start").predictions)
        return sum(each.text == self.trained.task.scoring.truth(label) for each, label in answers) / max(
            1, len(answers)
        )

    def backbone(self, also_trained: Sequence[str] = ()) -> FrozenBackbone:
        """All but the head and those parts. Raises ``ValueError`` if the model cannot be cut there."""
        trained = [head_of(self.model), *also_trained]
        frozen = [name for name, _ in self.model.named_parameters() if not belongs(name, trained)]
        return FrozenBackbone.of(self.model, frozen, self._noise(1, *self.pipeline.input_shape[1:]))

    @torch.no_grad()
    def inference_seconds(self, count: int, height: int, width: int) -> float:
        images = self._noise(count, height, width)
        return self._timed(lambda: self.model(images)) / count

    def training_seconds(self, count: int, height: int, width: int, backbone: FrozenBackbone | None = None) -> float:
        """With a ``backbone``, on its features."""
        inputs: Any = self._noise(count, height, width)
        if backbone:
            features = backbone.features(self.model, inputs[:1])
            inputs = Features(self._runtime.in_memory_format(torch.cat([features] * count)), backbone)

        def step() -> None:
            with forward_from_features(self.model, inputs) as given:
                self.model(given).square().mean().backward()

        # cuDNN refuses an LSTM's backward pass in evaluation mode. The norms stay in it, to keep their statistics.
        # A PP-OCR decoder has far fewer outputs in training.
        training = [layer for layer in self.model.modules() if isinstance(layer, torch.nn.RNNBase | GraphDecoder)]
        with evaluation_mode(self.model):
            for layer in training:
                layer.train()
            return self._timed(step) / count

    def plain_run_seconds(self, data: TrainingData, epochs: int, width: int | None = None) -> float:
        """Of a whole run that trains all of the model."""
        self.inputs(8)
        height, width = self.pipeline.input_shape[1], width or self.pipeline.input_shape[2]
        step = self.training_seconds(self.batch_size(clamp(2**16 / (height * width), 2, BATCH_SIZE)), height, width)
        trained = epochs * data.training * (step + self.loading_seconds + 2 * STEP_SECONDS / BATCH_SIZE)
        return trained + (epochs * data.validation + data.test) * (step / 3 + self.loading_seconds)

    @torch.no_grad()
    def takes(self, height: int, width: int) -> bool:
        try:
            self.model(self._noise(1, height, width))
        except (RuntimeError, AssertionError, ValueError):
            return False
        return True

    def _noise(self, count: int, height: int, width: int) -> Tensor:
        count_and_size = count, self.pipeline.channels, height, width
        return self._runtime.in_memory_format(torch.randn(count_and_size, device=self._runtime.device))

    def _timed(self, action: Callable[[], Any]) -> float:
        """The shortest of at least two tries, since the first one prepares the kernels."""
        times: list[float] = []
        while len(times) < 2 or (sum(times) < _LEAST_TIMED_SECONDS and len(times) < 5):
            started = time.perf_counter()
            action()
            if self._runtime.device.type != "cpu":
                torch.accelerator.synchronize()
            times.append(time.perf_counter() - started)
        return min(times)

    def batch_size(self, on_cpu: int) -> int:
        """For timing. Only a full batch keeps a GPU busy."""
        return on_cpu if self._runtime.device.type == "cpu" else 32
