"""One launch of a training run, on one rank: claim the folder, build, resume, train, and report."""

from __future__ import annotations

import logging
import os
from typing import Any

from ..config.schema import Config
from ..config.yaml_text import dump_yaml
from ..errors import Interrupted, UserError
from ..evaluation.cross_fitting import CrossFitting
from ..experiment.build import Experiment, OwnParts, build_experiment
from ..handlers.core.collective import on_any_rank, world_size
from ..handlers.core.errors import DataError, TrainingError
from ..handlers.core.events import on_step_end
from ..handlers.core.run_state import run_state
from ..handlers.storage.atomic_file import write_text
from ..runtime.launch import on_main
from ..support.console import file_log
from ..tasks.catalogue import with_task_defaults
from ..tasks.targets import with_targets
from .concluding import conclude
from .resuming import accept_changes, check_data, continue_from_file, is_finished, leave_finished, resume
from .run_files import GROUPS, groups_table
from .run_folder import RunFolder
from .trainer import Trainer, build_trainer

logger = logging.getLogger(__name__)


def run_training(config: Config, fresh: bool = False, own: OwnParts | None = None) -> dict[str, Any]:
    """The run's summary."""
    # A restart by torchrun or SLURM repeats the command line, and must not move its own run aside.
    is_restart = any(int(os.environ.get(f"{launcher}_RESTART_COUNT", 0)) for launcher in ("TORCHELASTIC", "SLURM"))
    folder = RunFolder(config.settings.output_dir, config.file)
    with file_log() as log:
        try:
            on_main(folder.lock)
            return _run(config, folder, fresh and not on_any_rank(is_restart), own, log)
        except (UserError, DataError, TrainingError) as error:
            logger.error("%s", error, extra={"file_only": True})
            raise
        finally:
            folder.unlock()


def _run(config: Config, folder: RunFolder, fresh: bool, own: OwnParts | None, log: Any) -> dict[str, Any]:
    config = with_task_defaults(config)
    if config.eval.batch_norm != "stored":
        raise config.eval.error("this is for the eval command; a saved model would not match its scores.", "batch_norm")
    checkpoint = on_main(folder.check_fresh_start if fresh else folder.checkpoint)
    config = with_targets(config, checkpoint["run"].get("inherited_targets", {})) if checkpoint else config
    changes = accept_changes(checkpoint, config) if checkpoint else []
    experiment = build_experiment(config, resumed=checkpoint, own=own)
    if checkpoint:
        check_data(checkpoint, experiment)
    trainer = build_trainer(experiment)

    if checkpoint and is_finished(checkpoint, trainer, config, changes):
        leave_finished(changes, config)
        experiment.model.load_state_dict(checkpoint["state_dict"])  # a caller's own model is trained either way
        for name, state in checkpoint["handlers"].items():
            if isinstance(handler := trainer.handlers.get(name), CrossFitting):
                handler.load_state_dict(state)
        return conclude(experiment, trainer, folder, any(change.key.startswith("Test.") for change in changes))
    if checkpoint:
        resume(checkpoint, trainer, experiment, changes)
    elif config.settings.checkpoints:
        continue_from_file(trainer, experiment)
    is_resumed, checkpoint, experiment.pretrained = checkpoint is not None, None, None  # frees their tensors

    def begin() -> None:
        if fresh:
            folder.move_aside()
        folder.begin(experiment.task.stored_config(), is_resumed)
        log.open(folder.path / "train.log")
        if not is_resumed and (table := groups_table(experiment.splits)):
            write_text(folder.path / GROUPS, table)

    on_main(begin)
    _introduce(experiment, trainer)
    on_step_end(trainer.engine, lambda engine: folder.note_checkpoint())
    trainer.run()
    on_any_rank(False)  # no rank leaves, and so gets rank 0 killed, before the files are written
    stop = run_state(trainer.engine).stop
    folder.note_checkpoint(is_finished=not stop or stop.finished)
    if stop and not stop.finished:
        logger.info("Saved at step %d. Run the same command again to continue.", trainer.engine.state.iteration)
    if stop and stop.signal:
        raise Interrupted(stop.signal)
    return conclude(experiment, trainer, folder)


def _introduce(experiment: Experiment, trainer: Trainer) -> None:
    def used(section: Any) -> Any:
        return {key: value for key, value in section.items() if value is not None}

    sections = {name: used(section) for name, section in experiment.config.items()}
    lines = (
        f"  {name}: {dump_yaml(section, inline=True)}"
        for name, section in sections.items()
        if section.keys() - {"loader"}
    )
    logger.info("Config:\n%s", "\n".join(lines))
    logger.info(
        "Training on %s in %s with %d process%s: %d epochs of %d steps.",
        experiment.runtime.device,
        str(trainer.amp_dtype or "float32").removeprefix("torch."),
        world_size(),
        "es" * (world_size() > 1),
        trainer.epochs,
        trainer.feed.steps_per_epoch,
    )
    if "evaluation" not in trainer.handlers and not experiment.evaluation and not experiment.own.is_a_stage:
        logger.warning("There is no Eval section, so there will be no scores and no best.pth. Try Eval: {split: 0.1}.")
