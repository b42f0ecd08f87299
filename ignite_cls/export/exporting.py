"""Write a model as ONNX, and prove that the file gives the same answers."""

from __future__ import annotations

import copy
import logging
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.feeds import EachImage, EvaluationSamples
from ..errors import UserError, first_line
from ..evaluation.estimate import Estimate
from ..evaluation.loop import inputs_of
from ..evaluation.sample_results import score_answers
from ..experiment.loading import open_model
from ..experiment.trained_model import TrainedModel, calibrated_outputs
from ..formats.onnx_metadata import is_our_export, onnx_metadata, with_metadata
from ..handlers.core.errors import TrainingError
from ..handlers.storage.atomic_file import atomic_path
from ..images.decoding import Stored, decode
from ..inference.onnx_session import read_model
from ..models.onnx_module import OnnxModel
from ..models.onnx_writer import exported
from ..tasks.base import Task
from ..tasks.export_plan import ExportPlan
from .metadata import description_of

logger = logging.getLogger(__name__)

_IMAGES_VERIFIED, _IMAGES_SCORED = 64, 3000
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
    with atomic_path(out) as partial:
        partial.write_bytes(with_metadata(graph, onnx_metadata(description_of(trained))))
        noise = [torch.randn(16, *input_shape, generator=torch.Generator().manual_seed(0))]
        batches = inputs_of(feed.sampled(_IMAGES_VERIFIED), trained.runtime) if feed else noise
        return _verify(trained, OnnxModel(partial), batches, plan)


def stamp(file: Path, out: Path) -> None:
    """The same export with a new checksum. ``out`` appears only if it opens and runs."""
    model = read_model(file)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if not is_our_export(metadata):
        raise UserError(f"{file} lacks the metadata of an export. Have your tool keep its metadata_props.")
    with atomic_path(out) as partial, tempfile.TemporaryDirectory() as folder:
        partial.write_bytes(with_metadata(model, metadata))
        try:
            open_model(shutil.copy(partial, Path(folder, file.name).with_suffix(".onnx")))
        except UserError:
            raise
        except Exception as error:  # ONNX Runtime's error types derive from Exception alone
            raise UserError(f"{file} does not run on the images that it is for: {first_line(error)}.") from None


def export_for(
    program: str, trained: TrainedModel, feed: EvaluationSamples | None, out: Path
) -> tuple[int, float, Estimate]:
    """As ``export``, for another program to load.

    Gives the number of images verified, the largest gap, and the scores that the file gets in that program.
    """
    model, plan = _exportable(trained)
    if program not in plan.targets:
        raise UserError(
            f"--for {program} takes a text recogniser, and this model is for {trained.task.kind}. Leave it out."
        )
    target = plan.targets[program](_calibrated(copy.deepcopy(model), trained.task))
    graph = _graph_of(_calibrated(_folded(model), trained.task), trained.pipeline.input_shape, plan)
    images = _images(feed)
    with atomic_path(out) as partial:
        partial.write_bytes(target.wrap(graph).SerializeToString())
        gap = target.verify(partial, images)
        if feed is None:
            return len(images), gap, {}
        scored = EachImage(feed.maker.samples.spread_samples(_IMAGES_SCORED), decode)
        return len(images), gap, score_answers(trained, scored, target.reader(partial), program)[0]["estimate"]


def _exportable(trained: TrainedModel) -> tuple[nn.Module, ExportPlan]:
    """A copy of the model."""
    if isinstance(trained.model, OnnxModel):
        raise UserError("That is already an ONNX file. Export from the .pth file.")
    model = copy.deepcopy(trained.model).cpu()
    # With channels last, a global pooling is written as arithmetic on indices, which OpenCV 4 cannot load.
    for weight in model.parameters():
        weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    return model, trained.task.plan_export(model, trained.pipeline)


class _WithTemperature(nn.Module):
    def __init__(self, model: nn.Module, task: Task) -> None:
        super().__init__()
        self.model, self._task = model, task

    def forward(self, images: Tensor) -> Tensor:
        return self._task.scoring.apply_temperature(self.model(images), self._task.calibration.temperature)


def _calibrated(model: nn.Module, task: Task) -> nn.Module:
    return model if task.calibration.temperature == 1 else _WithTemperature(model, task).eval()


def _images(feed: EvaluationSamples | None) -> list[Stored]:
    """Evaluation images from all over the set, and noise of several shapes."""
    random = np.random.default_rng(0)
    images: list[Stored] = [random.integers(64, 192, (32, width, 3), np.uint8) for width in (20, 100, 600)]
    return [*images, *(feed.maker.samples.examples(_IMAGES_VERIFIED, decode) if feed else ())]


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


@torch.no_grad()
def _verify(trained: TrainedModel, written: OnnxModel, batches: Sequence[Tensor], plan: ExportPlan) -> Verification:
    task, original = trained.task, trained.model.cpu()
    answers, largest_gap, batch_sizes, widths = 0, 0.0, set(), set()
    for index, images in enumerate(batches):
        cases = [images, images[:1], images[:3]]
        if index == 0:
            cases += [F.interpolate(images[:4], (images.shape[2], w), mode="bilinear") for w in plan.other_widths]
        for case in map(trained.runtime.in_memory_format, cases):
            where = f"a batch of {len(case)} at width {case.shape[3]}"
            try:
                theirs = task.infer(written, case, None)
            except Exception as error:  # ONNX Runtime's error types derive from Exception alone
                raise TrainingError(
                    f"The exported model fails on {where}, so no file was written: {str(error).strip()}\n{_ADVICE}"
                ) from None
            ours = calibrated_outputs(task, original, case, None)
            gap = _gap(*(each[plan.output] if isinstance(each, Mapping) else each for each in (ours, theirs)))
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
