"""From the ``Architecture`` section and the labels to a model with its first weights and its pipelines."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from ..config.components import is_import_path
from ..config.section import Section
from ..data.pipeline import Pipeline
from ..data.samples import Samples
from ..errors import UserError
from ..models.factory import new_model
from ..models.pretrained import Pretrained
from ..models.weights import Loaded, Relabelling, load_weights
from ..support.randomness import derive_seed, seed_host
from ..tasks.base import Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipelines:
    training: Pipeline
    evaluation: Pipeline

    @classmethod
    def stored_in(cls, checkpoint: Mapping[str, Any], origin: str, trusted: bool) -> Pipelines:
        keys = ("training_preprocessing", "preprocessing")
        return cls(*(Pipeline.from_description(checkpoint[key], origin, trusted) for key in keys))


def input_shape_of(pipeline: Pipeline) -> tuple[int, int, int]:
    """Channels, height and width of a typical input."""
    example = np.zeros((32, 128, 3) if pipeline.text_resize else (256, 256, 3), np.uint8)
    own = Pipeline(pipeline.operations, pipeline.channels)
    height, width, channels = own.load(example)[0].shape
    return channels, height, width


def fresh_model(config: Section, task: Task) -> nn.Module:
    seed_host(derive_seed(config["Global"]["seed"], "weights"))
    return new_model(config["Architecture"], task.num_outputs)


def load_pretrained(model: nn.Module, pretrained: Pretrained, task: Task) -> tuple[Loaded, list[str] | None]:
    """What was loaded, and the labels that the weights were trained on, where they are known."""
    config, checkpoint = task.config, pretrained.checkpoint
    old_labels = checkpoint["task"]["labels"] if "task" in checkpoint else None
    if old_labels is None and (path := config["Global"]["pretrained_dict_path"]):
        old_labels = task.read_labels(path, checkpoint)
    relabelling = None
    if old_labels is not None:
        relabelling = Relabelling(
            old_labels, task.labels, task.leading_rows, lambda: new_model(config["Architecture"], task.num_outputs + 1)
        )
    loaded = load_weights(model, checkpoint["state_dict"], pretrained.origin, relabelling)
    if loaded.resized and old_labels is None and config["Architecture"].get("pretrained") is not True:
        logger.info("To keep the rows of labels that stay, name the old labels' file in Global.pretrained_dict_path.")
    return loaded, old_labels


def plan_pipelines(
    task: Task, model: nn.Module, samples: Samples | None, pretrained: Pretrained | None, for_testing_only: bool
) -> Pipelines:
    config = task.config
    if pretrained and pretrained.checkpoint.get("preprocessing") and _leaves_preprocessing_open(config):
        stored = pretrained.checkpoint
        names = [
            name
            for key in ("training_preprocessing", "preprocessing")
            for op in stored[key]["transforms"]
            for name in op
        ]
        same_channels = stored["preprocessing"]["channels"] == config["Architecture"].get("in_channels", 3)
        if same_channels and stored["task"]["kind"] == task.kind and not any(map(is_import_path, names)):
            return Pipelines.stored_in(stored, pretrained.origin, trusted=False)
    plan, channels = task.plan(model, samples, for_testing_only), config["Architecture"].get("in_channels", 3)
    evaluation = Pipeline(plan.evaluation, channels)
    return Pipelines(evaluation if for_testing_only else Pipeline(plan.training, channels), evaluation)


def _leaves_preprocessing_open(config: Section) -> bool:
    lists_transforms = any(
        (config[split]["dataset"] or {}).get("transforms") is not None for split in ("Train", "Eval")
    )
    return not lists_transforms and not config["Train"]["sampler"] and not config["Architecture"].get("input_size")


def explain_misfit(error: Exception, architecture: Section, shape: tuple[int, int, int]) -> UserError:
    cause = str(error).strip().splitlines()[0].rstrip(".") if str(error).strip() else type(error).__name__
    return architecture.error(
        f"the model cannot take images of {shape[1]} x {shape[2]} with {shape[0]} channels: {cause}. "
        "Change input_size, the resize in the transforms, or the model."
    )
