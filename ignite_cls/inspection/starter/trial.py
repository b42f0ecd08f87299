"""Try a model on this machine and on a few of the samples."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from ...config.loading import load_config
from ...data.images import UnreadableImage
from ...data.pipeline import Pipeline, Pixels, group_by_shape
from ...data.samples import Samples
from ...experiment.model import fresh_model, load_pretrained, place_model, plan_pipelines
from ...handlers.core.model_parts import belongs, head_of
from ...models.pretrained import pretrained_source
from ...models.trunk import Features, Trunk, past_trunk
from ...runtime.device import Runtime
from ...support.findings import Findings
from ...tasks.catalogue import task_for
from ...tasks.ensemble import Member
from ...tasks.planning import operation
from .recipe import BATCH_SIZE, Job, clamp

STEP_SECONDS = 0.004
"""What a step costs besides the model: the batch, the optimizer and the handlers."""

_LEAST_TIMED_SECONDS = 0.3


class Trial:
    """The model of a config, with its first weights. Times are in seconds for one sample."""

    def __init__(self, sections: Mapping[str, Any], samples: Samples) -> None:
        self._samples = samples
        self.task = task_for(load_config(sections), Findings())
        self._runtime = Runtime.start(self.task.config.settings)
        pretrained = pretrained_source(self.task.config["Architecture"], self.task.config["Global"])
        if pretrained:
            self.task.adopt(pretrained.checkpoint)
        self.task.learn_labels(samples)
        self.model = fresh_model(self.task).eval()
        if pretrained:
            load_pretrained(self.model, pretrained, self.task)
        self.pipeline = plan_pipelines(self.task, self.model, samples, pretrained, for_testing_only=False).evaluation
        place_model(self.model, self.task, self._runtime, self.pipeline)
        self.loading_seconds = 0.0
        """Set by ``batches``."""

    @classmethod
    def of(cls, job: Job, architecture: Mapping[str, Any]) -> Trial:
        return cls({"Global": job.task_settings, "Architecture": architecture}, job.train.samples)

    def as_member(self, name: str) -> Member:
        return Member(name, self.task, self.model, self.pipeline, self._runtime)

    def resize_with(self, name: str, options: Mapping[str, Any]) -> None:
        """In place of all between decoding and normalisation."""
        first, *_, last = self.pipeline.operations
        self.pipeline = Pipeline([first, operation(name, **options), last], self.pipeline.channels)

    def batches(self, count: int) -> list[tuple[Tensor, list[str]]]:
        """Inputs and labels of up to so many samples, from all over."""
        loaded, labels, started = [], [], time.perf_counter()
        for sample in self._samples.spread(count):
            part, row = self._samples.locate(sample)
            with suppress(UnreadableImage):
                loaded.append(self.pipeline.load(part.source.read(row)))
                labels.append(self._samples.label(sample))
        self.loading_seconds = (time.perf_counter() - started) / max(1, len(loaded))
        groups = [(Pixels.stack([loaded[k] for k in ks]), [labels[k] for k in ks]) for ks in group_by_shape(loaded)]
        return [(self.pipeline.to_inputs(pixels, self._runtime.device), texts) for pixels, texts in groups]

    @torch.no_grad()
    def accuracy(self, count: int) -> float:
        are_right: list[bool] = []
        for inputs, labels in self.batches(count):
            are_right += self.task.are_right(self.task.infer(self.model, inputs, None), labels) or []
        return sum(are_right) / max(1, len(are_right))

    def trunk(self, also_trained: Sequence[str] = ()) -> Trunk:
        """All but the head and those parts. Raises ``ValueError`` if the model cannot be cut there."""
        trained = [head_of(self.model), *also_trained]
        frozen = [name for name, _ in self.model.named_parameters() if not belongs(name, trained)]
        return Trunk.of(self.model, frozen, self._noise(1, *self.pipeline.input_shape[1:]))

    @torch.no_grad()
    def inference_seconds(self, count: int, height: int, width: int) -> float:
        images = self._noise(count, height, width)
        return self._timed(lambda: self.model(images)) / count

    def training_seconds(self, count: int, height: int, width: int, trunk: Trunk | None = None) -> float:
        """With a ``trunk``, on its features."""
        inputs: Any = self._noise(count, height, width)
        if trunk:
            features = trunk.features(self.model, inputs[:1])
            inputs = Features(self._runtime.in_memory_format(torch.cat([features] * count)), trunk)

        def step() -> None:
            with past_trunk(self.model, inputs) as given:
                self.model(given).square().mean().backward()

        return self._timed(step) / count

    def plain_run_seconds(self, job: Job, epochs: int, width: int | None = None) -> float:
        """Of a whole run that trains all of the model."""
        self.batches(8)
        height, width = self.pipeline.input_shape[1], width or self.pipeline.input_shape[2]
        step = self.training_seconds(self.batch_size(clamp(2**16 / (height * width), 2, BATCH_SIZE)), height, width)
        trained = epochs * job.training * (step + self.loading_seconds + 2 * STEP_SECONDS / BATCH_SIZE)
        return trained + (epochs * job.validation + job.test) * (step / 3 + self.loading_seconds)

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
