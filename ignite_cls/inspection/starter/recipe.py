"""What a new config says about the model and its training, and the helpers that spell it."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...config.yaml_text import dump_yaml
from ...data.bit_depth import white_level_of
from ...data.layouts.reading import Reading
from ...errors import one_line

logger = logging.getLogger(__name__)

BATCH_SIZE = 32


@dataclass(frozen=True)
class Job:
    """The data, and how many of its samples each split gets."""

    train: Reading
    training: int
    validation: int
    test: int

    @property
    def task_settings(self) -> dict[str, Any]:
        """The keys of ``Global`` that say what a label means, where the ``Architecture`` does not."""
        if self.train.kind != "tags":
            return {}
        separator = self.train.tag_separator
        return {"task": "multi_label"} | ({"tag_separator": separator} if separator else {})

    def epochs_for(self, steps: int, least: int, most: int) -> int:
        return min(most, max(least, round(steps / math.ceil(len(self.train.labels) / BATCH_SIZE))))


@dataclass(frozen=True)
class Recipe:
    """Lines of the config."""

    start: str
    """For the user: the first weights, and what is trained."""
    seconds: float
    settings: list[str]
    sections: list[str]
    training_transforms: list[str] = field(default_factory=list)
    evaluation_transforms: list[str] = field(default_factory=list)
    dataset: list[str] = field(default_factory=list)
    batch_size: int = BATCH_SIZE
    dictionary: list[str] | None = None


def inline(value: Any) -> str:
    return dump_yaml(value, inline=True)


def setting(key: str, value: Any, why: str = "") -> str:
    return f"{key}: {inline(value)}" + (f"  # {one_line(why)}" if why else "")


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def clamp(value: float, least: int, most: int) -> int:
    """The whole number at or below the value, within the limits."""
    return int(np.clip(value, least, most))


def one_digit(value: float) -> float:
    return float(f"{value:.0e}")


def decoding(job: Job, mode: str) -> list[str]:
    level, why = white_level_of(job.train.samples), "the 16-bit files keep to this range"
    return [setting("- Decode", {"img_mode": mode, "white_level": level}, why)] if level else []


def two_phases(frozen_epochs: int, later_epochs: int, rate_ratio: float, trained: Any = "head") -> list[str]:
    """The ``Handlers`` section of a run that trains the head, and then for ``later_epochs`` the whole model."""
    if not later_epochs:
        return ["Handlers:", f"  {setting('freeze', {'all_but': trained})}"]
    restart = {"restart_epoch": frozen_epochs, "restart_scale": one_digit(rate_ratio)}
    return [
        "Handlers:",
        f"  {setting('freeze', {'all_but': trained, 'until_epoch': frozen_epochs})}",
        f"  {setting('schedule', restart, 'then the whole model, at a lower rate')}",
    ]


def warn_of_starting_from_nothing(faults: list[str], way_out: str) -> None:
    reasons = "".join(f"  {one_line(fault)}\n" for fault in faults)
    logger.warning(
        "NO PRETRAINED MODEL CAN BE HAD, so this config trains a small one from nothing. "
        "With few samples it will be far worse.\n%s  Run init again with %s.",
        reasons,
        way_out,
    )
