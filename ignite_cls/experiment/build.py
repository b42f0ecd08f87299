"""Where a config meets objects. It knows no task and no handler by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from ..config.section import Section
from ..data.feeds import EvaluationFeed, TrainingFeed
from ..errors import UserError, listed
from ..handlers.core.collective import world_size
from ..models.pretrained import Pretrained, pretrained_source
from ..runtime.device import Runtime
from ..support.findings import Findings
from ..tasks import task_for
from ..tasks.base import Task
from .data import FeedBuilder, Splits, read_splits
from .model import Pipelines, explain_misfit, fresh_model, input_shape_of, load_pretrained, plan_pipelines

_LEAST_SKIP_BUDGET = 10


@dataclass(frozen=True)
class OwnParts:
    """Objects that a Python caller supplies in place of the config's."""

    model: nn.Module | None = None
    training: TrainingFeed | None = None
    evaluation: Mapping[str, EvaluationFeed] = field(default_factory=dict)
    task: Mapping[str, Any] | None = None


@dataclass
class Experiment:
    """A model with its task and its data, ready to be trained or scored."""

    config: Section
    task: Task
    runtime: Runtime
    model: nn.Module
    pipelines: Pipelines
    input_shape: tuple[int, int, int]
    splits: Splits = field(default_factory=Splits)
    pretrained: Pretrained | None = None
    training: TrainingFeed | None = None
    evaluation: dict[str, EvaluationFeed] = field(default_factory=dict)
    test: EvaluationFeed | None = None
    planned_ranks: int = 1
    """The process count that fixed the total batch size."""
    data_digests: dict[str, dict[str, Any]] = field(default_factory=dict)
    scores: dict[str, Any] | None = None
    """The evaluation that was stored with these weights."""

    @property
    def skip_budget(self) -> int:
        """How many training images may turn out unreadable."""
        share, split = self.config["Global"]["max_lost_share"], self.splits.training
        return max(_LEAST_SKIP_BUDGET, int(share * len(split.samples))) if share and split else 0


def build_experiment(
    config: Section,
    trains: bool,
    findings: Findings | None = None,
    resumed: Mapping[str, Any] | None = None,
    own: OwnParts | None = None,
) -> Experiment:
    """Unless it ``trains``, it has no feeds, and data is read only where nothing else names the labels.

    A run that is ``resumed`` keeps its preprocessing and total batch size, and reads no pretrained weights.
    """
    findings, own = findings or Findings(), own or OwnParts()
    runtime = Runtime.start(config["Global"])
    pretrained = None if resumed else pretrained_source(config["Architecture"], config["Global"])
    # Scoring keeps the weights' own labels; training takes them from the config, and carries rows over by name.
    stored = pretrained.checkpoint.get("task") if pretrained and not trains else None
    task = task_for(config, findings, own.task or stored)
    splits = read_splits(config, task, with_training=True) if trains or not task.labels else Splits()
    first_split = splits.training or next(iter(splits.evaluation.values()), splits.test)
    if not (splits.training or own.training) if trains else not (first_split or task.labels):
        section = config["Train" if trains else "Eval"]
        raise section.error("there is no dataset. Add one, such as {name: ImageFolder, data_dir: FOLDER}.")
    if first_split:
        task.learn_labels(first_split.samples)

    model = own.model or fresh_model(config, task)
    old_labels = _load_first_weights(model, pretrained, task, trains) if pretrained else None
    if resumed and resumed["preprocessing"]:
        pipelines = Pipelines.stored_in(resumed, config["Global"]["output_dir"], trusted=True)
    else:
        pipelines = plan_pipelines(task, model, first_split.samples if first_split else None, pretrained, not trains)
    experiment = Experiment(
        config, task, runtime, model, pipelines, input_shape_of(pipelines.evaluation), splits, pretrained
    )
    experiment.planned_ranks = resumed["run"]["planned_ranks"] if resumed else world_size()
    experiment.training, experiment.evaluation = own.training, dict(own.evaluation)
    if own.training:
        runtime.channels_last = False  # with no image to try, a model that cannot take it would fail in mid-run
    place_model(experiment)
    if trains:
        began_without = resumed["run"]["data"].get("Train", {}).get("without_image") if resumed else None
        add_feeds(experiment, trains, old_labels, began_without)
    elif pretrained:
        experiment.scores = pretrained.checkpoint.get("evaluation")
        task.adopt(experiment.scores)
    return experiment


def _load_first_weights(model: nn.Module, pretrained: Pretrained, task: Task, trains: bool) -> list[str] | None:
    loaded, old_labels = load_pretrained(model, pretrained, task)
    continues = trains and task.config["Global"]["checkpoints"]
    if continues and old_labels not in (None, task.labels):
        raise task.config["Global"].error(
            "its labels differ from this run's, so its optimizer would not fit. Give it as Global.pretrained_model.",
            "checkpoints",
        )
    if loaded.fresh and (continues or not trains):
        raise UserError(
            f"{pretrained.origin} does not fit {listed(loaded.fresh)} of this model, which has {len(task.labels)} "
            "labels. Name the labels that the weights were trained on (Global.class_list_path or "
            "Global.character_dict_path), or train from them as Global.pretrained_model."
        )
    return old_labels


def place_model(experiment: Experiment) -> None:
    try:
        experiment.runtime.place(experiment.model, experiment.input_shape)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise explain_misfit(error, experiment.config["Architecture"], experiment.input_shape) from None


def add_feeds(
    experiment: Experiment, trains: bool, old_labels: list[str] | None = None, began_without: list[int] | None = None
) -> None:
    """Screen the experiment's splits, raise what is wrong with any of them, and make their feeds."""
    splits, pipelines, task = experiment.splits, experiment.pipelines, experiment.task
    builder = FeedBuilder(task, experiment.model, experiment.runtime, experiment.data_digests)
    scored = [*splits.evaluation.values(), *([splits.test] if splits.test else [])]
    if trains and splits.training:
        _, judge = builder.screen(splits.training, pipelines.training, True, began_without)
        builder.warn_of_shared_files(splits.training, scored)
        if experiment.pretrained:
            task.review_fine_tuning(old_labels or task.labels, judge)
    screenings = [builder.screen(split, pipelines.evaluation, is_training=False)[0] for split in scored]
    task.findings.raise_errors()
    if trains and splits.training:
        experiment.training = builder.training_feed(splits.training, pipelines.training, experiment.planned_ranks)
    feeds = [
        builder.evaluation_feed(split, pipelines.evaluation, found)
        for split, found in zip(scored, screenings, strict=True)
    ]
    experiment.evaluation.update(zip(splits.evaluation, feeds, strict=False))
    experiment.test = feeds[-1] if splits.test else None
