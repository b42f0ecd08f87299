"""A label file that names the images."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...errors import UserError
from ...files.filesystem import is_folder, read_start
from ...files.folders import files_in, is_image_file, subfolders, walk_images
from ...support.console import without_notices
from ..readers.column_kinds import are_split_names
from ..readers.image_finder import SearchingFinder
from ..readers.label_file import LABEL_SUFFIXES, WORKBOOKS, open_table
from ..readers.split_names import role_in, words_of
from ..readers.table import MalformedRow, Table
from ..readers.text_table import TextTable
from .image_root import ImageRoot, image_root
from .label_choice import as_column, reading_of_table
from .places import holds_images, is_plain_folder
from .reading import Hints, Reading, Strength
from .split_lists import MARKING_WORDS
from .table_rows import by_what_rows_stand_for

_LITTER_WORDS = {"license", "licence", "licenses", "readme", "credits", "attribution", "copyright", "submission"}
_LABEL_WORDS = {"label", "labels", "gt", "groundtruth", "truth", "annotation", "annotations", "anno", "classes", "attr"}
_FOLDER_WORDS = {*_LABEL_WORDS, "meta", "metadata", "list", "lists", "split", "splits", "csv", "ascii"}
_MOST_FILES, _MOST_ALIKE = 30, 10


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    if not is_folder(place):
        if place.name != "data.mdb" and not str(place).lower().endswith(".tar") and not _holds_pictures(place):
            is_set_apart = _FOLDER_WORDS & set(words_of(place.parent.name))
            yield _reading(place, place.parent.parent if is_set_apart else place.parent, hints, is_named=True)
    elif is_plain_folder(place):
        set_apart = [f for f in subfolders(place) if _FOLDER_WORDS & set(words_of(f.name))]
        found = [each for folder in (place, *set_apart) for each in _readings_in(folder, place, hints)]
        yield from found
        if not any(each.dataset for each in found):
            yield from _one_in_each_folder(place, hints)


def _holds_pictures(file: Path) -> bool:
    return file.suffix.lower() == ".parquet" and (not file.is_file() or open_table(file).holds_images)


def _is_named_for_labels(file: Path) -> bool:
    return bool(role_in(file.stem) or _LABEL_WORDS & set(words_of(file.stem)))


def _readings_in(folder: Path, top: Path, hints: Hints) -> Iterator[Reading]:
    everything = files_in(folder)
    image_stems = {file.name.partition(".")[0] for file in everything if is_image_file(file)}
    files = [
        file
        for file in everything
        if file.suffix.lower() in (*LABEL_SUFFIXES, *WORKBOOKS)
        and not _LITTER_WORDS & set(words_of(file.stem))
        and file.name.partition(".")[0] not in image_stems
    ]
    alike = Counter(file.suffix for file in files if re.search(r"\d", file.stem) or not _is_named_for_labels(file))
    files = [  # where there is one for each image, they are no tables
        file
        for file in files
        if alike[file.suffix] <= _MOST_ALIKE or (_is_named_for_labels(file) and not re.search(r"\d", file.stem))
    ]
    for file in files[:_MOST_FILES]:
        try:
            if _holds_pictures(file):
                continue
            reading = _reading(file, top, hints)
            if reading.table and (_is_class_list(reading.table, file, top) or _marks_splits(reading.table, file)):
                continue
            if "data_dir" in reading.dataset:
                yield reading
            elif _is_named_for_labels(file):
                yield replace(reading, dataset={}, strength=Strength.DOUBTFUL)
        except UserError as error:
            # Any file may lie there, but one that names images, or is named for labels, was meant as labels.
            names_images = re.search(rb"(?i)\.(jpe?g|png)\W", read_start(file, 4096))
            if names_images or _is_named_for_labels(file):
                is_likely = names_images and _is_named_for_labels(file) and "has no label" not in str(error)
                strength = Strength.LIKELY if is_likely else Strength.DOUBTFUL
                yield Reading(file, {}, f"the file {file}", strength, hints, role_in(file.stem), problem=str(error))


def _marks_splits(table: Table, file: Path) -> bool:
    """Its second column looks like labels, but says which split an image is in."""
    words = words_of(file.stem)
    is_named_so = "partition" in words or words == ["train", "test", "split"]
    return table.width == 2 and (is_named_so or (bool(MARKING_WORDS & set(words)) and are_split_names(table.values(1))))


def _is_class_list(table: Table, file: Path, top: Path) -> bool:
    """Its numbers find numbered images by chance, but there are far more of those."""
    numbers = [value.strip() for value in table.values(0)]
    if role_in(file.stem) or not all(number.isdecimal() and len(number) < 5 for number in numbers):
        return False
    are_names = len(set(table.values(1))) == len(numbers) >= max(map(int, numbers), default=0)
    return are_names and next(islice(walk_images(top), 2 * len(numbers), None), None) is not None


def _reading(file: Path, top: Path, hints: Hints, is_named: bool = False) -> Reading:
    """It lacks a ``data_dir`` if none of its images is found."""
    with without_notices():
        table = open_table(file, encoding=hints.encoding)
    is_metadata = bool(table.headings) and not is_named and not _is_named_for_labels(file)
    strength = Strength.POSSIBLE if is_metadata else Strength.LIKELY
    dataset = {"name": "SimpleDataSet", "label_file_list": [str(file)]}
    start = Reading(file, dataset, f"the file {file}", strength, hints, role_in(file.stem))
    column = as_column(hints.image_column, table) if hints.image_column else None
    root = image_root(table, file, top, column)
    if root is None and isinstance(table, TextTable) and table.separator == " ":
        with without_notices():
            plain = open_table(file, encoding=hints.encoding, names_have_spaces=False)
        if (found := image_root(plain, file, top, column)) and found.position:
            table, root = plain, found
    if root is None:
        shown = table.previews(range(min(table.width, 8)))
        advice = "Put them in or beside its folder, or name their column with --image-column."
        return replace(start, problem=f"No image that {file} names can be found. {advice}{shown}")
    start.dataset = {"name": "SimpleDataSet", "data_dir": str(root.folder)} | dataset
    start.dataset |= {"search": True} if isinstance(root.finder, SearchingFinder) else {}
    start.dataset["image_column"] = table.spelling(root.position)
    reading = reading_of_table(start, table, root.position, _folders_of(table, root))
    return reading if reading.problem else by_what_rows_stand_for(reading, table, root)


def _folders_of(table: Table, root: ImageRoot) -> list[str]:
    def folder_of(name: str) -> str:
        try:
            return os.path.basename(os.path.dirname(root.finder.find(name))) if name else ""
        except MalformedRow:
            return ""

    return [folder_of(name.strip()) for name in table.values(root.position)]


def _one_in_each_folder(place: Path, hints: Hints) -> Iterator[Reading]:
    """Such as a label file for each book, all with the same columns."""
    folders = [folder for folder in subfolders(place) if holds_images(folder)]
    if len(folders) < 2 or any(role_in(folder.name) for folder in folders):
        return
    files, first = list[str](), None
    for folder in folders:
        own = [each for each in _readings_in(folder, folder, hints) if each.dataset.get("data_dir") == str(folder)]
        if len(own) != 1 or (first and own[0].dataset.get("label_column") != first.dataset.get("label_column")):
            return
        first = first or own[0]
        files += own[0].dataset["label_file_list"]
    assert first is not None
    dataset = {key: value for key, value in first.dataset.items() if key != "data_dir"} | {"label_file_list": files}
    evidence = f"{first.evidence}, and the same in {len(files) - 1:,} more folders"
    yield replace(first, place=place, dataset=dataset, evidence=evidence, role=None)
