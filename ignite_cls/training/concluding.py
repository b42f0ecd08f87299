"""The end of a run: score the best model, say what to expect of it, and how to try it."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import torch

from ..config.shorthand import cross_validates
from ..errors import UserError, one_line
from ..evaluation.cross_fitting import CrossFitting
from ..evaluation.estimate import class_lines, estimate_lines, estimate_of, shown_scores, weak_classes
from ..evaluation.operating_points import choose_min_confidence
from ..experiment.build import Experiment
from ..formats.description import Calibration
from ..handlers.core.collective import rank
from ..handlers.evaluation import evaluation_mode
from ..handlers.progress import format_values
from ..handlers.storage.atomic_file import atomic_path
from ..models.cost import net_info
from ..models.weights import read_checkpoint
from ..runtime.launch import on_main
from .linear_head import LinearHead
from .novelty import DescribeFeatures
from .rehearsal import SCORE as RENDERED
from .run_files import read_summary
from .run_folder import RunFolder
from .trainer import Trainer
from .trying import command_to_try

logger = logging.getLogger(__name__)

_SOURCES = {"test": "the test set", "eval": "the evaluation set", "folds": "cross-validation"}


def conclude(experiment: Experiment, trainer: Trainer, folder: RunFolder, retests: bool = False) -> dict[str, Any]:
    """The run's summary. Call it on all ranks."""
    summary = on_main(lambda: read_summary(folder.path))
    model_file = on_main(
        lambda: next((p for n in ("best", "latest") if (p := folder.path / f"{n}.pth").exists()), None)
    )
    test_data = experiment.data_digests.get("Test")
    is_test_stale = retests or "test" not in summary or summary.get("test_data", test_data) != test_data
    is_due = "estimate" not in summary or (experiment.test is not None and is_test_stale)
    if model_file and summary.get("finished") and is_due:
        summary |= final_scores(experiment, trainer, model_file)
        if rank() == 0:
            folder.write_json("summary.json", summary)
    if rank() == 0 and experiment.splits.training and not (folder.path / "net_info.json").exists():
        folder.write_json("net_info.json", net_info(experiment.model, experiment.pipelines.evaluation.input_shape))
    if rank() == 0 and not experiment.own.is_a_stage:
        tell_scores(summary, experiment)
        logger.info("Files are in %s", folder.path)
        if model_file and (command := command_to_try(experiment.splits.samples_to_try, model_file)):
            logger.info("Try it: %s", one_line(command))
    return summary


def final_scores(experiment: Experiment, trainer: Trainer, model_file: Path) -> dict[str, Any]:
    """The summary's entries that wait for the best model. The test set gives the estimate, if there is one."""
    task, scorer, entries = experiment.task, trainer.scorer, dict[str, Any]()
    outcomes = fitting.outcomes if (fitting := trainer.handler(CrossFitting)) else None
    describer, head = trainer.handler(DescribeFeatures), trainer.handler(LinearHead)
    source = "eval" if experiment.splits.evaluation or not cross_validates(task.config) else "folds"
    abstains = task.config.metric.target_accuracy is not None and experiment.evaluation
    if experiment.test or experiment.with_copies or abstains or describer:
        best = on_main(lambda: read_checkpoint(model_file))
        experiment.model.load_state_dict(best["state_dict"])
        task.postprocessor.load_thresholds(best["evaluation"] or {})
    with evaluation_mode(experiment.model):
        if abstains:
            _choose_abstention(experiment, trainer, model_file)
        if describer and (novelty := describer.describe(head.inputs if head else None)):
            _add_to(model_file, novelty=novelty.describe())
        if experiment.with_copies:
            entries["with_copies"] = scorer.score(experiment.model, experiment.with_copies, "with copies")
        if experiment.test:
            entries["test"] = scorer.score(experiment.model, experiment.test, "test")
            entries["test_data"] = experiment.data_digests.get("Test")
            if (tested := scorer.outcomes.get("test")) and len(tested.new().rows):
                outcomes, source = tested.decided_by(task), "test"
    if outcomes is None:
        return entries | {"estimate": {}}
    estimate, weak = estimate_of(task, outcomes, is_out_of_fold=source == "folds"), weak_classes(task, outcomes)
    return entries | {"estimate": estimate, "estimated_on": source, "weak_classes": weak}


def _choose_abstention(experiment: Experiment, trainer: Trainer, model_file: Path) -> None:
    """``Metric.target_accuracy``: the model file gets the confidence under which it gives no answer."""
    task, (name, feed) = experiment.task, next(iter(experiment.evaluation.items()))
    assert task.config.metric.target_accuracy is not None
    task.calibration = Calibration(min_confidence=0)  # which has the scorer keep each answer
    trainer.scorer.score(experiment.model, feed, name)
    try:
        limit = choose_min_confidence(trainer.scorer.answers, task.config.metric.target_accuracy)
    except UserError as error:
        limit = 1.0
        logger.warning("%s Until calibrate gives it another limit, the model abstains unless it is certain.", error)
    task.calibration = Calibration(min_confidence=limit)
    logger.info("For Metric.target_accuracy, %s abstains under a confidence of %.4f.", model_file.name, limit)
    _add_to(model_file, calibration=task.calibration.describe())


def _add_to(model_file: Path, **entries: Any) -> None:
    if rank() == 0:
        content = torch.load(model_file, map_location="cpu", weights_only=True)
        with atomic_path(model_file) as partial:
            torch.save(content | entries, partial)


def tell_scores(summary: dict[str, Any], experiment: Experiment) -> None:
    averages = [name.removeprefix("best_") for name in summary if name.startswith("best_")]
    of_averages = [key for average in averages for key in (average, f"best_{average}")]
    for name in ("start", "last", "best", "with_copies", *of_averages, "test"):
        if summary.get(name):
            logger.info("%-9s %s", f"{name}:", format_values(summary[name]))
    _compare_with_start(summary, experiment.config.metric.main_indicator)
    if lines := list(estimate_lines(summary.get("estimate") or {}, shown_scores(experiment.task))):
        source = _SOURCES[summary.get("estimated_on", "eval")]
        logger.info("Expect on new data, going by %s:\n%s", source, "\n".join(lines))
    elif (
        "estimate" in summary and experiment.evaluation and experiment.pictures and experiment.task.scoring.headlines()
    ):
        logger.info("There is no estimate for new data, as none of the scored pictures is new to the model.")
    if lines := [*map(one_line, class_lines(summary.get("weak_classes") or {}))]:
        logger.info("Weak and rare classes:\n%s", "\n".join(lines))


def _compare_with_start(summary: dict[str, Any], metric: str) -> None:
    start, best = summary.get("start") or {}, summary.get("best") or {}
    if start.get(metric) is None or best.get(metric) is None:
        return
    if best.get("best_step") == 0:
        logger.info("Training did not beat the %s of its start, so best.pth holds the first weights.", metric)
        return
    counts = f", with {best['fixed']:,} samples fixed and {best['broken']:,} broken" if "fixed" in best else ""
    logger.info("Before and after: %s went from %.4f to %.4f%s.", metric, start[metric], best[metric], counts)
    if RENDERED in start.keys() & best.keys():
        tell_what_is_kept(start[RENDERED], best[RENDERED])


def tell_what_is_kept(before: float, after: float) -> None:
    """Given the rehearsal's scores."""
    logger.info(
        "Of rendered everyday words and numbers, it read %.0f%% before, and reads %.0f%% now.",
        100 * before,
        100 * after,
    )
