"""Valid settings that this run has no use for. Each gets a warning, so that none is ignored in silence."""

from __future__ import annotations

from ..config.schema import Global
from ..config.section import Section
from ..support.findings import Findings
from ..tasks.base import Task

_FOR_TRAINING_DATA = ("cache_dir", "cache_size", "samples_per_epoch")


def warn_of_no_effect(findings: Findings, section: Section, key: str, reason: str) -> None:
    findings.warn("no_effect", f"{section.locate(key)} has no effect: {reason}.")


def warn_of_idle_settings(task: Task) -> None:
    config, settings = task.config, task.config.settings
    reasons = dict.fromkeys(task.unused_settings, f"it is not for {task.kind}")
    if not settings.use_amp:
        reasons["amp_dtype"] = "use_amp is off"
    if not settings.feature_views:
        reasons["feature_cache_dir"] = "feature_views is not set"
    if not settings.use_ema:
        reasons["all_ema"] = "use_ema is off"
    if not (settings.pretrained_model or settings.checkpoints or config["Architecture"].get("pretrained")):
        reasons.setdefault("pretrained_dict_path", "no weights are named")
    for key, reason in reasons.items():
        if getattr(settings, key) != getattr(Global, key):
            warn_of_no_effect(task.findings, settings.section, key, reason)
    for dataset in (config.eval.dataset, config.test.dataset, *(config.eval.sets or {}).values()):
        for key in _FOR_TRAINING_DATA:
            if isinstance(dataset, Section) and dataset.get(key):
                warn_of_no_effect(task.findings, dataset, key, "it is for training data")

    if config.train.dataset and config.train.dataset.get("fold_column") is not None and not config.eval.uses_folds:
        warn_of_no_effect(task.findings, config.train.dataset, "fold_column", "Eval.fold is not set")
