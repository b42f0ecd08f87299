"""The names that go with a table's class numbers."""

from __future__ import annotations

from pathlib import Path

from ...errors import UserError
from ...files.filesystem import is_folder
from ...files.folders import files_in
from ...formats.labels import class_name
from ...support.console import without_notices
from ..readers.class_list import ClassList, read_class_list
from ..readers.split_names import words_of
from .reading import Reading

_CLASS_LIST_WORDS = {"classes", "class", "classnames", "labels", "names", "categories", "synset", "synsets"}
_MAP_WORDS = {"label", "name", "category", "map", "mapping", "index", "idx", "id"}


def class_list_for(reading: Reading, path: Path) -> Path | None:
    """A file with a name for each of the labels' numbers or codes: beside their table, or above their folders."""
    if reading.kind != "classes":
        return None
    labels, start = {class_name(label) for label in reading.labels} - {""}, reading.place
    top = path if is_folder(path) else path.parent
    folders = [each for each in (start, *start.parents) if each.is_relative_to(top) and is_folder(each)]
    for file in (file for folder in folders for file in files_in(folder) if file != start):
        suffix, words = file.suffix.lower(), set(words_of(file.name))
        is_map = suffix == ".json" and words & (_CLASS_LIST_WORDS | _MAP_WORDS)
        is_list = reading.table and suffix in (".txt", ".names", ".csv") and words & _CLASS_LIST_WORDS
        if (is_map or is_list) and (classes := _class_list(file, reading.hints.encoding)) and _fits(classes, labels):
            return file
    return None


def _fits(classes: ClassList, labels: set[str]) -> bool:
    if classes.codes and labels <= set(classes.codes):
        return 2 * len(labels) > len(classes.codes)
    if classes.codes or not all(label.isdecimal() and len(label) < 7 for label in labels):
        return False
    lowest, highest = min(map(int, labels)), max(map(int, labels))
    return classes.first_index <= lowest and classes.first_index + len(classes.names) - 1 == highest


def _class_list(file: Path, encoding: str | None) -> ClassList | None:
    try:
        with without_notices():
            return read_class_list(str(file), encoding)
    except UserError:
        return None
