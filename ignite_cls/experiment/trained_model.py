"""A model that is ready to be scored or used, and how to make one from a config that names its weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import nn

from ..config.schema import Config
from ..data.pipeline import Pipeline
from ..models.pretrained import pretrained_source
from ..runtime.device import Runtime
from ..support.findings import Findings
from ..tasks.base import Task
from ..tasks.calibration import Calibration
from ..tasks.catalogue import task_for, with_task_defaults
from ..tasks.ensemble import Member
from .idle_settings import warn_of_no_effect
from .model import fresh_model, load_pretrained, misfit_of_labels, model_for, place_model, plan_pipelines
from .splits import no_dataset, read_splits


@dataclass(frozen=True)
class TrainedModel:
    """A model on its device, with its task and its preprocessing, and no data."""

    task: Task
    runtime: Runtime
    model: nn.Module
    pipeline: Pipeline
    scores: dict[str, Any] | None = None
    """The evaluation that was stored with these weights."""

    @classmethod
    def placed(cls, task: Task, model: nn.Module, pipeline: Pipeline, scores: dict[str, Any] | None) -> TrainedModel:
        """In evaluation mode, and deciding as its stored evaluation did."""
        runtime = Runtime.start(task.config.settings)
        place_model(model, task, runtime, pipeline)
        task.use_thresholds(scores)
        return cls(task, runtime, model.eval(), pipeline, scores)

    def as_member(self, name: str) -> Member:
        return Member(name, self.task, self.model, self.pipeline, self.runtime)

    @property
    def config(self) -> Config:
        return self.task.config


def model_from_config(config: Config) -> TrainedModel:
    """The weights keep their own labels. Data is read only where nothing else names them."""
    config = with_task_defaults(config)
    pretrained = pretrained_source(config["Architecture"], config["Global"])
    stored = pretrained.checkpoint if pretrained else {}
    task, samples = task_for(config, Findings(), stored.get("task")), None
    if pretrained and stored:
        task.calibration = Calibration.stored_in(stored, pretrained.origin)
        task.adopt(stored)
        task.follow_config()
    if not task.labels:
        samples = read_splits(task.config, task).first_samples
        if samples is None:
            raise no_dataset(config.eval)
        task.learn_labels(samples)
    if stored.get("evaluation"):
        task.check_thresholds(stored["config"], stored["evaluation"])
    elif config["Metric"].get("target_fpr") is not None:
        warn_of_no_effect(
            task.findings, config["Metric"], "target_fpr", "only training and calibrate choose a threshold"
        )
    model = model_for(task, stored["state_dict"], pretrained.origin) if pretrained else fresh_model(task)
    if pretrained:
        loaded, _ = load_pretrained(model, pretrained, task)
        if any(not layer.lower().startswith("aux") for layer in loaded.fresh):  # those heads only help in training
            raise misfit_of_labels(pretrained, loaded, task)
    pipelines = plan_pipelines(task, model, samples, pretrained, for_testing_only=True)
    return TrainedModel.placed(task, model, pipelines.evaluation, stored.get("evaluation"))
