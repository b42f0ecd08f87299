"""From a config to all that a training run works on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from ..config.schema import Config
from ..data.feeds import EvaluationFeed, TrainingFeed
from ..data.reweighing import ORDER_RULES, OrderRules
from ..handlers.core.collective import world_size
from ..models.networks import Network, network_of
from ..models.pretrained import Pretrained, pretrained_source
from ..models.traced import traced_network
from ..runtime.device import Runtime
from ..support.findings import Findings
from ..tasks.base import Task
from ..tasks.catalogue import task_for
from .feeds import FeedBuilder
from .idle_settings import warn_of_idle_settings
from .model import Pipelines, fresh_model, load_pretrained, misfit_of_labels, place_model, plan_pipelines
from .splits import Splits, no_dataset, read_splits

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
    network: Network | None = None
    """For the model files, where the config alone cannot rebuild the model."""
    own: OwnParts = field(default_factory=OwnParts)

    @property
    def config(self) -> Config:
        return self.task.config

    @property
    def skip_budget(self) -> int:
        """How many training images may turn out unreadable."""
        share, split = self.config.settings.max_lost_share, self.splits.training
        return max(_LEAST_SKIP_BUDGET, int(share * len(split.samples))) if share and split else 0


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
    warn_of_idle_settings(task)
    pretrained = None if resumed else pretrained_source(task.config["Architecture"], task.config["Global"])
    if first_weights := resumed or (pretrained and pretrained.checkpoint):
        task.adopt(first_weights)
    if resumed:
        task.resume_as(resumed["task"])
    splits = read_splits(task.config, task)
    if not splits.training and not own.training:
        raise no_dataset(config.train)
    if splits.first_samples is not None:
        task.learn_labels(splits.first_samples)

    model = own.model or fresh_model(task)
    old_labels = _load_first_weights(model, pretrained, task) if pretrained else None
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
    return Experiment(
        task=task,
        runtime=runtime,
        model=model,
        pipelines=pipelines,
        pretrained=pretrained,
        splits=splits,
        training=training,
        evaluation={**own.evaluation, **feeds},
        test=builder.evaluation_feed(splits.test, pipelines.evaluation) if splits.test else None,
        planned_ranks=ranks,
        order_version=order_version,
        data_digests=builder.digests,
        network=network_of(model) or _own_network(own, config, pipelines),
        own=own,
    )


def _own_network(own: OwnParts, config: Config, pipelines: Pipelines) -> Network | None:
    """Files that do not know how to prepare an image cannot be predicted with, and so need none."""
    if own.model is None or (own.training and not config.eval.dataset):
        return None
    return traced_network(own.model, pipelines.evaluation.input_shape)


def _load_first_weights(model: nn.Module, pretrained: Pretrained, task: Task) -> list[str]:
    """Gives the labels that the weights were trained on. Output rows carry over by name."""
    loaded, old_labels = load_pretrained(model, pretrained, task)
    if task.config.settings.checkpoints:
        if old_labels not in (None, task.labels):
            raise task.config.settings.error(
                "its labels differ from this run's, so its optimizer would not fit. "
                "Give it as Global.pretrained_model.",
                "checkpoints",
            )
        if loaded.fresh:
            raise misfit_of_labels(pretrained, loaded, task)
    return old_labels or task.labels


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
        builder.warn_of_shared_files(splits.training, splits.scored)
        builder.warn_of_shared_groups(splits.training, splits.scored)
        if not resumed:
            check.report_on_new_run()
            builder.task.review_training_data(splits.training.samples, pipelines.training, pipelines.evaluation)
        if old_labels is not None:
            check.report_forgetting(old_labels)
    for split in splits.scored:
        builder.screen(split, pipelines.evaluation, is_training=False)
    builder.task.findings.raise_errors()
