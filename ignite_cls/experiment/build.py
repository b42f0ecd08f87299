"""From a config to all that a training run works on."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from ..config.schema import Config
from ..config.yaml_text import dump_yaml
from ..data.feeds import EvaluationFeed, TrainingFeed
from ..data.grouping.record import PictureRecord
from ..data.grouping.separation import Separator
from ..data.reweighing import ORDER_RULES, OrderRules
from ..handlers.core.collective import world_size
from ..models.networks import Network, network_of
from ..models.pretrained import Pretrained, pretrained_source
from ..models.traced import traced_network
from ..runtime.device import Runtime
from ..support.findings import Findings
from ..tasks.base import Task
from ..tasks.catalogue import task_for
from ..tasks.targets import TARGET_KEYS, lasting_targets, targets_in, with_targets
from .feeds import FeedBuilder
from .idle_settings import report_idle_settings
from .model import Pipelines, load_model, place_model, plan_pipelines
from .separating import separate_as_first_released, separate_for_training
from .splits import Split, Splits, no_dataset, read_splits
from .trained_model import TrainedModel

logger = logging.getLogger(__name__)

_LEAST_SKIP_BUDGET = 10


@dataclass(frozen=True)
class OwnParts:
    """Objects that a Python caller supplies in place of the config's."""

    model: nn.Module | None = None
    training: TrainingFeed | None = None
    evaluation: Mapping[str, EvaluationFeed] = field(default_factory=dict)
    task: Mapping[str, Any] | None = None
    optimizer: Any = None
    """One that is made, or a function of the parameters."""
    handlers: Mapping[str, Any] = field(default_factory=dict)
    separator: Separator | None = None
    """One that has looked at these training samples already."""
    is_a_stage: bool = False
    """Of a longer job, which tells the user the outcome itself."""


@dataclass
class Experiment:
    """A model with its task and its data, ready to be trained."""

    task: Task
    runtime: Runtime
    model: nn.Module
    pipelines: Pipelines
    pretrained: Pretrained | None
    splits: Splits
    training: TrainingFeed
    evaluation: dict[str, EvaluationFeed]
    test: EvaluationFeed | None
    planned_ranks: int
    """The process count that fixed the total batch size."""
    order_version: int
    data_digests: dict[str, dict[str, Any]]
    pictures: PictureRecord | None
    """None for a run that release 0.1.0 began."""
    with_copies: EvaluationFeed | None = None
    """The whole validation set, where some of it is not new to the model and so is left out of ``evaluation``."""
    inherited_targets: Mapping[str, Any] = field(default_factory=dict)
    """The keys of ``Metric`` that came from the model that the run started from."""
    network: Network | None = None
    """For the model files, where the config alone cannot rebuild the model."""
    own: OwnParts = field(default_factory=OwnParts)

    @property
    def config(self) -> Config:
        return self.task.config

    @property
    def trained(self) -> TrainedModel:
        """The model as it is now."""
        return TrainedModel(self.task, self.runtime, self.model, self.pipelines.evaluation)

    @property
    def skip_budget(self) -> int:
        """How many training images may turn out unreadable."""
        share, split = self.config.settings.max_lost_share, self.splits.training
        return max(_LEAST_SKIP_BUDGET, int(share * len(split.whole or split.samples))) if share and split else 0


def build_experiment(
    config: Config,
    findings: Findings | None = None,
    resumed: Mapping[str, Any] | None = None,
    own: OwnParts | None = None,
) -> Experiment:
    """A run that is ``resumed`` keeps its preprocessing and total batch size, and reads no pretrained weights."""
    own = own or OwnParts()
    runtime = Runtime.start(config.settings)
    task = task_for(config, findings or Findings(), own.task)
    task.findings.has_begun = bool(resumed)
    report_idle_settings(task)
    pretrained = None if resumed else pretrained_source(task.config["Architecture"], task.config["Global"])
    if first_weights := resumed or (pretrained and pretrained.checkpoint):
        task.inherit_from(first_weights, is_resumed=bool(resumed))
    splits = read_splits(task.config, task)
    if not splits.training and not own.training:
        raise no_dataset(config.train)
    inherited = resumed["run"].get("inherited_targets", {}) if resumed else {}
    if pretrained and (inherited := _targets_of_start(pretrained, task, splits)):
        logger.info("As %s did, the model aims at %s.", pretrained.origin, dump_yaml(inherited, inline=True))
        task = task_for(with_targets(config, inherited), task.findings, own.task)
        task.inherit_from(pretrained.checkpoint)
    pictures = _separate(splits, task, resumed, pretrained, own)
    if splits.first_samples is not None:
        task.learn_labels(splits.first_samples)

    is_continued = pretrained is not None and config.settings.checkpoints
    if is_continued and task.pretrained_labels not in (None, task.labels):
        cause = "its labels differ from this run's, so its optimizer would not fit"
        raise config.settings.error(f"{cause}. Give it as Global.pretrained_model.", "checkpoints")
    model = load_model(task, pretrained, "by name" if is_continued else "partly", own.model)
    old_labels = (task.pretrained_labels or task.labels) if pretrained else None
    if resumed and resumed["preprocessing"]:
        pipelines = Pipelines.stored_in(resumed, f"the checkpoint in {config.settings.output_dir}", config)
    else:
        pipelines = plan_pipelines(task, model, splits.first_samples, pretrained, for_testing_only=False)
    if own.training:
        runtime.channels_last = False  # with no image to try, a model that cannot take it would fail in mid-run
        model.to(runtime.device)
    else:
        place_model(model, task, runtime, pipelines.evaluation)

    order_version = resumed["run"].get("order_version", 1) if resumed else OrderRules.version
    builder = FeedBuilder(task, model, runtime, ORDER_RULES[order_version])
    _screen(builder, splits, pipelines, old_labels, resumed)
    ranks = resumed["run"]["planned_ranks"] if resumed else world_size()
    training = builder.training_feed(splits.training, pipelines.training, ranks) if splits.training else own.training
    assert training is not None
    feeds = {name: builder.evaluation_feed(split, pipelines.evaluation) for name, split in splits.evaluation.items()}
    test = builder.evaluation_feed(splits.test, pipelines.evaluation) if splits.test else None
    task.findings.raise_errors()
    return Experiment(
        task=task,
        runtime=runtime,
        model=model,
        pipelines=pipelines,
        pretrained=pretrained,
        splits=splits,
        training=training,
        evaluation={**own.evaluation, **feeds},
        test=test,
        planned_ranks=ranks,
        order_version=order_version,
        data_digests=builder.digests,
        pictures=pictures,
        with_copies=_feed_with_copies(builder, splits.validation, pipelines),
        inherited_targets=inherited,
        network=network_of(model) or _own_network(own, config, pipelines),
        own=own,
    )


