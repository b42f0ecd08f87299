"""Transforms that would destroy what tells the classes apart."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...data.pipeline import Pipeline
from ...data.readers.split_names import words_of
from ...errors import listed
from ...support.findings import Findings

ELONGATED = 2.0
"""The longer side over the shorter, from which a square crop misses most of a picture."""

_SIDEWAYS = {"left", "right", "east", "west", "clockwise", "anticlockwise", "counterclockwise", "cw", "ccw"}
_SIDEWAYS |= {"mirror", "mirrored", "flipped", "rotated", "leftturn", "rightturn", "turnleft", "turnright"}
_UPRIGHT = {"up", "down", "upside", "upright", "north", "south", "inverted", "flipped", "rotated"}
_FLIPS = {"RandomHorizontalFlip": _SIDEWAYS, "AlternatingFlip": _SIDEWAYS, "RandomVerticalFlip": _UPRIGHT}


def changed_by_flip(classes: Sequence[str], flip: str = "RandomHorizontalFlip") -> list[str]:
    """The classes whose names suggest a direction, or are letters of an alphabet."""
    letters = [name for name in classes if len(name) == 1 and name.isalpha()]
    named = [name for name in classes if _FLIPS[flip] & set(words_of(name))]
    is_one_of_many = len(named) < 2 < len(classes)  # such as a right whale
    return letters if len(letters) >= 10 else [] if is_one_of_many else named


def elongations(sizes: np.ndarray) -> np.ndarray:
    return sizes.max(axis=1) / sizes.min(axis=1)


def are_elongated(sizes: np.ndarray) -> bool:
    """Whether too many of the pictures are for a crop."""
    return len(sizes) > 0 and bool(np.mean(elongations(sizes) >= ELONGATED) > 0.2)


def warn_of_flips(classes: Sequence[str], training: Pipeline, findings: Findings) -> None:
    for name, options in training.operations:
        if name in _FLIPS and options.get("p") != 0 and (changed := changed_by_flip(classes, name)):
            findings.warn(
                "flip",
                f"{name} mirrors the training images, but these classes seem to have a direction: {listed(changed)}. "
                "List Train.dataset.transforms without it.",
            )


def warn_of_cropping(sizes: np.ndarray, evaluation: Pipeline, findings: Findings) -> None:
    by_name = dict(evaluation.operations)
    size = by_name["Resize"].get("size") if "Resize" in by_name else None
    if "CenterCrop" not in by_name or (isinstance(size, list) and len(size) == 2) or not len(sizes):
        return
    _, height, width = evaluation.input_shape
    if (elongation := np.median(elongations(sizes / (width, height)))) >= ELONGATED:
        findings.warn(
            "crop",
            f"The images are elongated, so CenterCrop crops away over {1 - 1 / elongation:.0%} of each. "
            "To keep the whole, give Train.dataset.transforms: [Resize].",
        )
