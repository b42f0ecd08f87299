"""What an export says of itself. It goes to other people, so it names no file, folder or sample of its maker's."""

from __future__ import annotations

import os
from typing import Any

from ..config.schema import INERT_GLOBALS
from ..config.section import to_plain
from ..data.grouping.record import PictureRecord
from ..experiment.trained_model import TrainedModel
from ..models.cost import net_info

_SECTIONS_IN_USE = ("Global", "Architecture", "Loss", "PostProcess", "Metric")
_ONLY_FOR_TRAINING = ("output_dir", "feature_cache_dir", *INERT_GLOBALS)
_NAME_FILES = ("pretrained", "pretrained_model", "checkpoints", "lexicon")


def description_of(trained: TrainedModel) -> dict[str, Any]:
    record = trained.pictures
    return {
        "config": _public_config(to_plain(trained.task.stored_config())),
        "task": trained.task.describe(),
        "preprocessing": trained.pipeline.describe(),
        "evaluation": trained.scores,
        "calibration": trained.task.calibration.describe(),
        "net_info": net_info(trained.model, trained.pipeline.input_shape),
        **({"pictures": PictureRecord(record.seen).describe()} if record else {}),
        **({"novelty": trained.novelty.describe()} if trained.novelty else {}),
    }


def _public_config(config: dict[str, Any]) -> dict[str, Any]:
    sections = {name: _without_folders(config[name]) for name in _SECTIONS_IN_USE}
    sections["Global"] = {key: value for key, value in sections["Global"].items() if key not in _ONLY_FOR_TRAINING}
    return sections | {"Eval": {"loader": config["Eval"]["loader"]}}


def _without_folders(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items()}
    if not isinstance(value, str) or key == "pattern":
        return value
    scheme = "hf:" if value.startswith("hf:") else ""
    path = value.removeprefix(scheme)
    names_a_file = not scheme and (key in _NAME_FILES or key.endswith(("_path", "_dir")))
    return scheme + os.path.basename(path) if names_a_file or path.startswith(("/", "~", ".")) else value
