"""The names that go with a table's class numbers."""

from __future__ import annotations

from pathlib import Path

from ...errors import UserError
from ...support.console import without_notices
from ..readers.class_list import ClassList, read_class_list
from ..readers.folders import files_in
from ..readers.split_names import words_of
from .reading import Reading

_CLASS_LIST_WORDS = {"classes", "class", "classnames", "labels", "names", "categories", "synset", "synsets"}


def class_list_for(reading: Reading) -> Path | None:
    """A file beside a table of class numbers, with exactly a name for each."""
    numbers = set(reading.labels)
    if reading.table is None or reading.kind != "classes" or not all(n.isdecimal() and len(n) < 7 for n in numbers):
        return None
    lowest, highest = min(map(int, numbers)), max(map(int, numbers))
    for file in files_in(Path(reading.table.title).parent):
        if file.suffix.lower() in (".txt", ".names", ".csv") and _CLASS_LIST_WORDS & set(words_of(file.name)):
            classes = _class_list(file, reading.hints.encoding) if str(file) != reading.table.title else None
            if classes and classes.first_index <= lowest and classes.first_index + len(classes.names) - 1 == highest:
                return file
    return None


def _class_list(file: Path, encoding: str | None) -> ClassList | None:
    try:
        with without_notices():
            return read_class_list(str(file), encoding)
    except UserError:
        return None
