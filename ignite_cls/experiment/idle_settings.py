"""Valid settings that this run has no use for. Each is refused, so that none is ignored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..config.components import numbers_in
from ..config.schema import Global
from ..config.section import Section
from ..tasks.base import Task

_FOR_TRAINING_DATA = ("cache_dir", "cache_size", "samples_per_epoch")
_SWITCHES = {"amp_dtype": "use_amp", "feature_cache_dir": "feature_views", "all_ema": "use_ema"}
_ONLY_AS_STOCK = {
    "drop_rate": ("SVTRv2LNConvTwo33",),
    "attn_drop_rate": ("SVTRv2LNConvTwo33",),
    "beam_size": ("NRTRDecoder",),
    "return_feats": ("CTCDecoder", "RCTCDecoder"),
    "ratio_list": ("LMDBDataSet", "STRLMDBDataSet"),
}
"""Options that these components take for the sake of OpenOCR's configs, where they are always off."""


def report_no_effect(task: Task, section: Section, key: str, reason: str) -> None:
    """An error, except in the config of a run that has begun, or that a run has stored. Those go on as they were."""
    message = f"{section.locate(key)} has no effect: {reason}."
    if task.findings.has_begun or (task.config.was_stored and not section.locate(key).startswith("-o ")):
        task.findings.warn("no_effect", message)
    else:
        task.findings.error("no_effect", f"{message} Remove it.")


def report_idle_settings(task: Task) -> None:
    config, settings = task.config, task.config.settings
    reasons = dict.fromkeys(task.unused_settings, f"it is not for {task.kind}")
    for key, switch in _SWITCHES.items():
        if not getattr(settings, switch) and not is_set_elsewhere(settings.section, switch, settings.section, key):
            reasons[key] = f"{switch} is off"
    if not (settings.pretrained_model or settings.checkpoints or config["Architecture"].get("pretrained")):
        reasons.setdefault("pretrained_dict_path", "no weights are named")
    for key, reason in reasons.items():
        if getattr(settings, key) != getattr(Global, key):
            report_no_effect(task, settings.section, key, reason)
    for dataset in (config.eval.dataset, config.test.dataset, *(config.eval.sets or {}).values()):
        for key in _FOR_TRAINING_DATA:
            if isinstance(dataset, Section) and dataset.get(key):
                report_no_effect(task, dataset, key, "it is for training data")
    dataset = config.train.dataset or Section()
    has_idle_folds = dataset.get("fold_column") is not None and not config.eval.uses_folds
    if has_idle_folds and not is_set_elsewhere(config.eval.section, "split", dataset, "fold_column"):
        report_no_effect(task, dataset, "fold_column", "Eval.fold is not set")
    for section, key in _stock_options(config):
        report_no_effect(task, section, key, f"{section['name']} does not apply it")


def is_set_elsewhere(section: Section, switch: str, other: Section, key: str) -> bool:
    """Whether a later file, or an override, has turned a feature off whose options it has merely inherited."""
    switched, origin = section.origins.get(switch), other.origins.get(key, other.origin)
    if switched is None or origin.startswith("-o "):
        return False
    return switched.startswith("-o ") or switched.rpartition(":")[0] != origin.rpartition(":")[0]


def _stock_options(value: Any) -> Iterator[tuple[Section, str]]:
    if isinstance(value, Section):
        for key, item in value.items():
            is_off = set(numbers_in(item)) <= {1} if key == "ratio_list" else not item
            if value.get("name") in _ONLY_AS_STOCK.get(key, ()) and not is_off:
                yield value, key
            yield from _stock_options(item)
