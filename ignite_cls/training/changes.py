"""Which settings may change while a run is under way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ..config.components import is_import_path
from ..config.schema import INERT_GLOBALS, Config, resolve
from ..config.section import Section, flatten
from ..config.shorthand import handler_sections
from ..config.yaml_text import dump_yaml
from .handler_classes import ResumeRules, stored_rules

# The builder derives the first from the labels; the next two say only where a run lives or began. The task is
# compared by its description.
_NOT_SETTINGS = ("Architecture.Decoder.out_channels", "Global.output_dir", "Global.checkpoints", "Global.task")
_APPLICABLE = (
    *("Global.epoch_num", "Optimizer.lr", "Global.device", "Global.max_lost_share", "Global.feature_cache_dir"),
    *("Global.print_batch_step", "Global.log_smooth_window", "Global.use_tensorboard", "Global.cal_metric_*"),
    "Global.trust_labels",
    *("Global.save_*", "Global.eval_*", "Metric.every_batches", "Metric.per_class"),
    *(f"Global.{key}" for key in INERT_GLOBALS),
    *("*.loader.num_workers", "*.loader.pin_memory", "Eval.loader.batch_size_per_card", "Test.*"),
    # Data may move, and its columns be named: its fingerprint tells whether it is still the same.
    *("*.image_column", "*.label_column"),
    *(
        "*.data_dir",
        "*.data_dir_list",
        "*.label_file_list",
        "*.download",
        "*.shards",
        "*.files",
        "*.label_dir",
        "Global.*_path",
    ),
)
# Whoever changes one of these expects other results, which a finished run will not give.
_SHAPE_RESULTS = ("Optimizer.lr", "Global.eval_*", "Metric.per_class")


@dataclass(frozen=True)
class Change:
    key: str
    old: Any
    new: Any
    is_applicable: bool
    reopens_run: bool
    """Whether a run that was stopped early should go on with it."""

    @property
    def shapes_results(self) -> bool:
        if self.key == "Global.epoch_num" and self.new < self.old:
            return False  # it ends the run where it stands, as was asked
        return self.reopens_run or any(fnmatchcase(self.key, pattern) for pattern in _SHAPE_RESULTS)

    def __str__(self) -> str:
        return f"{self.key}: {_shown(self.old)} -> {_shown(self.new)}"


_UNSET = object()


def _shown(value: Any) -> str:
    return "(not set)" if value is _UNSET else dump_yaml(value, inline=True)


def changed_settings(checkpoint: Mapping[str, Any], config: Config) -> list[Change]:
    # Resolving the stored config again gives it the defaults of keys that are newer than it.
    stored = resolve(Section.of(checkpoint["config"], trusted=False))
    old, new = _leaves(stored), _leaves(config)
    old_handlers, new_handlers = (handler_sections(each, has_evaluation=True) for each in (stored, config))
    changes = []
    for key in old | new:
        values = old.get(key, _UNSET), new.get(key, _UNSET)
        # A model file hides the names under leave_out. The data's fingerprint tells whether they are the same.
        is_hidden = key.endswith(".leave_out") and all(isinstance(value, list) for value in values)
        if key in _NOT_SETTINGS or values[0] == values[1] or is_hidden:
            continue
        section, _, rest = key.partition(".")
        if section == "Handlers":
            name = rest.partition(".")[0]
            verdict = _handler_verdict(old_handlers.get(name), new_handlers.get(name), stored_rules(checkpoint, name))
        else:
            verdict = any(fnmatchcase(key, pattern) for pattern in _APPLICABLE), key == "Global.epoch_num"
        changes.append(Change(key, *values, *verdict))
    return changes


def _leaves(config: Config) -> dict[str, Any]:
    """An empty mapping says nothing, except that it turns a handler on."""
    return {key: value for key, value in flatten(config).items() if value != {} or key.startswith("Handlers.")}


def _handler_verdict(old: Section | None, new: Section | None, old_rules: ResumeRules) -> tuple[bool, bool]:
    """Whether a handler's change can be applied, and whether it reopens a run that was stopped early."""
    if old and new and old["name"] == new["name"]:
        rules = ResumeRules.of(new)
        options = {key for key in old | new if old.get(key, _UNSET) != new.get(key, _UNSET)}
        return options <= set(rules.changeable_options), rules.ends_runs
    involved = [ResumeRules.of(new)] if new else []
    if old:
        # Only the present config may make us import, so the rules of a user's old handler come from the checkpoint.
        involved.append(old_rules if is_import_path(str(old["name"])) else ResumeRules.of(old))
    return all(rules.is_detachable for rules in involved), any(rules.ends_runs for rules in involved)
