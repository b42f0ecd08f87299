"""Notes on the files that the chosen reading does not use."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ...errors import listed
from ...files.filesystem import is_folder
from ...pages.finding import ground_truth_files
from ..readers.split_names import words_of
from .places import loose_images
from .reading import Reading

_MOST_IMAGES_COMPARED = 200_000


def left_aside(readings: list[Reading], chosen: Reading) -> list[str]:
    """Files that could have been meant as labels."""
    notes = []
    for each in readings:
        if each.layout == "table" and not each.dataset and "classes" not in words_of(each.place.stem):
            notes.append(f"Left aside {each.place}, which gives no images with labels.")
        elif each.layout in ("table", "sidecars") and each.dataset:
            way = "" if each.layout == chosen.layout else f"; --layout {each.layout} reads that"
            notes.append(f"Left aside {each.evidence}{way}.")
    return notes


def pages_in_no_split(place: Path, train: Reading, readings: Iterable[Reading]) -> list[str]:
    """A note on the ground truth that lies beside the folders of the splits."""
    if train.layout != "pages" or not train.role:
        return []
    datasets = [each.dataset for each in readings if each.layout == "pages"]
    splits = [Path(name) for dataset in datasets for name in dataset.get("label_files") or [dataset["data_dir"]]]
    left = [file for file in ground_truth_files(place) if not any(map(Path(file).is_relative_to, splits))]
    return [f"Left out {len(left):,} ground-truth files that are in no split: {listed(left)}."] if left else []


def unnamed_images(train: Reading, scored: Iterable[Reading]) -> list[str]:
    """A note on the images that lie among those of a training table, and that no table names."""
    if train.layout != "table" or len(train.samples) > _MOST_IMAGES_COMPARED:
        return []
    own, *others = ({source.name(row) for source, row in each.samples} for each in (train, *scored))
    folders = {Path(name).parent for name in own}
    present = {file for folder in folders if is_folder(folder) for file in loose_images(folder)}
    unnamed = sorted(present - set(map(Path, own.union(*others))))
    return [f"{len(unnamed):,} images beside the training ones have no label, such as {unnamed[0]}."] if unnamed else []
