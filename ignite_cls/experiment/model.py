"""From the ``Architecture`` section and the labels to a model with its first weights and its pipelines."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..config.components import is_import_path
from ..config.schema import Config, operations_of
from ..data.pipeline import Pipeline
from ..data.samples import Samples
from ..errors import UserError, first_line, listed
from ..handlers.core.errors import TrainingError
from ..handlers.core.randomness import derive_seed, seed_host
from ..models.allocation_limit import AllocationLimit, TooLarge
from ..models.pretrained import Pretrained
from ..models.weights import Loaded, Relabelling, load_weights
from ..runtime.device import Runtime
from ..tasks.base import Task
from ..tasks.planning import with_white_level

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipelines:
    training: Pipeline
    evaluation: Pipeline

    @classmethod
    def stored_in(cls, checkpoint: Mapping[str, Any], origin: str, config: Config) -> Pipelines:
        """They run no code but that which the config names too."""
        listed = [*operations_of(config.train.dataset), *operations_of(config.eval.dataset)]
        keys = ("training_preprocessing", "preprocessing")
        return cls(*(Pipeline.from_description(checkpoint[key], origin, False, listed) for key in keys))


def fresh_model(task: Task) -> nn.Module:
    seed_host(derive_seed(task.config.settings.seed, "weights"))
    return task.build_model(task.num_outputs)


def model_for(task: Task, weights: Mapping[str, Any], origin: str) -> nn.Module:
    """A fresh model that is to take these weights. One that is far larger is refused before it fills the memory."""
    try:
        with nullcontext() if task.config.trusted else AllocationLimit(weights):
            return fresh_model(task)
    except TooLarge:
        raise UserError(
            f"The weights in {origin} do not fit its Architecture, which is far larger than they are."
        ) from None


def load_pretrained(model: nn.Module, pretrained: Pretrained, task: Task) -> tuple[Loaded, list[str] | None]:
    """What was loaded, and the labels that the weights were trained on, where they are known."""
    config, checkpoint = task.config, pretrained.checkpoint
    old_labels = checkpoint["task"]["labels"] if "task" in checkpoint else None
    if old_labels is None and (path := config.settings.pretrained_dict_path):
        old_labels = task.read_labels(path, checkpoint)
    relabelling = None
    if old_labels is not None:
        relabelling = Relabelling(
            old_labels, task.labels, task.leading_rows, lambda: task.build_model(task.num_outputs + 1)
        )
    loaded = load_weights(model, checkpoint["state_dict"], pretrained.origin, relabelling)
    if loaded.resized and old_labels is None and config["Architecture"].get("pretrained") is not True:
        logger.info("To keep the rows of labels that stay, name the old labels' file in Global.pretrained_dict_path.")
    return loaded, old_labels


def misfit_of_labels(pretrained: Pretrained, loaded: Loaded, task: Task) -> UserError:
    return UserError(
        f"{pretrained.origin} does not fit {listed(loaded.fresh)} of this model, which has {len(task.labels)} "
        "labels. Name the labels that the weights were trained on (Global.class_list_path or "
        "Global.character_dict_path), or train from them as Global.pretrained_model."
    )


def plan_pipelines(
    task: Task, model: nn.Module, samples: Samples | None, pretrained: Pretrained | None, for_testing_only: bool
) -> Pipelines:
    channels = task.config["Architecture"].get("in_channels", 3)
    if pretrained and _leaves_preprocessing_open(task.config) and _brings_preprocessing(pretrained, task, channels):
        return Pipelines.stored_in(pretrained.checkpoint, pretrained.origin, task.config)
    plan = task.plan(model, samples, for_testing_only)
    if samples and not for_testing_only:
        plan = with_white_level(plan, samples)
    evaluation = Pipeline(plan.evaluation, channels)
    return Pipelines(evaluation if for_testing_only else Pipeline(plan.training, channels), evaluation)


def _leaves_preprocessing_open(config: Config) -> bool:
    datasets = (split.dataset for split in (config.train, config.eval) if split.dataset)
    lists_transforms = any(dataset.get("transforms") is not None for dataset in datasets)
    return not lists_transforms and not config.train.sampler and not config["Architecture"].get("input_size")


def _brings_preprocessing(pretrained: Pretrained, task: Task, channels: int) -> bool:
    """Whether the weights' file has preprocessing that suits this model and needs no one's code."""
    stored = pretrained.checkpoint
    if not stored.get("preprocessing") or stored["task"]["kind"] != task.kind:
        return False
    operations = (*stored["training_preprocessing"]["transforms"], *stored["preprocessing"]["transforms"])
    imports = any(is_import_path(name) for operation in operations for name in operation)
    return stored["preprocessing"]["channels"] == channels and not imports


def place_model(model: nn.Module, task: Task, runtime: Runtime, pipeline: Pipeline) -> None:
    """Move the model to its device, and raise if it cannot take the pipeline's images."""
    channels, height, width = pipeline.input_shape
    try:
        runtime.place(model, pipeline.input_shape)
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        raise TrainingError(f"The model cannot run on {runtime.device}: {first_line(error)}.") from None
    except (RuntimeError, AssertionError, ValueError) as error:
        if "can't allocate memory" in str(error) or "out of memory" in str(error):
            raise MemoryError from None
        raise task.config["Architecture"].error(
            f"the model cannot take images of {height} x {width} with {channels} channels: {first_line(error)}. "
            "Change input_size, the resize in the transforms, or the model."
        ) from None
