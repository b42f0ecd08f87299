"""Measure a model's latency and memory, and a loader's speed."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..experiment.build import Experiment
from ..experiment.trained_model import TrainedModel
from ..models import build_model
from ..models.cost import net_info
from ..models.onnx_module import OnnxModel
from ..training.trainer import build_trainer

_WARM_UP_RUNS = 3


class _PeakBytes(TorchDispatchMode):
    """The most tensor memory alive at once. The process's own peak would mostly measure torch's libraries."""

    def __init__(self) -> None:
        super().__init__()
        self.peak, self._alive = 0, dict[int, int]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {tensor.untyped_storage().data_ptr() for tensor in args if isinstance(tensor, Tensor)}
        for tensor in result if isinstance(result, tuple) else (result,):
            if isinstance(tensor, Tensor) and (storage := tensor.untyped_storage()).data_ptr() not in given:
                self._alive[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, storage.data_ptr(), None)
        self.peak = max(self.peak, sum(self._alive.values()))
        return result


def _seconds_each(action: Callable[[], object], device: torch.device, runs: int) -> list[float]:
    times = []
    for _ in range(_WARM_UP_RUNS + runs):
        started = time.perf_counter()
        action()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        times.append(time.perf_counter() - started)
    return times[_WARM_UP_RUNS:]


@torch.no_grad()
def profile_model(trained: TrainedModel, batch_size: int, runs: int) -> dict[str, Any]:
    model, device, input_shape = trained.model.eval(), trained.runtime.device, trained.pipeline.input_shape
    images = trained.runtime.in_memory_format(torch.randn(batch_size, *input_shape, device=device))
    milliseconds = 1000 * np.array(_seconds_each(lambda: model(images), device, runs))
    if isinstance(model, OnnxModel):
        import psutil

        info, measured = model.file.content["net_info"] or _cost_of_published(trained), "the whole process"
        peak = psutil.Process().memory_info().rss  # ONNX Runtime keeps the most that it has needed
    else:
        with _PeakBytes() as activations:
            model(images)
        info, measured = net_info(model, input_shape), "weights, input and activations"
        peak = activations.peak + images.nbytes + sum(tensor.nbytes for tensor in model.state_dict().values())
    return {
        **info,
        "device": str(device),
        "batch_size": batch_size,
        "latency_median_ms": float(np.median(milliseconds)),
        "latency_p95_ms": float(np.percentile(milliseconds, 95)),
        "peak_memory_mb": peak / 2**20,
        "peak_memory_of": measured,
    }


def _cost_of_published(trained: TrainedModel) -> dict[str, Any]:
    """Someone else's ONNX file does not state it, so it is counted on a copy in torch."""
    model = build_model(trained.config["Architecture"], trained.task.num_outputs)
    return net_info(model, trained.pipeline.input_shape)


def profile_data(experiment: Experiment, runs: int) -> dict[str, Any]:
    """The loader alone against the training step on one resident batch."""
    trainer, device = build_trainer(experiment, is_wanted=lambda handler: False), experiment.runtime.device
    # Workers prefetch two batches each, which must not pass for speed.
    runs = max(runs, 6 * getattr(trainer.feed, "workers", 0))
    with closing(trainer.feed.batches(0, runs + 1)) as batches:
        batch = next(batches)
        started, samples = time.perf_counter(), 0
        for other in islice(batches, runs):
            samples += len(trainer.feed.prepare(other, device)[0])
        loader_speed = samples / (time.perf_counter() - started)
    step_seconds = _seconds_each(lambda: trainer.engine.run([batch]), device, min(runs, 10))
    model_speed = len(trainer.feed.prepare(batch, device)[0]) / float(np.median(step_seconds))
    return {
        "loader_samples_per_s": loader_speed,
        "model_samples_per_s": model_speed,
        "num_workers": getattr(trainer.feed, "workers", 0),
        "bottleneck": "loader" if loader_speed < model_speed else "model",
    }
