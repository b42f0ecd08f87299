"""The names by which a run's folder is known, also to code that only has to keep clear of one."""

from __future__ import annotations

import re
from pathlib import Path

CONFIG_NAMES = ("config.yml", "run_config.yml")
"""The second is for a folder in which the user has a config.yml of their own."""
CONFIG_HEADER = "# Written by ignite_cls: this run's settings, defaults included. It is a valid config.\n"
SAMPLE_IMAGES = "sample_images"
SAMPLE_IMAGE = re.compile(r"\d_\w*\.png")
BATCH_PICTURE = "check_batch.png"
UNSURE, UNFAMILIAR = "_unsure", "_unfamiliar"
"""The folders of ``predict --sort-into`` that are no classes."""
CLASS_NAME = ".ignite_cls.class"
"""In one of its other folders: the class's real name, where no folder can have that."""


def was_written_by_a_run(config: Path) -> bool:
    if not config.is_file():
        return False
    with config.open("rb") as file:
        return file.read(len(CONFIG_HEADER) - 1) == CONFIG_HEADER.rstrip().encode()


def stored_config_in(folder: Path) -> Path | None:
    """The resolved config of the run that has begun in the folder, if one has."""
    return next(filter(was_written_by_a_run, (folder / name for name in reversed(CONFIG_NAMES))), None)


def model_file_at(path: Path) -> Path:
    """For a run's folder, its best model. For a published model's, its ONNX file."""
    names = ("best.pth", "latest.pth", "inference.onnx")
    return next((file for name in names if (file := path / name).is_file()), path)
