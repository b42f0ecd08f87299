"""From the ``Architecture`` section and the labels to a model with its first weights and its pipelines."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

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


def load_model(
    task: Task,
    pretrained: Pretrained | None,
    fit: Literal["partly", "for use", "by name", "exactly"],
    model: nn.Module | None = None,
) -> nn.Module:
    """The task's network with its weights. Every command gets its model here.

    Args:
        fit: How the weights must cover it. Training takes them ``partly``. Weights of other labels or another program
            may fit ``by name``, or ``for use``, without the layers that only help training. A model file's own fit
            ``exactly``.
        model: A caller's own, in place of a new one.
    """
    weights = pretrained.checkpoint["state_dict"] if pretrained else None
    if model is None:
        seed_host(derive_seed(task.config.settings.seed, "weights"))
        try:
            # A model that is far larger than a stranger's weights is refused before it fills the memory.
            with AllocationLimit(weights) if weights and not task.config.trusted else nullcontext():
                model = task.build_model(task.num_outputs)
        except TooLarge:
            raise _misfit(pretrained, "which is far larger than they are") from None
    if pretrained and fit == "exactly":
        try:
            model.load_state_dict(pretrained.checkpoint["state_dict"])
        except RuntimeError as error:
            raise _misfit(pretrained, str(error)[:300]) from None
    elif pretrained:
        fresh = _load_by_name(model, pretrained, task).fresh
        needed = [layer for layer in fresh if fit == "by name" or not layer.lower().startswith("aux")]
        if needed and fit != "partly":
            raise UserError(
                f"{pretrained.origin} does not fit {listed(fresh)} of this model, which has {len(task.labels)} "
                "labels. Name the labels that the weights were trained on (Global.class_list_path or "
                "Global.character_dict_path), or train from them as Global.pretrained_model."
            )
    return model


def _misfit(pretrained: Pretrained | None, cause: str) -> UserError:
    return UserError(f"The weights in {pretrained and pretrained.origin} do not fit its Architecture, {cause}.")


def _load_by_name(model: nn.Module, pretrained: Pretrained, task: Task) -> Loaded:
    """Output rows carry over by label, where the weights' own labels are known."""
    settings, old_labels, relabelling = task.config.settings, task.pretrained_labels, None
    if old_labels is not None:
        relabelling = Relabelling(
            old_labels, task.labels, task.leading_rows, lambda: task.build_model(task.num_outputs + 1)
        )
    elif settings.pretrained_dict_path:
        raise settings.error(f"{task.kind} has no list of labels. Remove it.", "pretrained_dict_path")
    loaded = load_weights(model, pretrained.checkpoint["state_dict"], pretrained.origin, relabelling)
    if loaded.resized and old_labels is None and task.config["Architecture"].get("pretrained") is not True:
        logger.info("To keep the rows of labels that stay, name the old labels' file in Global.pretrained_dict_path.")
    return loaded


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