def _targets_of_start(pretrained: Pretrained, task: Task, splits: Splits) -> dict[str, Any]:
    """Those that the config leaves to it, and that still make sense."""
    stored = pretrained.checkpoint
    metric, described = (stored.get("config") or {}).get("Metric") or {}, stored.get("task") or {}
    is_open = splits.scored or task.config.eval.holds_out, not task.config["Metric"].keys() & TARGET_KEYS
    if described.get("kind") != task.kind or not targets_in(metric) or not all(is_open):
        return {}
    if task.is_stratified and splits.first_samples is not None:
        task.learn_labels(splits.first_samples)
    return lasting_targets(metric, described["labels"], task.labels)


def _feed_with_copies(builder: FeedBuilder, validation: Split | None, pipelines: Pipelines) -> EvaluationFeed | None:
    if validation is None or validation.whole is None:
        return None
    return builder.whole_feed(validation, pipelines.evaluation)


def _separate(
    splits: Splits, task: Task, resumed: Mapping[str, Any] | None, pretrained: Pretrained | None, own: OwnParts
) -> PictureRecord | None:
    """Leaves the validation set with what is new to the model."""
    if resumed:
        record = PictureRecord.stored_in(resumed, f"The checkpoint in {task.config.settings.output_dir}")
        if record is None:
            separate_as_first_released(splits, task)
            return None
    else:
        record = PictureRecord.stored_in(pretrained.checkpoint, pretrained.origin) if pretrained else None
    record = separate_for_training(splits, task, record or PictureRecord(), bool(resumed), own.separator)
    if splits.validation:
        splits.validation.keep_only_new()
    return record


def _own_network(own: OwnParts, config: Config, pipelines: Pipelines) -> Network | None:
    """Files that do not know how to prepare an image cannot be predicted with, and so need none."""
    if own.model is None or (own.training and not config.eval.dataset):
        return None
    return traced_network(own.model, pipelines.evaluation.input_shape)


def _screen(
    builder: FeedBuilder,
    splits: Splits,
    pipelines: Pipelines,
    old_labels: list[str] | None,
    resumed: Mapping[str, Any] | None,
) -> None:
    """Raises what is wrong with any split."""
    if splits.training:
        began_without = resumed["run"]["data"].get("Train", {}).get("without_image") if resumed else None
        check = builder.screen(splits.training, pipelines.training, True, began_without)
        if not resumed:
            check.report_on_new_run()
            everything = splits.training.whole or splits.training.samples  # as init saw it
            builder.task.review_training_data(everything, pipelines.training, pipelines.evaluation)
        if old_labels is not None:
            check.report_forgetting(old_labels)
    for split in splits.scored:
        builder.screen(split, pipelines.evaluation, is_training=False)
    builder.task.findings.raise_errors()


def conditions(experiment: Experiment) -> dict[str, Any]:
    """What must stay the same for a resumed run to be bit-identical."""
    device = experiment.runtime.device
    names: dict[str, Any] = {"cuda": torch.cuda.get_device_name, "mps": lambda _: "mps"}
    return {
        "processes": world_size(),
        "threads": torch.get_num_threads() if device.type == "cpu" else None,
        "device": names[device.type](device) if device.type in names else torch.backends.cpu.get_cpu_capability(),
        "torch": str(torch.__version__),
    }
