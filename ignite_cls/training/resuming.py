"""Decide whether a run may go on from a checkpoint, and put it there."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from ..config.schema import Config
from ..errors import UserError
from ..experiment.build import Experiment, conditions
from ..handlers.core.collective import world_size
from ..handlers.core.handler import stage_of
from ..handlers.storage.checkpoint_file import load_optimizer, restore
from .changes import Change, changed_settings
from .trainer import Trainer

logger = logging.getLogger(__name__)

_WAYS_OUT = (
    "Pass --fresh to move the old run aside, or choose another Global.output_dir; "
    "Global.pretrained_model can start the new run from the old one's weights."
)


def accept_changes(checkpoint: Mapping[str, Any], config: Config) -> list[Change]:
    """The settings that differ from the checkpoint's. Raises unless all can be applied to a run under way."""
    changes = changed_settings(checkpoint, config)
    if refused := [change for change in changes if not change.is_applicable]:
        lines = "".join(f"\n  {change}" for change in refused)
        raise UserError(
            f"{config.settings.output_dir} holds a run whose settings cannot change like this:{lines}\n"
            f"Undo that to resume. Otherwise: {_WAYS_OUT}"
        )
    return changes


def leave_finished(changes: list[Change], config: Config) -> None:
    """Say that there is nothing to do, and raise if a change asks for other results."""
    folder = config.settings.output_dir
    if refused := [change for change in changes if change.shapes_results]:
        lines = "".join(f"\n  {change}" for change in refused)
        raise UserError(
            f"The run in {folder} is already finished, so these changes would have no effect:{lines}\n"
            f"Raise Global.epoch_num to go on with them. Otherwise: {_WAYS_OUT}"
        )
    logger.info(
        "The run in %s is already finished. Raise Global.epoch_num to go on, or pass --fresh to start again.", folder
    )
    for change in changes:
        if not change.key.startswith("Test."):
            logger.info("Changed setting, with no step left to act on: %s", change)


def check_data(checkpoint: Mapping[str, Any], experiment: Experiment) -> None:
    folder = experiment.config.settings.output_dir
    if checkpoint["task"] != experiment.task.describe():
        raise UserError(f"The classes or the dictionary have changed since the run in {folder} began. {_WAYS_OUT}")
    for title, old in checkpoint["run"]["data"].items():
        new = experiment.data_digests.get(title, old) if title != "Test" else old
        if old["labels"] != new["labels"]:
            raise UserError(
                f"The data of {title} has changed since the run in {folder} began: it had {old['samples']:,} usable "
                f"samples, and now has {new['samples']:,} with other names or labels. Restore it to resume. "
                f"Otherwise: {_WAYS_OUT}"
            )
        if old["images"] != new["images"]:
            logger.warning(
                "Images of %s have changed since the checkpoint, so the run is no longer bit-identical.", title
            )


def is_finished(checkpoint: Mapping[str, Any], trainer: Trainer, config: Config, changes: list[Change]) -> bool:
    if checkpoint["steps_per_epoch"] != trainer.feed.steps_per_epoch:
        raise UserError(
            f"The data has changed: an epoch had {checkpoint['steps_per_epoch']} steps, and now has "
            f"{trainer.feed.steps_per_epoch}. {_WAYS_OUT}"
        )
    if checkpoint["global_step"] > trainer.total_steps:
        raise config.settings.error(f"the run is already in epoch {checkpoint['epoch']}. {_WAYS_OUT}", "epoch_num")
    is_reopened = any(change.reopens_run for change in changes)
    return checkpoint["global_step"] == trainer.total_steps or (checkpoint["stopped_early"] and not is_reopened)


def resume(checkpoint: Mapping[str, Any], trainer: Trainer, experiment: Experiment, changes: list[Change]) -> None:
    for change in changes:
        logger.info("Changed setting, applied: %s", change)
    if experiment.config.settings.checkpoints not in (None, checkpoint["config"]["Global"].get("checkpoints")):
        logger.warning("Global.checkpoints is not read: the folder's own run outranks it. --fresh would start from it.")
    new_rates = [group["lr"] for group in trainer.optimizer.param_groups]
    restore(checkpoint, trainer.engine, experiment.model, trainer.optimizer, trainer.states)
    if any(change.key == "Optimizer.lr" for change in changes):
        for group, rate in zip(trainer.optimizer.param_groups, new_rates, strict=True):
            group["lr"] = rate
    logger.info(
        "Resuming from step %d of %d, in epoch %d.", checkpoint["global_step"], trainer.total_steps, checkpoint["epoch"]
    )
    for name, now in conditions(experiment).items():
        if checkpoint["run"][name] != now:
            logger.warning(
                "The run is no longer bit-identical: %s changed from %s to %s.", name, checkpoint["run"][name], now
            )
    if experiment.planned_ranks != world_size():
        logger.info(
            "It keeps the total batch size of its first %d processes, now shared by %d.",
            experiment.planned_ranks,
            world_size(),
        )


def continue_from_file(trainer: Trainer, experiment: Experiment) -> None:
    """``Global.checkpoints``, whose weights are already loaded: ours, or OpenOCR's from the end of an epoch."""
    assert experiment.pretrained is not None
    checkpoint, settings = dict(experiment.pretrained.checkpoint), experiment.config.settings
    if "epoch" not in checkpoint:
        raise settings.error("the file holds only weights. Give it as Global.pretrained_model.", "checkpoints")
    if checkpoint.get("optimizer"):
        configured = [dict(group) for group in trainer.optimizer.param_groups]
        try:
            load_optimizer(trainer.optimizer, checkpoint["optimizer"])
        except (ValueError, KeyError):
            raise settings.error(
                "its optimizer has other parameter groups. Set Optimizer as it was, or use Global.pretrained_model.",
                "checkpoints",
            ) from None
        # The file gives the moments. The rate and the other settings are the config's, as the log says.
        for group, settings_of_group in zip(trainer.optimizer.param_groups, configured, strict=True):
            group.update(settings_of_group)
    else:
        logger.warning("%s holds no optimizer state, so the optimizer starts fresh.", experiment.pretrained.origin)
    is_same_course = checkpoint.get("steps_per_epoch") == trainer.feed.steps_per_epoch
    step = checkpoint["global_step"] if is_same_course else checkpoint["epoch"] * trainer.feed.steps_per_epoch
    if step >= trainer.total_steps:
        raise settings.error(f"it has finished epoch {checkpoint['epoch']}. Raise Global.epoch_num.", "checkpoints")
    for name, state in checkpoint.get("handlers", {}).items() if is_same_course else ():
        # Logs and best scores speak of files in the checkpoint's own folder.
        speaks_of_files = name in trainer.handlers and stage_of(trainer.handlers[name]) in ("log", "checkpoint")
        if name in trainer.states and not speaks_of_files:
            trainer.states[name].load_state_dict(state)
    trainer.engine.state.iteration = step
    logger.info("Continuing %s from step %d of %d.", experiment.pretrained.origin, step, trainer.total_steps)
