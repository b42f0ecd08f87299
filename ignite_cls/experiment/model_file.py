"""Open a trained model: a ``.pth`` or ``.onnx`` file, a run's folder, or a config that names its weights."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.loading import load_config, merge, parse_overrides, shipped_recipe
from ..config.schema import resolve
from ..config.section import Section
from ..data.layout import dataset_at
from ..data.pipeline import Pipeline
from ..errors import UserError
from ..models.onnx_file import OnnxModel
from ..models.weights import read_checkpoint
from ..runtime.device import Runtime
from ..support.console import without_notices
from ..support.findings import Findings
from ..tasks import task_for
from .build import Experiment, add_feeds, build_experiment, place_model
from .data import read_splits
from .model import Pipelines, fresh_model, input_shape_of


def is_config(target: str | Path) -> bool:
    path = Path(target)
    return path.suffix in (".yml", ".yaml") or (not path.exists() and shipped_recipe(str(target)) is not None)


def open_model(
    target: str | Path, overrides: Sequence[str] = (), trust_code: bool = False, needs_weights: bool = True
) -> Experiment:
    """The model in evaluation mode, with its task and preprocessing. It reads no data that it can do without."""
    if is_config(target):
        experiment = _from_config(load_config(target, overrides), needs_weights)
    else:
        experiment = _from_file(_file_in(Path(target).expanduser()), overrides, trust_code)
    experiment.model.eval()
    return experiment


def device_setting(target: str | Path, overrides: Sequence[str]) -> str:
    """The ``Global.device`` that ``open_model`` will go by."""
    if is_config(target):
        with without_notices():
            return load_config(target, overrides)["Global"]["device"]
    return str(
        parse_overrides(overrides).child("Global").get("device", "cpu" if Path(target).suffix == ".onnx" else "auto")
    )


def _file_in(path: Path) -> Path:
    return next((file for name in ("best.pth", "latest.pth") if (file := path / name).is_file()), path)


def _from_config(config: Section, needs_weights: bool) -> Experiment:
    settings = config["Global"]
    if needs_weights and not any(
        (settings["checkpoints"], settings["pretrained_model"], config["Architecture"].get("pretrained"))
    ):
        best = Path(settings["output_dir"], "best.pth")
        raise settings.error(
            f"the config names no weights. Set this key, or give a model file such as {best}.", "pretrained_model"
        )
    return build_experiment(config, trains=False)


def _from_file(path: Path, overrides: Sequence[str], trust_code: bool) -> Experiment:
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
        return build_experiment(resolve(merge(config, parse_overrides(overrides))), trains=False)
    if stored["preprocessing"] is None:
        raise UserError(
            f"{path} was trained on batches of your own, so it does not know how to prepare an image. Load its "
            "state_dict yourself, or train with Eval.dataset.transforms set to your preprocessing."
        )
    config = resolve(merge(config, parse_overrides(overrides)))
    task = task_for(config, Findings(), stored["task"])
    task.adopt(stored["evaluation"])
    pipeline = Pipeline.from_description(stored["preprocessing"], str(path), trust_code)
    model = onnx_model or fresh_model(config, task)
    if onnx_model is None:
        try:
            model.load_state_dict(stored["state_dict"])
        except RuntimeError as error:
            raise UserError(f"The weights in {path} do not fit its Architecture: {str(error)[:300]}") from None
    runtime = Runtime.start(config["Global"])
    experiment = Experiment(config, task, runtime, model, Pipelines(pipeline, pipeline), input_shape_of(pipeline))
    experiment.scores = stored["evaluation"]
    place_model(experiment)
    return experiment


def add_evaluation_data(experiment: Experiment, data: str | None = None, split: str = "eval") -> None:
    """Give the model its evaluation sets: the folder or label file ``data``, or else its config's Eval or Test."""
    config = experiment.config
    evaluation, test = config["Eval"], config["Test"]
    if data is not None:
        evaluation.update(split=None, sets=None)
        evaluation.put(
            "dataset", Section.of(dataset_at(Path(data).expanduser(), config["Global"]["encoding"]), data, "DATA")
        )
    elif split == "test":
        evaluation.update(split=None, sets=None, dataset=test["dataset"], loader=test["loader"])
    test["dataset"] = None
    recalibrates = evaluation["batch_norm"] == "recalibrate"
    experiment.splits = read_splits(config, experiment.task, with_training=recalibrates)
    if not experiment.splits.evaluation:
        section = test if split == "test" else evaluation
        raise section.error("there is no dataset to score. Name a folder or a label file after the model.")
    add_feeds(experiment, trains=False)
