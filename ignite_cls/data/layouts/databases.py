"""An LMDB, or a folder of them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...files.folders import subfolders
from ..readers.split_names import role_in
from ..sources.databases import is_database
from .reading import Hints, Reading, Strength


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    def reading(folder: Path) -> Reading:
        dataset = {"name": "LMDBDataSet", "data_dir": str(folder)}
        return Reading(folder, dataset, f"the LMDB {folder}", Strength.CERTAIN, hints)

    children = subfolders(place) if place.is_dir() else []
    are_splits = any(role_in(child.name) == "train" for child in children)
    if place.name == "data.mdb" or is_database(place):
        yield reading(place if place.is_dir() else place.parent)
    elif len(children) > 1 and all(map(is_database, children)) and not are_splits:
        yield reading(place)
