"""Write a model as ONNX, and prove that the file gives the same answers."""

from __future__ import annotations

import copy
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..config.section import to_plain
from ..data.feeds import EvaluationSamples
from ..data.transforms.text_resize import RatioResize
from ..errors import UserError, import_extra
from ..experiment.build import Experiment
from ..handlers.core.errors import TrainingError
from ..handlers.storage.atomic_file import atomic_path
from ..models.cost import net_info
from ..models.onnx_file import OnnxModel, onnx_metadata
from ..models.recognition.recogniser import Recogniser

logger = logging.getLogger(__name__)

_OPSET = 17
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


def export(experiment: Experiment, out: Path) -> Verification:
    """The file appears only once it is verified."""
    onnx = import_extra("onnx", "onnx")
    if isinstance(experiment.model, OnnxModel):
        raise UserError("That is already an ONNX file. Export from the .pth file.")
    model = copy.deepcopy(experiment.model).cpu()
    if isinstance(model, Recogniser) and getattr(model.without_guide().decoder, "needs_targets", False):
        raise UserError(
            f"{type(model.decoder).__name__} cannot be exported: it writes one character at a time, in a loop whose "
            "length depends on the image. Use 'ignite-cls predict', or train a CTC decoder."
        )
    graph = onnx.load_from_string(_traced(_folded(model), experiment))
    description = {
        "config": to_plain(experiment.config),
        "task": experiment.task.describe(),
        "preprocessing": experiment.pipelines.evaluation.describe(),
        "evaluation": experiment.scores,
        "net_info": net_info(experiment.model, experiment.input_shape),
    }
    onnx.helper.set_model_props(graph, onnx_metadata(description))
    with atomic_path(out) as partial:
        partial.write_bytes(graph.SerializeToString())
        return _verify(experiment, OnnxModel(partial))


def _folded(module: nn.Module) -> nn.Module:
    """Let each part that knows how merge its branches. The exporter itself folds a convolution's own batch norm."""
    if hasattr(module, "folded"):
        return module.folded()  # type: ignore[operator]
    for name, child in module.named_children():
        setattr(module, name, _folded(child))
    return module


def _other_widths(experiment: Experiment) -> list[int]:
    """Widths besides the usual one that the model takes; none if its width is fixed."""
    model, (_, height, width) = experiment.model, experiment.input_shape
    if not isinstance(model, Recogniser):
        return []
    candidates = (width * 3 // 4 // 8 * 8, 2 * width + 8)
    return [other for other in candidates if other and model.nearest_input_size(height, other) == (height, other)]


def _traced(model: nn.Module, experiment: Experiment) -> bytes:
    free_inputs, free_outputs = {0: "batch"}, {0: "batch"}
    if _other_widths(experiment):
        free_inputs[3], free_outputs[1] = "width", "frames"
    if isinstance(experiment.pipelines.evaluation.text_resize, RatioResize):
        free_inputs[2] = "height"
    output = "probabilities" if isinstance(model, Recogniser) else "logits"
    file = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracer's guesses at what may go wrong; verification finds what does
            # The tracing exporter takes a second or two, needs no further package, and gives an LSTM a free length.
            torch.onnx.export(
                model.eval(),
                (torch.zeros(2, *experiment.input_shape),),
                file,  # type: ignore[arg-type]
                input_names=["images"],
                output_names=[output],
                dynamic_axes={"images": free_inputs, output: free_outputs},
                opset_version=_OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise UserError(f"This model cannot be exported to ONNX: {str(error).strip().splitlines()[0]}") from None
    return file.getvalue()


def _inputs(experiment: Experiment) -> Iterator[Tensor]:
    """Batches of evaluation images, spread over the set."""
    feed = next(iter(experiment.evaluation.values()), None)
    if not isinstance(feed, EvaluationSamples):
        yield torch.randn(16, *experiment.input_shape, generator=torch.Generator().manual_seed(0))
        return
    with closing(feed.sampled(_IMAGES_VERIFIED).batches({})) as batches:
        for batch in batches:
            yield feed.prepare(batch, torch.device("cpu"))[0]


@torch.no_grad()
def _verify(experiment: Experiment, exported: OnnxModel) -> Verification:
    task, original = experiment.task, experiment.model.cpu()
    answers, largest_gap, batch_sizes, widths = 0, 0.0, set(), set()
    for index, images in enumerate(_inputs(experiment)):
        cases = [images, images[:1], images[:3]]
        if index == 0:
            cases += [
                F.interpolate(images[:4], (images.shape[2], w), mode="bilinear") for w in _other_widths(experiment)
            ]
        for case in map(experiment.runtime.lay_out, cases):
            where = f"a batch of {len(case)} at width {case.shape[3]}"
            try:
                theirs = task.infer(exported, case, None)
            except Exception as error:  # ONNX Runtime's error types derive from Exception alone
                raise TrainingError(
                    f"The exported model fails on {where}, so no file was written: {str(error).strip()}\n{_ADVICE}"
                ) from None
            ours = task.infer(original, case, None)
            gap = _gap(ours, theirs)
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


def _gap(ours: Tensor | dict[str, Tensor], theirs: Tensor | dict[str, Tensor]) -> float:
    """The largest difference, relative to the largest output where that is above 1."""
    first, second = (outputs["ctc"] if isinstance(outputs, dict) else outputs for outputs in (ours, theirs))
    if first.shape != second.shape:
        return float("inf")
    return float((first - second).abs().max() / first.abs().max().clamp(min=1))
