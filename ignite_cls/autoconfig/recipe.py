"""A way to train a model, as data that can be compared and varied."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import one_line

logger = logging.getLogger(__name__)

BATCH_SIZE = 32
_STEPS_AN_EPOCH = 100

Transform = Mapping[str, Mapping[str, Any] | None]
"""An entry of a config's ``transforms``: a name, and its options."""


@dataclass(frozen=True)
class Optimizer:
    name: str
    lr: float
    weight_decay: float
    filter_bias_and_bn: bool | None = None
    groups: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Freezing:
    """Only the ``trained`` parts learn: for good, or ``until_epoch``, and then the whole model at a scaled rate."""

    trained: str | Sequence[str] = "head"
    until_epoch: int | None = None
    later_rate_scale: float = 1.0

    def handlers(self) -> dict[str, Any]:
        if self.until_epoch is None:
            return {"freeze": {"all_but": self.trained}}
        restart = {"restart_epoch": self.until_epoch, "restart_scale": one_digit(self.later_rate_scale)}
        return {"freeze": {"all_but": self.trained, "until_epoch": self.until_epoch}, "schedule": restart}


@dataclass(frozen=True)
class Recipe:
    start: str
    """For the user: the first weights, and what is trained."""
    seconds: float
    """That it is expected to take on this machine."""
    architecture: Mapping[str, Any]
    optimizer: Optimizer
    epochs: int
    warmup_epochs: float
    training_transforms: Sequence[Transform] = ()
    evaluation_transforms: Sequence[Transform] = ()
    batch_size: int = BATCH_SIZE
    samples_per_epoch: int | None = None
    freezing: Freezing | None = None
    feature_views: int | None = None
    language_model: float | None = None
    handlers: Mapping[str, Any] = field(default_factory=dict)
    """Besides those that freeze."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """More keys of ``Global``."""
    loss: Mapping[str, Any] = field(default_factory=dict)
    metric: Mapping[str, Any] = field(default_factory=dict)
    dictionary: Sequence[str] | None = None
    has_much_to_learn: bool = False
    """Whether its start reads the data so poorly that more training samples are sure to help."""
    trains_on_all: bool = False
    """Whether it also takes the samples that would be held out."""
    notes: Sequence[str] = ()
    """For the user."""

    def sections(self) -> dict[str, Any]:
        """A config that lacks only the data. None and empty sections stand for the defaults."""
        dataset = {"samples_per_epoch": self.samples_per_epoch, "transforms": self.training_transforms}
        handlers = self.freezing.handlers() if self.freezing else {}
        return _pruned(
            {
                "Global": {"epoch_num": self.epochs, "feature_views": self.feature_views, **self.settings},
                "Architecture": self.architecture,
                "Optimizer": vars(self.optimizer),
                "LRScheduler": {"name": "LinearLR", "warmup_epoch": self.warmup_epochs},
                "Loss": self.loss,
                "PostProcess": {"language_model": self.language_model},
                "Metric": self.metric,
                "Handlers": {**handlers, **self.handlers},
                "Train": {"dataset": dataset, "loader": {"batch_size_per_card": self.batch_size}},
                "Eval": {"dataset": {"transforms": self.evaluation_transforms}},
            }
        )

    def for_gpu(self, samples: int) -> Recipe:
        """With mixed precision, and a larger batch where an epoch of so many samples still has enough steps."""
        factor = 2 ** clamp(math.log2(max(1, samples / _STEPS_AN_EPOCH / self.batch_size)), 0, 2)
        return replace(self, settings={**self.settings, "use_amp": True}, batch_size=self.batch_size * factor)


def _pruned(section: Mapping[str, Any]) -> dict[str, Any]:
    """Without empty entries. In ``Architecture`` those have a meaning, such as a part with its default options."""
    entries = (
        (key, _pruned(value) if isinstance(value, Mapping) and key != "Architecture" else value)
        for key, value in section.items()
    )
    return {key: value for key, value in entries if value not in (None, {}, (), [])}


def clamp(value: float, least: int, most: int) -> int:
    """The whole number at or below the value, within the limits."""
    return int(np.clip(value, least, most))


def one_digit(value: float) -> float:
    return float(f"{value:.0e}")


def warn_of_starting_from_nothing(faults: list[str], way_out: str) -> None:
    reasons = "".join(f"  {one_line(fault)}\n" for fault in faults)
    logger.warning(
        "NO PRETRAINED MODEL CAN BE HAD, so this config trains a small one from nothing. "
        "With few samples it will be far worse.\n%s  Run init again with %s.",
        reasons,
        way_out,
    )
