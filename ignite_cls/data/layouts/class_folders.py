"""A folder for each class."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...errors import listed
from ...files.folders import subfolders, walk_images
from ...support.run_names import UNFAMILIAR, UNSURE
from ..label_signs import named_like_splits
from ..readers.split_names import Role, role_of
from .places import are_containers, holds_images, is_derived, is_plain_folder
from .reading import Hints, Reading, Strength

_CLASSES_INSPECTED = 20
_MASK_ENDINGS = ("_mask", "_seg", "_segmentation", "_gt")


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    folders = [folder for folder in subfolders(place) if holds_images(folder)] if is_plain_folder(place) else []
    inner = [{child.name for child in subfolders(folder)} for folder in folders[:_CLASSES_INSPECTED]]
    all_names = [folder.name for folder in folders]
    excluded = {*named_like_splits(all_names), *filter(is_derived, set[str]().union(*inner))}
    excluded |= {UNSURE, UNFAMILIAR}.intersection(all_names)
    excluded |= set() if hints.layout else {*_copies(folders, inner), *_masks(folders)}
    names = [name for name in all_names if name not in excluded]
    if not names:
        return

    def reading(role: Role | None, others: set[str]) -> Reading:
        dataset = {"name": "ImageFolder", "data_dir": str(place)} | ({"exclude": sorted(others)} if others else {})
        evidence = f"the names of the folders in {place}" + (f", less {listed(sorted(others))}" if others else "")
        return Reading(place, dataset, evidence, Strength.LIKELY, hints, role, suggests="classes")

    shared = sorted(set.intersection(*inner) - excluded)
    roles = {name: role for name in set().union(*inner) if (role := role_of(name))}
    if len(names) > 1 and len(set(roles.values())) > 1 and any(roles.get(name) == "train" for name in shared):
        for role in dict.fromkeys(roles.values()):  # cat/train, cat/test, dog/train...
            yield reading(role, excluded | {name for name in roles if roles[name] != role})
        return
    found = reading("train" if any(map(role_of, excluded)) else None, excluded)
    if hints.layout is None and are_containers(names):
        found.strength = Strength.DOUBTFUL
        found.problem = (
            f"The folders in {place} are not named like classes: {listed(names)}. Add a file with an image name and "
            "a label on each line, or, if they are classes, pass --layout folders."
        )
    yield found


def _copies(folders: list[Path], inner: list[set[str]]) -> Iterator[str]:
    """A folder that holds all the others again, as an archive that was unpacked twice leaves."""
    for folder, children in zip(folders, inner, strict=False):
        if len(children) > 1 and children == {other.name for other in folders} - {folder.name}:
            yield folder.name


def _masks(folders: list[Path]) -> Iterator[str]:
    """The folders and the patterns of pictures that are named after other pictures. A shop may sell masks, too."""
    stems = {folder: {Path(file).stem for file in islice(walk_images(folder), 200)} for folder in folders[:50]}
    plain = {stem for folder in stems if not is_derived(folder.name) for stem in stems[folder]}
    for folder, own in stems.items():
        if is_derived(folder.name) and (folder.name.lower() != "masks" or own & plain):
            yield folder.name
    for ending in _MASK_ENDINGS:
        if 4 * sum(stem + ending in plain for stem in plain) > len(plain):
            yield f"*{ending}*"
