"""Open a trained model: a ``.pth`` or ``.onnx`` file, a run's folder, or a config that names its weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from ..config.loading import load_config, merge, parse_overrides, shipped_recipe
from ..config.schema import Config, resolve
from ..config.section import Section
from ..data.grouping.record import PictureRecord
from ..data.pipeline import Pipeline
from ..data.samples import Samples
from ..errors import UserError
from ..formats.description import Calibration, Description
from ..formats.novelty import Novelty
from ..models.onnx_module import OnnxModel
from ..models.pretrained import Pretrained, pretrained_source
from ..models.weights import read_checkpoint
from ..runtime.device import Runtime
from ..support.console import without_notices
from ..support.findings import Findings
from ..support.run_names import model_file_at
from ..support.text_files import user_path
from ..tasks.base import Task
from ..tasks.catalogue import task_for, with_task_defaults
from ..tasks.targets import CLASS_KEYS, targets_in
from .model import load_model, place_model, plan_pipelines
from .overrides import refuse_idle_overrides
from .splits import no_dataset, read_splits
from .trained_model import TrainedModel


def is_config(target: str | Path) -> bool:
    path = Path(target)
    return path.suffix in (".yml", ".yaml") or (not path.exists() and shipped_recipe(str(target)) is not None)


def open_model(
    target: str | Path,
    overrides: Sequence[str] = (),
    trust_code: bool = False,
    *,
    needs_weights: bool = True,
    reads_data: bool = False,
) -> TrainedModel:
    """The model in evaluation mode, with its task and preprocessing. It reads no data that it can do without.

    Args:
        reads_data: Whether the caller will score it, so that overrides of the data and the scores have an effect.
    """
    if is_config(target):
        return _from_config(load_config(target, overrides), needs_weights)
    return _from_file(model_file_at(user_path(target)), parse_overrides(overrides), trust_code, reads_data)


def device_setting(target: str | Path, overrides: Sequence[str]) -> str:
    """The ``Global.device`` that ``open_model`` will go by."""
    if is_config(target):
        with without_notices():
            return load_config(target, overrides).settings.device
    default = "cpu" if model_file_at(user_path(target)).suffix == ".onnx" else "auto"
    return str(parse_overrides(overrides).child("Global").get("device", default))


def _from_config(config: Config, needs_weights: bool) -> TrainedModel:
    config = with_task_defaults(config)
    settings = config.settings
    names_weights = settings.checkpoints or settings.pretrained_model or config["Architecture"].get("pretrained")
    if needs_weights and not names_weights:
        best = Path(settings.output_dir, "best.pth")
        raise settings.error(
            f"the config names no weights. Set this key, or give a model file such as {best}.", "pretrained_model"
        )
    return model_from_config(config)


def model_from_config(config: Config, to_train_on: Samples | None = None) -> TrainedModel:
    """The weights keep their own labels, and data is read only where nothing else names them.

    Given samples ``to_train_on``, it is the model with which such a run would begin.
    """
    config, for_testing_only = with_task_defaults(config), to_train_on is None
    pretrained = pretrained_source(config["Architecture"], config["Global"])
    stored = pretrained.checkpoint if pretrained and for_testing_only else {}
    task, samples = task_for(config, Findings(), stored.get("task")), to_train_on
    if pretrained:
        task.inherit_from(pretrained.checkpoint)
    if samples is None and not task.labels and (samples := read_splits(task.config, task).first_samples) is None:
        raise no_dataset(config.eval)
    if samples is not None:
        task.learn_labels(samples)
    if stored.get("evaluation"):
        task.scoring.check_thresholds(stored["config"], stored["evaluation"])
    elif idle := [key for key in targets_in(config["Metric"]) if key not in CLASS_KEYS] * bool(stored):
        raise config["Metric"].error("this has no effect: only training and calibrate choose by it.", idle[0])
    model = load_model(task, pretrained, "for use" if for_testing_only else "partly")
    pipeline = plan_pipelines(task, model, samples, pretrained, for_testing_only).evaluation
    return _ready(task, model, pipeline, stored, pretrained.origin if pretrained else "")


def _from_file(path: Path, overrides: Section, trust_code: bool, reads_data: bool) -> TrainedModel:
    origin, onnx_model = str(path), OnnxModel(path) if path.suffix == ".onnx" else None
    stored: dict[str, Any] = onnx_model.file.content if onnx_model else read_checkpoint(path, "The model file")
    if not isinstance(stored.get("config"), dict):
        raise UserError(
            f"{path} holds only weights. Name it as Global.pretrained_model in a config, and give that config."
        )
    config = Section.of(stored["config"], origin, trusted=trust_code)
    config.child("Global").update(device="cpu" if onnx_model else "auto", checkpoints=None)
    if "task" not in stored:  # OpenOCR's: it names its dictionary without holding it
        config["Global"]["pretrained_model"] = origin
        return model_from_config(resolve(merge(config, overrides)))
    description = Description.of(stored, origin)
    task = task_for(resolve(merge(config, overrides)), Findings(), description.task)
    task.network = stored.get("network")
    task.scoring.check_thresholds(description.config, description.scores)
    refuse_idle_overrides(resolve(config), overrides, task, reads_data, is_onnx=onnx_model is not None)
    pipeline = Pipeline.from_description(description.preprocessing, origin, trust_code)
    return _ready(task, onnx_model or load_model(task, Pretrained(origin, stored), "exactly"), pipeline, stored, origin)


def _ready(task: Task, model: nn.Module, pipeline: Pipeline, stored: Mapping[str, Any], origin: str) -> TrainedModel:
    """On its device, and deciding as the evaluation in its file did. ``stored`` is that file's content."""
    runtime, scores = Runtime.start(task.config.settings), stored.get("evaluation")
    place_model(model, task, runtime, pipeline)
    task.postprocessor.load_thresholds(scores or {})
    task.calibration = Calibration.stored_in(stored, origin)
    digests = stored["run"].get("data", {}) if isinstance(stored.get("run"), dict) else {}
    pictures, novelty = PictureRecord.stored_in(stored, origin), Novelty.stored_in(stored, origin)
    return TrainedModel(task, runtime, model.eval(), pipeline, scores, pictures, digests, novelty)
