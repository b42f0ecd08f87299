"""Which overrides can still act on a model file. The others are refused, not ignored."""

from __future__ import annotations

from fnmatch import fnmatchcase

from ..config.components import is_import_path
from ..config.schema import INERT_GLOBALS, Config
from ..config.section import Section, flatten
from ..errors import UserError
from ..tasks.base import Task

_ON_ANY_USE = (
    *("Global.device", "Global.channels_last", "Global.deterministic", "Global.task", "Metric.positive_class"),
    *("Metric.negative_class", "PostProcess.language_model"),
    *(f"Global.{key}" for key in INERT_GLOBALS),
)
_ON_DATA = ("Global.encoding", "Global.tag_separator", "Global.max_lost_share", "Eval*", "Test*", "Train.dataset*")
_SETTLED_IN_TRAINING = (
    *("*.transforms", "Architecture.input_size", "Architecture.pretrained", "Metric.main_indicator", "Metric.mode"),
    *("*.cache_dir", "*.cache_size", "*.samples_per_epoch", "Metric.target_accuracy"),
)


def refuse_idle_overrides(stored: Config, overrides: Section, task: Task, reads_data: bool, is_onnx: bool) -> None:
    """``task`` has the config with the overrides in it. One that repeats the stored value is no change."""
    acting = [*_ON_ANY_USE, *([] if is_onnx else ["Architecture.*"])]
    if reads_data:
        acting += [*_ON_DATA, *(f"{section}.*" for section in task.evaluation_sections)]
    if is_import_path(str(task.config["PostProcess"].get("name"))):
        acting.append("PostProcess.*")
    elif is_import_path(str(stored["PostProcess"].get("name"))):
        acting.append("PostProcess.name")
    before, after = flatten(stored), flatten(task.config)
    for key in flatten(overrides):
        acts = any(fnmatchcase(key, p) for p in acting) and not any(fnmatchcase(key, p) for p in _SETTLED_IN_TRAINING)
        if not acts and before.get(key) != after.get(key):
            raise UserError(
                f"-o {key}: this would have no effect here. A model file brings its own labels, preprocessing and "
                "threshold. Leave it out, or train again with it."
            )
