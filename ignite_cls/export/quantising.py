"""Quantise an exported model to 8 bits, and measure what that costs and gains."""

from __future__ import annotations

import json
import logging
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from torch import Tensor

from ..data.feeds import EvaluationSamples
from ..errors import UserError, import_extra
from ..evaluation.estimate import counted
from ..evaluation.loop import inputs_of
from ..evaluation.novelty import with_same_share
from ..evaluation.sample_results import score_with_estimate
from ..experiment.trained_model import TrainedModel
from ..formats.onnx_metadata import with_metadata
from ..handlers.storage.atomic_file import atomic_path
from ..models.onnx_module import OnnxModel

_IMAGES_CALIBRATED_ON, _IMAGES_AT_ONCE = 256, 4
_FEWEST_CONVOLUTIONS = 2
_BETWEEN = ("Add", "Mul", "Relu", "MaxPool", "Concat", "GlobalAveragePool")
_IMAGES_TIMED, _ROUNDS = 16, 5
_FINEST_LOSS = 0.001


@dataclass(frozen=True)
class Comparison:
    """Each pair is float32's, then int8's."""

    score_name: str
    figures: tuple[dict[str, Any], dict[str, Any]]
    """Of that score, with its interval."""
    skipped: int
    sizes: tuple[int, int]
    seconds: tuple[float, float]
    """For one image."""

    def __str__(self) -> str:
        before, after = self.figures
        return (
            f"On {counted(after, 'image')}, {self.score_name} goes from {before['value']:.4f} to {after['value']:.4f}. "
            f"Size: {self.sizes[0] / 1e6:.1f} to {self.sizes[1] / 1e6:.1f} MB. "
            f"Latency: {1000 * self.seconds[0]:.2f} to {1000 * self.seconds[1]:.2f} ms an image. "
            f"With int8, its 95% interval is {after['low']:.4f} to {after['high']:.4f}."
            + f" {self.skipped:,} more images cannot be read."
            * bool(self.skipped)
        )


def require_enough(count: int, max_loss: float) -> None:
    """The rule of three: with fewer images, not even unchanged answers show that so little is lost."""
    if count < (needed := math.ceil(round(3 / max(max_loss, _FINEST_LOSS), 6))):
        way_out = f", or accept more with --max-loss {math.ceil(300 / count) / 100:g}" if count >= 3 else ""
        raise UserError(
            f"--int8: it takes {needed:,} labelled images that are new to the model to show a loss of at most "
            f"{max_loss:g}, and there are {count:,}. Name more with --data{way_out}."
        )


def quantise(trained: TrainedModel, feed: EvaluationSamples, exported: Path, out: Path, max_loss: float) -> Comparison:
    """``exported`` is the verified float32 file. ``out`` appears only if the score falls by at most ``max_loss``."""
    onnx, images = import_extra("onnx", "onnx"), _sample_of(trained, feed)
    metadata = {entry.key: entry.value for entry in onnx.load(exported).metadata_props}
    graph = _quantised(exported, images)
    with atomic_path(out) as partial:
        partial.write_bytes(with_metadata(graph, metadata))
        models = OnnxModel(exported), OnnxModel(partial)
        name = trained.task.main_indicator
        before, after = (score_with_estimate(replace(trained, model=model), feed, "int8") for model in models)
        require_enough(after["num_samples"], max_loss)
        comparison = Comparison(
            name,
            (_figure(before, name), _figure(after, name)),
            after["skipped"],
            (exported.stat().st_size, partial.stat().st_size),
            _latencies(models, images[:: max(1, len(images) // _IMAGES_TIMED)]),
        )
        if not before[name] - after[name] <= max_loss + 1e-9:
            raise UserError(
                f"With int8 the model loses more than --max-loss ({max_loss:g}), so no file was written. {comparison} "
                "Raise that limit, or leave out --int8."
            )
        if trained.novelty:
            novelty = with_same_share(trained, replace(trained, model=models[1]), feed.maker.samples)
            partial.write_bytes(with_metadata(graph, metadata | {"novelty": json.dumps(novelty.describe())}))
    return comparison


def _sample_of(trained: TrainedModel, feed: EvaluationSamples) -> list[Tensor]:
    """Small batches from all over the set."""
    batches = inputs_of(feed.sampled(_IMAGES_CALIBRATED_ON), trained.runtime)
    return [piece.contiguous() for inputs in batches for piece in inputs.split(_IMAGES_AT_ONCE)]


def _figure(scores: dict[str, Any], name: str) -> dict[str, Any]:
    """A task of the user's own may have no interval to give."""
    count = scores["num_samples"]
    return scores["estimate"].get(name) or {"value": scores[name], "low": 0, "high": 1, "count": count, "groups": count}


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
