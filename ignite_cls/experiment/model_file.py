"""Open a trained model: a ``.pth`` or ``.onnx`` file, a run's folder, or a config that names its weights."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.loading import load_config, merge, parse_overrides, shipped_recipe
from ..config.schema import Config, resolve
from ..config.section import Section
from ..data.pipeline import Pipeline
from ..errors import UserError
from ..models.onnx_file import OnnxModel
from ..models.weights import read_checkpoint
from ..support.console import without_notices
from ..support.findings import Findings
from ..support.text_files import user_path
from ..tasks.calibration import Calibration
from ..tasks.catalogue import task_for, with_task_defaults
from .model import model_for
from .overrides import refuse_idle_overrides
from .trained_model import TrainedModel, model_from_config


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
    default = "cpu" if Path(target).suffix == ".onnx" else "auto"
    return str(parse_overrides(overrides).child("Global").get("device", default))


def model_file_at(path: Path) -> Path:
    """For a run's folder, its best model."""
    return next((file for name in ("best.pth", "latest.pth") if (file := path / name).is_file()), path)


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


def _from_file(path: Path, overrides: Section, trust_code: bool, reads_data: bool) -> TrainedModel:
    onnx_model = OnnxModel(path) if path.suffix == ".onnx" else None
    stored: dict[str, Any] = onnx_model.description if onnx_model else read_checkpoint(path, "The model file")
    if not isinstance(stored.get("config"), dict):
        raise UserError(
            f"{path} holds only weights. Name it as Global.pretrained_model in a config, and give that config."
        )
    config = Section.of(stored["config"], str(path), trusted=trust_code)
    config.child("Global").update(device="cpu" if onnx_model else "auto", checkpoints=None)
    if "task" not in stored:  # OpenOCR's: it names its dictionary without holding it
        config["Global"]["pretrained_model"] = str(path)
        return model_from_config(resolve(merge(config, overrides)))
    _check_entries(stored, path)
    if stored["preprocessing"] is None:
        raise UserError(
            f"{path} was trained on batches of your own, so it does not know how to prepare an image. Load its "
            "state_dict yourself, or train with Eval.dataset.transforms set to your preprocessing."
        )
    task = task_for(resolve(merge(config, overrides)), Findings(), stored["task"])
    task.network, task.calibration = stored.get("network"), Calibration.stored_in(stored, str(path))
    task.check_thresholds(stored["config"], stored["evaluation"] or {})
    refuse_idle_overrides(resolve(config), overrides, task, reads_data, is_onnx=onnx_model is not None)
    pipeline = Pipeline.from_description(stored["preprocessing"], str(path), trust_code)
    model = onnx_model or model_for(task, stored["state_dict"], str(path))
    if onnx_model is None:
        try:
            model.load_state_dict(stored["state_dict"])
        except RuntimeError as error:
            raise UserError(f"The weights in {path} do not fit its Architecture: {str(error)[:300]}") from None
    return TrainedModel.placed(task, model, pipeline, stored["evaluation"])


def _check_entries(stored: dict[str, Any], path: Path) -> None:
    task, preprocessing = stored["task"], stored.get("preprocessing", ())
    labels = task.get("labels") if isinstance(task, dict) else None
    is_sound = {
        "task": isinstance(labels, list) and labels and all(isinstance(label, str) for label in labels),
        "preprocessing": preprocessing is None
        or (isinstance(preprocessing, dict) and preprocessing.keys() >= {"channels", "transforms"}),
        "evaluation": isinstance(stored.get("evaluation", ()), dict | None),
    }
    for entry, verdict in is_sound.items():
        if not verdict:
            raise UserError(f"{path} is damaged: its entry '{entry}' is not as ignite_cls writes it. Copy it again.")
