"""Which settings may change while a run is under way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from .schema import INERT_GLOBALS, resolve
from .section import Section, flatten
from .yaml_text import dump_yaml

# The builder derives the first from the labels; the next two say only where a run lives or began. The task is
# compared by its description.
_NOT_SETTINGS = ("Architecture.Decoder.out_channels", "Global.output_dir", "Global.checkpoints", "Global.task")
_APPLICABLE = (
    *("Global.epoch_num", "Optimizer.lr", "Global.device", "Global.max_lost_share"),
    *("Global.print_batch_step", "Global.log_smooth_window", "Global.use_tensorboard", "Global.cal_metric_*"),
    *("Global.save_*", "Global.eval_*", "Metric.every_batches", "Metric.per_class"),
    *(f"Global.{key}" for key in INERT_GLOBALS),
    *("*.loader.num_workers", "*.loader.pin_memory", "Eval.loader.batch_size_per_card", "Test.*"),
    # Data may move: its fingerprint tells whether it is still the same.
    *("*.data_dir", "*.data_dir_list", "*.label_file_list", "*.download", "Global.*_path"),
    *("Handlers.checkpoint.every_*", "Handlers.checkpoint.keep_last"),
    *(
        f"Handlers.{name}{options}"
        for name in "progress tensorboard metrics_file training_metric time_limit early_stopping skipped guard".split()
        for options in ("", ".*")
    ),
)


@dataclass(frozen=True)
class Change:
    key: str
    old: Any
    new: Any

    @property
    def is_applicable(self) -> bool:
        return any(fnmatchcase(self.key, pattern) for pattern in _APPLICABLE)

    def __str__(self) -> str:
        return f"{self.key}: {_shown(self.old)} -> {_shown(self.new)}"


_UNSET = object()


def _shown(value: Any) -> str:
    return "(not set)" if value is _UNSET else dump_yaml(value, inline=True)


def changed_settings(stored: Mapping[str, Any], config: Section) -> list[Change]:
    # Resolving the stored config again gives it the defaults of keys that are newer than it.
    old, new = (
        {key: value for key, value in flatten(settings).items() if value != {} or key.startswith("Handlers.")}
        for settings in (resolve(Section.of(stored)), config)
    )
    return [
        Change(key, old.get(key, _UNSET), new.get(key, _UNSET))
        for key in old | new
        if key not in _NOT_SETTINGS and old.get(key, _UNSET) != new.get(key, _UNSET)
    ]
