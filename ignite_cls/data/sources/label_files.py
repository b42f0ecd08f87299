"""Label files, whose rows name image files."""

from __future__ import annotations

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import one_line
from ...files.string_table import StringTable
from ...support.text_files import user_path
from ..readers.columns import Columns, LabelColumn, Record
from ..readers.image_finder import ImageFinder, SearchingFinder
from ..readers.label_file import open_table
from ..readers.table import Column, MalformedRow
from .base import Source, existing_folder, with_ratios
from .files import ImageFiles
from .tabular import TabularSource


class LabelFile(TabularSource, ImageFiles):
    finds_files = False

    def __init__(
        self,
        file: Path,
        data_dir: Path | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        columns: Columns | None = None,
        search: bool = False,
        within: str | None = None,
        merge_rows: bool = False,
    ) -> None:
        root = file.parent if data_dir is None else data_dir
        ImageFiles.__init__(self, root)
        TabularSource.__init__(self, columns or Columns())
        self.title, self._lines = str(file), array("I")
        is_name_first = not isinstance(self._columns.image, int) or self._columns.image == 1
        table = open_table(file, delimiter, encoding, names_have_spaces=is_name_first)
        finder = (SearchingFinder if search else ImageFinder)(root)
        if table.holds_images:
            raise ValueError(f"{file} holds the images themselves. Read it with a ParquetDataSet")
        for number, record in _merged(self._records(table)) if merge_rows else self._records(table):
            try:
                name = finder.find(record[0], record[1])
            except MalformedRow as fault:
                self.malformed.append((f"{file}:{number}", str(fault)))
                continue
            if within is None or name.removeprefix("./").startswith(f"{within.strip('/')}/"):
                images = finder.images_in(name)
                if images and not self.has_groups:  # the images of one folder belong together
                    self.has_groups, self._groups = True, StringTable([""] * len(self._names))
                for image in images or [name]:
                    self._names.append(image)
                    self._lines.append(number)
                    self._keep((*record[:2], record[2] or name * bool(images), record[3]))

    def where(self, row: int) -> str:
        return one_line(f"{self.title}:{self._lines[row]} ({self.name(row)})")


def _merged(records: Iterable[tuple[int, Record]]) -> Iterator[tuple[int, Record]]:
    """One for each image, at its first row, with the labels of all its rows as a list."""
    firsts, tags = dict[str, tuple[int, Record]](), defaultdict[str, list[str]](list)
    for number, record in records:
        firsts.setdefault(record[0], (number, record))
        tags[record[0]].append(record[1])
    for name, (number, record) in firsts.items():
        yield number, (name, json.dumps(tags[name], ensure_ascii=False), *record[2:])


def simple_dataset(
    label_file_list: str | Sequence[str],
    data_dir: str | None = None,
    delimiter: str | None = None,
    ratio_list: float | Sequence[float] | None = None,
    encoding: str | None = None,
    label_column: LabelColumn | None = None,
    image_column: Column | None = None,
    group_column: Column | None = None,
    fold_column: Column | None = None,
    where: Mapping[str, Any] | None = None,
    search: bool = False,
    within: str | None = None,
    merge_rows: bool = False,
    has_tags: bool = False,
) -> list[Source]:
    """Label files. Without a ``data_dir``, each file's image names start from its own folder.

    Args:
        search: Find each image anywhere below that folder, by the end of its path.
        within: Keep only the rows whose image lies in this subfolder of it.
        merge_rows: An image has a row for each of its labels.
    """
    root = None if data_dir is None else existing_folder(data_dir)
    files = [label_file_list] if isinstance(label_file_list, str) else label_file_list
    separator = "\t" if delimiter == "\\t" else delimiter
    columns = Columns(image_column, label_column, group_column, fold_column, where or {}, has_tags)
    options = root, separator, encoding, columns, search, within, merge_rows
    sources = [LabelFile(user_path(file), *options) for file in files]
    return with_ratios(sources, ratio_list)
