"""One launch of a training run, on one rank: claim the folder, build, resume, train, and report."""

from __future__ import annotations

import logging
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from ..config.schema import Config
from ..config.yaml_text import dump_yaml
from ..data.images import UnreadableImage, as_pil, decode
from ..errors import Interrupted, UserError, one_line
from ..experiment.build import Experiment, OwnParts, build_experiment
from ..handlers.core.collective import on_any_rank, rank, world_size
from ..handlers.core.errors import DataError, TrainingError
from ..handlers.core.events import on_step_end
from ..handlers.core.randomness import seed_host
from ..handlers.core.run_state import run_state
from ..handlers.evaluation import evaluation_mode
from ..handlers.progress import format_values
from ..handlers.storage.atomic_file import atomic_file
from ..models.cost import net_info
from ..models.weights import read_checkpoint
from ..runtime.launch import on_main
from ..support.console import file_log
from ..support.run_names import SAMPLE_IMAGES
from ..tasks.catalogue import with_task_defaults
from .frozen_features import frozen_features
from .resuming import accept_changes, check_data, continue_from_file, is_finished, leave_finished, resume
from .run_files import holds_only_samples, read_summary
from .run_folder import RunFolder
from .trainer import Trainer, build_trainer

logger = logging.getLogger(__name__)

_SAMPLE_IMAGES = 5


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
    changes = accept_changes(checkpoint, config) if checkpoint else []
    experiment = build_experiment(config, resumed=checkpoint, own=own)
    if checkpoint:
        check_data(checkpoint, experiment)
    trainer = build_trainer(experiment)
    features = frozen_features(trainer, experiment)

    if checkpoint and is_finished(checkpoint, trainer, config, changes):
        leave_finished(changes, config)
        experiment.model.load_state_dict(checkpoint["state_dict"])  # a caller's own model is trained either way
        return _conclude(experiment, trainer, folder, any(change.key.startswith("Test.") for change in changes))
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

    on_main(begin)
    _introduce(experiment, trainer)
    on_step_end(trainer.engine, lambda engine: folder.note_checkpoint())
    if features:
        features.install()
    trainer.run()
    on_any_rank(False)  # no rank leaves, and so gets rank 0 killed, before the files are written
    stop = run_state(trainer.engine).stop
    folder.note_checkpoint(is_finished=not stop or stop.finished)
    if stop and not stop.finished:
        logger.info("Saved at step %d. Run the same command again to continue.", trainer.engine.state.iteration)
    elif features:
        features.tidy_up()
    if stop and stop.signal:
        raise Interrupted(stop.signal)
    return _conclude(experiment, trainer, folder)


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
    if not experiment.evaluation:
        logger.warning("There is no Eval section, so there will be no scores and no best.pth. Try Eval: {split: 0.1}.")


def _conclude(experiment: Experiment, trainer: Trainer, folder: RunFolder, retests: bool = False) -> dict[str, Any]:
    summary = on_main(lambda: read_summary(folder.path))
    model_file = on_main(
        lambda: next((p for n in ("best", "latest") if (p := folder.path / f"{n}.pth").exists()), None)
    )
    test_data = experiment.data_digests.get("Test")
    is_stale = retests or "test" not in summary or summary.get("test_data", test_data) != test_data
    if experiment.test and model_file and summary.get("finished") and is_stale:
        best = on_main(lambda: read_checkpoint(model_file))
        experiment.model.load_state_dict(best["state_dict"])
        experiment.task.use_thresholds(best["evaluation"])
        with evaluation_mode(experiment.model):
            summary["test"] = trainer.scorer.score(experiment.model, experiment.test, "test")
        summary["test_data"] = test_data
        if rank() == 0:
            folder.write_json("summary.json", summary)
    if rank() == 0:
        if experiment.splits.training and not (folder.path / "net_info.json").exists():
            folder.write_json("net_info.json", net_info(experiment.model, experiment.pipelines.evaluation.input_shape))
        averages = [name.removeprefix("best_") for name in summary if name.startswith("best_")]
        for name in (
            "start",
            "last",
            "best",
            *(key for average in averages for key in (average, f"best_{average}")),
            "test",
        ):
            if summary.get(name):
                logger.info("%-9s %s", f"{name}:", format_values(summary[name]))
        _compare_with_start(summary, experiment.config.metric.main_indicator)
        logger.info("Files are in %s", folder.path)
        if model_file and (images := _images_to_try(experiment, folder.path / SAMPLE_IMAGES)):
            logger.info("Try it: %s", one_line(shlex.join([*_own_command(), "predict", str(model_file), *images])))
    return summary


def _compare_with_start(summary: dict[str, Any], metric: str) -> None:
    start, best = summary.get("start") or {}, summary.get("best") or {}
    if start.get(metric) is None or best.get(metric) is None:
        return
    if best.get("best_step") == 0:
        logger.info("Training did not beat the %s of its start, so best.pth holds the first weights.", metric)
        return
    counts = f", with {best['fixed']:,} samples fixed and {best['broken']:,} broken" if "fixed" in best else ""
    logger.info("Before and after: %s went from %.4f to %.4f%s.", metric, start[metric], best[metric], counts)


def _own_command() -> list[str]:
    """How to call this very installation, also from a virtual environment that is not activated."""
    script = shutil.which("ignite-cls")
    is_ours = script is not None and Path(script).parent == Path(sys.executable).parent
    return ["ignite-cls"] if is_ours else [sys.executable, "-m", "ignite_cls"]


def _images_to_try(experiment: Experiment, folder: Path) -> list[str]:
    """Some evaluation images. Those that are not files are saved."""
    split = next(iter(experiment.splits.evaluation.values()), experiment.splits.training)
    located = [split.samples.locate(sample) for sample in split.samples.spread(_SAMPLE_IMAGES)] if split else []
    if paths := [path for part, row in located if (path := part.source.path(row))]:
        return [os.path.join(".", path) if path.startswith("-") else path for path in paths[:2]]
    if os.path.lexists(folder) and not holds_only_samples(folder):
        return []
    for number, (part, row) in enumerate(located, 1):
        seed_host(number)
        name = "".join(character for character in part.source.label(row) if character.isalnum())[:40]
        folder.mkdir(exist_ok=True)
        try:
            with atomic_file(folder / f"{number}_{name}.png") as file:
                as_pil(decode(part.source.read(row))).save(file, "PNG")
        except UnreadableImage:
            continue
    return [str(folder)] if located else []
