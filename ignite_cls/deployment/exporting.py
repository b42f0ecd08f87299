"""Write a model as ONNX, and prove that the file gives the same answers."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.feeds import EvaluationSamples
from ..data.images import Stored, UnreadableImage, decode
from ..errors import UserError
from ..experiment.trained_model import TrainedModel
from ..handlers.core.errors import TrainingError
from ..handlers.storage.atomic_file import atomic_path
from ..models.cost import net_info
from ..models.onnx_file import OnnxModel, onnx_metadata, with_metadata
from ..models.onnx_writer import exported
from ..tasks.base import ExportPlan, Task

logger = logging.getLogger(__name__)

_IMAGES_VERIFIED = 64
_LARGEST_GAP = 1e-2
_TIE = 1e-5
_ADVICE = "Export freezes Python numbers and branches. In a model of your own, write x.shape[0], not len(x)."


@dataclass
class Verification:
    answers: int
    batch_sizes: list[int]
    widths: list[int]
    largest_gap: float


def export(trained: TrainedModel, feed: EvaluationSamples | None, out: Path) -> Verification:
    """The file appears only once it is verified: on the feed's images or, without one, on noise."""
    input_shape = trained.pipeline.input_shape
    model, plan = _exportable(trained)
    graph = _graph_of(_calibrated(_folded(model), trained.task), input_shape, plan)
    description = {
        "config": trained.task.stored_config(),
        "task": trained.task.describe(),
        "preprocessing": trained.pipeline.describe(),
        "evaluation": trained.scores,
        "calibration": trained.task.calibration.describe(),
        "net_info": net_info(trained.model, input_shape),
    }
    with atomic_path(out) as partial:
        partial.write_bytes(with_metadata(graph, onnx_metadata(description)))
        return _verify(trained, OnnxModel(partial), _inputs(feed, input_shape), plan.other_widths)


def export_for(program: str, trained: TrainedModel, feed: EvaluationSamples | None, out: Path) -> tuple[int, float]:
    """As ``export``, for another program to load. Gives the number of images verified, and the largest gap."""
    model, plan = _exportable(trained)
    target = trained.task.export_target(program, _calibrated(copy.deepcopy(model), trained.task), trained.pipeline)
    graph = _graph_of(_calibrated(_folded(model), trained.task), trained.pipeline.input_shape, plan)
    images = _images(feed)
    with atomic_path(out) as partial:
        partial.write_bytes(target.wrap(graph).SerializeToString())
        return len(images), target.verify(partial, images)


def _exportable(trained: TrainedModel) -> tuple[nn.Module, ExportPlan]:
    """A copy of the model."""
    if isinstance(trained.model, OnnxModel):
        raise UserError("That is already an ONNX file. Export from the .pth file.")
    model = copy.deepcopy(trained.model).cpu()
    return model, trained.task.plan_export(model, trained.pipeline)


class _Tempered(nn.Module):
    def __init__(self, model: nn.Module, task: Task) -> None:
        super().__init__()
        self.model, self._task = model, task

    def forward(self, images: Tensor) -> Tensor:
        return self._task.tempered(self.model(images), self._task.calibration.temperature)


def _calibrated(model: nn.Module, task: Task) -> nn.Module:
    return model if task.calibration.temperature == 1 else _Tempered(model, task).eval()


def _images(feed: EvaluationSamples | None) -> list[Stored]:
    """Evaluation images from all over the set, and noise of several shapes."""
    random = np.random.default_rng(0)
    images: list[Stored] = [random.integers(64, 192, (32, width, 3), np.uint8) for width in (20, 100, 600)]
    samples = feed.maker.samples if feed else None
    for part, row in map(samples.locate, samples.spread(_IMAGES_VERIFIED)) if samples else ():
        with suppress(UnreadableImage):
            images.append(decode(part.source.read(row)))
    return images


def _folded(module: nn.Module) -> nn.Module:
    """Let each part that knows how merge its branches. The exporter itself folds a convolution's own batch norm."""
    if hasattr(module, "folded"):
        return module.folded()  # type: ignore[operator]
    for name, child in module.named_children():
        setattr(module, name, _folded(child))
    return module


def _graph_of(model: nn.Module, input_shape: tuple[int, int, int], plan: ExportPlan) -> Any:
    free_axes = {"images": {0: "batch", **plan.free_input_axes}, plan.output: {0: "batch", **plan.free_output_axes}}
    try:
        return exported(model.eval(), torch.zeros(2, *input_shape), free_axes)
    except ValueError as error:
        raise UserError(f"This model cannot be exported to ONNX: {error}") from None


def _inputs(feed: EvaluationSamples | None, input_shape: tuple[int, int, int]) -> Iterator[Tensor]:
    """Batches of evaluation images, spread over the set."""
    if feed is None:
        yield torch.randn(16, *input_shape, generator=torch.Generator().manual_seed(0))
        return
    with closing(feed.sampled(_IMAGES_VERIFIED).batches({})) as batches:
        for batch in batches:
            yield feed.prepare(batch, torch.device("cpu"))[0]


@torch.no_grad()
def _verify(
    trained: TrainedModel, written: OnnxModel, batches: Iterator[Tensor], other_widths: Sequence[int]
) -> Verification:
    task, original = trained.task, trained.model.cpu()
    answers, largest_gap, batch_sizes, widths = 0, 0.0, set(), set()
    for index, images in enumerate(batches):
        cases = [images, images[:1], images[:3]]
        if index == 0:
            cases += [F.interpolate(images[:4], (images.shape[2], w), mode="bilinear") for w in other_widths]
        for case in map(trained.runtime.in_memory_format, cases):
            where = f"a batch of {len(case)} at width {case.shape[3]}"
            try:
                theirs = task.infer(written, case, None)
            except Exception as error:  # ONNX Runtime's error types derive from Exception alone
                raise TrainingError(
                    f"The exported model fails on {where}, so no file was written: {str(error).strip()}\n{_ADVICE}"
                ) from None
            ours = task.calibrated_outputs(original, case, None)
            gap = _gap(task.exported_output(ours), task.exported_output(theirs))
            pairs = zip(task.predictions(ours), task.predictions(theirs), strict=False)
            wrong = [(a.prediction, b.prediction) for a, b in pairs if a.prediction != b.prediction]
            if not gap <= _LARGEST_GAP or (wrong and gap > _TIE):
                example = f" ({wrong[0][0]!r} became {wrong[0][1]!r})" if wrong else ""
                raise TrainingError(
                    f"The exported model does not match on {where}: outputs are {gap:.2g} apart, and {len(wrong)} "
                    f"answers changed{example}. No file was written.\n{_ADVICE}"
                )
            if wrong:
                logger.warning(
                    "%r and %r tie to within rounding, and the runtimes break the tie differently.", *wrong[0]
                )
            answers, largest_gap = answers + len(case), max(largest_gap, gap)
            batch_sizes.add(len(case))
            widths.add(case.shape[3])
    return Verification(answers, sorted(batch_sizes), sorted(widths), largest_gap)


def _gap(first: Tensor, second: Tensor) -> float:
    """The largest difference, relative to the largest output where that is above 1."""
    if first.shape != second.shape:
        return float("inf")
    return float((first - second).abs().max() / first.abs().max().clamp(min=1))
