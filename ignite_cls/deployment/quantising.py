"""Quantise an exported model to 8 bits, and measure what that costs and gains."""

from __future__ import annotations

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from torch import Tensor

from ..data.feeds import EvaluationSamples
from ..errors import UserError, import_extra
from ..experiment.trained_model import TrainedModel
from ..handlers.storage.atomic_file import atomic_path
from ..models.onnx_file import OnnxModel, with_metadata

_IMAGES_CALIBRATED_ON, _IMAGES_AT_ONCE = 256, 4
_FEWEST_CONVOLUTIONS = 2
_BETWEEN = ("Add", "Mul", "Relu", "MaxPool", "Concat", "GlobalAveragePool")
_IMAGES_TIMED, _ROUNDS = 16, 5


@dataclass(frozen=True)
class Comparison:
    """Each pair is float32's, then int8's."""

    score_name: str
    samples: int
    scores: tuple[float, float]
    sizes: tuple[int, int]
    seconds: tuple[float, float]
    """For one image."""

    def __str__(self) -> str:
        return (
            f"On {self.samples:,} images, {self.score_name} goes from {self.scores[0]:.4f} to {self.scores[1]:.4f}. "
            f"Size: {self.sizes[0] / 1e6:.1f} to {self.sizes[1] / 1e6:.1f} MB. "
            f"Latency: {1000 * self.seconds[0]:.2f} to {1000 * self.seconds[1]:.2f} ms an image."
        )


def quantise(trained: TrainedModel, feed: EvaluationSamples, exported: Path, out: Path, max_loss: float) -> Comparison:
    """``exported`` is the verified float32 file. ``out`` appears only if the score falls by at most ``max_loss``."""
    onnx, images = import_extra("onnx", "onnx"), _sample_of(trained, feed)
    metadata = {entry.key: entry.value for entry in onnx.load(exported).metadata_props}
    with atomic_path(out) as partial:
        partial.write_bytes(with_metadata(_quantised(exported, images), metadata))
        models = OnnxModel(exported), OnnxModel(partial)
        before, after = (_scores(trained, model, feed) for model in models)
        name = trained.task.main_indicator
        comparison = Comparison(
            name,
            after["num_samples"],
            (before[name], after[name]),
            (exported.stat().st_size, partial.stat().st_size),
            _latencies(models, images[:: max(1, len(images) // _IMAGES_TIMED)]),
        )
        if not before[name] - after[name] <= max_loss + 1e-9:
            raise UserError(
                f"With int8 the model loses more than --max-loss ({max_loss:g}), so no file was written. {comparison} "
                "Raise that limit, or leave out --int8."
            )
    return comparison


def _inputs(trained: TrainedModel, feed: EvaluationSamples) -> Iterator[tuple[Tensor, Any, Any]]:
    with closing(feed.batches({})) as batches:
        for batch in batches:
            yield *feed.prepare(batch, trained.runtime.device), batch["labels"]


def _sample_of(trained: TrainedModel, feed: EvaluationSamples) -> list[Tensor]:
    """Small batches from all over the set."""
    batches = (inputs for inputs, _, _ in _inputs(trained, feed.sampled(_IMAGES_CALIBRATED_ON)))
    return [piece.contiguous() for inputs in batches for piece in inputs.split(_IMAGES_AT_ONCE)]


def _scores(trained: TrainedModel, model: OnnxModel, feed: EvaluationSamples) -> dict[str, Any]:
    metric = trained.task.metric(is_validation=False)
    for inputs, targets, labels in _inputs(trained, feed):
        metric.update((trained.task.infer(model, inputs, targets), targets, labels))
    return metric.compute()


def _latencies(models: tuple[OnnxModel, OnnxModel], batches: list[Tensor]) -> tuple[float, float]:
    """Taking turns, since a machine's speed drifts."""
    rounds: list[list[float]] = [[], []]
    for _ in range(_ROUNDS):
        for model, seconds in zip(models, rounds, strict=True):
            started = time.perf_counter()
            for batch in batches:
                model(batch[:1])
            seconds.append((time.perf_counter() - started) / len(batches))
    return median(rounds[0]), median(rounds[1])


class _Reader:
    """As ONNX Runtime's calibration takes its data."""

    def __init__(self, batches: list[Tensor]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"images": batch.numpy()} for batch in self._batches), None)


def _worth_quantising(nodes: Sequence[Any]) -> list[Any]:
    """The convolutional stages whole, so that values stay in 8 bits between layers. Attention and the head lose much
    and gain little, unless they are nearly all that the model has."""
    kinds = [node.op_type for node in nodes]
    if kinds.count("Conv") < _FEWEST_CONVOLUTIONS:
        return [node for node in nodes if node.op_type in ("Conv", "MatMul", "Gemm")]
    end = next(
        (k for k, kind in enumerate(kinds) if kind in ("LayerNormalization", "MatMul", "Gemm", "LSTM")), len(kinds)
    )
    return [node for k, node in enumerate(nodes) if node.op_type == "Conv" or (k < end and node.op_type in _BETWEEN)]


def _quantised(exported: Path, images: list[Tensor]) -> Any:
    onnx, tools = import_extra("onnx", "onnx"), import_extra("onnxruntime.quantization", "onnx")
    nodes = _worth_quantising(onnx.load(exported).graph.node)
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises on the root logger
    try:
        with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
            tools.quantize_static(
                exported,
                Path(folder, "model.onnx"),
                _Reader(images),
                op_types_to_quantize=sorted({node.op_type for node in nodes}),
                nodes_to_quantize=[node.name for node in nodes],
                per_channel=True,
                activation_type=tools.QuantType.QUInt8,
                weight_type=tools.QuantType.QInt8,
                reduce_range=True,  # without VNNI, x86 overflows on weights of all 8 bits
            )
            return onnx.load(Path(folder, "model.onnx"))
    finally:
        logging.disable(disabled)
