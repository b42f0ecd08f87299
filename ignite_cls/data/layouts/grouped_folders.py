"""A folder for each patient, site or domain, with class folders in each. Or one for each family of classes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...files.folders import subfolders
from ..readers.split_names import role_of
from .places import are_containers, is_plain_folder
from .reading import Hints, Reading, Strength

_GROUPS_INSPECTED = 50


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    groups = subfolders(place) if is_plain_folder(place) else []
    inner = [[folder.name for folder in subfolders(group)] for group in groups[:_GROUPS_INSPECTED]]
    names = sorted(set().union(*inner))
    are_shared = sum(map(len, inner)) >= 1.5 * len(names)
    are_words = len(names) > len(inner) and not any(character.isdigit() for character in "".join(names))
    may_be_classes = len(names) > 1 and all(inner) and not are_containers(names) and not any(map(role_of, names))
    if names and (hints.layout or (may_be_classes and (are_shared or are_words))):
        dataset = {"name": "GroupedImageFolder", "data_dir": str(place)}
        evidence = f"the names of the folders within each folder of {place}"
        yield Reading(place, dataset, evidence, Strength.LIKELY, hints, suggests="classes")
