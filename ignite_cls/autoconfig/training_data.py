"""What a recipe is chosen for: the data, and where its config will lie."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..config.loading import load_config
from ..config.paths import expand_paths, relative_to_config
from ..config.schema import Config
from ..data.bit_depth import white_level_of
from ..data.layouts.reading import Reading
from ..tasks.classification.review import are_elongated
from .recipe import BATCH_SIZE, Transform


@dataclass(frozen=True)
class Project:
    """Where a new config is written, and so how it spells paths."""

    folder: Path
    """The config's own."""
    root: Path
    """What lies below it is taken to move with the config."""

    @classmethod
    def of(cls, folder: Path, data: str | Path, out: str | Path) -> Project:
        """Given the two paths as the user wrote them.

        Whoever names both from the working folder thinks of them as one project, also as ../data or configs/a.yml.
        """
        if any(os.path.isabs(os.path.expanduser(path)) for path in (data, out)):
            return cls(folder, folder)
        return cls(folder, Path(os.path.commonpath([folder, Path(os.path.abspath(data)).parent, Path.cwd()])))

    def spelt(self, value: Any) -> Any:
        """A setting's value, with the project's own paths starting from ``$CONFIG_DIR``."""
        if isinstance(value, dict):
            return {key: self.spelt(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.spelt(item) for item in value]
        if isinstance(value, str) and Path(value.removeprefix("hf:")).is_relative_to(self.root):
            return relative_to_config(value, self.folder)
        return value

    def loaded(self, sections: dict[str, Any]) -> Config:
        """As if they had been written to a config in the folder, and read back."""
        sections = self.spelt(sections)
        expand_paths(sections, self.folder)
        return load_config(sections)

    def shortened(self, comment: str) -> str:
        """Without the project's own location, which would be untrue of a copy."""
        return comment.replace(os.path.join(self.root, ""), "") if self.root != self.root.parent else comment


@dataclass(frozen=True)
class TrainingData:
    """The data, and how many of its samples each split gets."""

    train: Reading
    training: int
    validation: int
    test: int
    project: Project
    seconds: float | None = None
    """That training may take. None leaves it to the recipe."""

    @property
    def are_photos(self) -> bool:
        return bool(np.median(self.train.sizes.min(axis=1)) > 64)

    @property
    def is_elongated(self) -> bool:
        return are_elongated(self.train.sizes)

    def input_size(self, side: float, step: int) -> list[int]:
        """The height and width with about the area of a square of that side, and the shape of elongated pictures."""
        sizes = self.train.sizes
        stretch = math.sqrt(np.clip(np.median(sizes[:, 0] / sizes[:, 1]), 1 / 4, 4)) if self.is_elongated else 1
        return [step * max(1, round(side * factor / step)) for factor in (1 / stretch, stretch)]

    @property
    def task_settings(self) -> dict[str, Any]:
        """The keys of ``Global`` that say what a label means, where the ``Architecture`` does not."""
        if self.train.kind != "tags":
            return {}
        separator = self.train.tag_separator
        return {"task": "multi_label"} | ({"tag_separator": separator} if separator else {})

    @property
    def decoding_options(self) -> dict[str, Any]:
        """Those of ``Decode`` without which the images cannot be read."""
        return {"bands": list(self.train.hints.bands)} if self.train.hints.bands else {}

    def decoder(self, mode: str, input_side: int | None = None) -> list[Transform]:
        """Only where the default one would not do. ``input_side`` is that to which the whole picture is scaled."""
        options = self.decoding_options
        if level := white_level_of(self.train.samples):
            options["white_level"] = level
        if input_side and np.median(self.train.sizes.min(axis=1)) >= 4 * input_side:
            options["least_side"] = 2 * input_side
        return [{"Decode": {"img_mode": mode} | options}] if options else []

    def epochs_for(self, steps: int, least: int, most: int) -> int:
        return min(most, max(least, round(steps / math.ceil(len(self.train.labels) / BATCH_SIZE))))
