"""What the sources that read a table share."""

from __future__ import annotations

from collections.abc import Iterator

from ...files.string_table import StringTable
from ..readers.columns import Columns, Record, read_records
from ..readers.table import MalformedRow, Table
from .base import Source


class TabularSource(Source):
    """Keeps each row's label, group and fold."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.has_groups, self.has_folds = columns.group is not None, columns.fold is not None
        self._labels, self._groups, self._folds = StringTable(), StringTable(), StringTable()
        self.malformed: list[tuple[str, str]] = []

    def _records(self, table: Table) -> Iterator[tuple[int, Record]]:
        """The sound rows with their numbers. The others go to ``malformed``."""
        for number, record in read_records(table, self._columns):
            if isinstance(record, MalformedRow):
                self.malformed.append((f"{table.title}:{number}", str(record)))
            else:
                yield number, record

    def _keep(self, record: Record) -> None:
        _, label, group, fold = record
        self._labels.append(label)
        if self.has_groups:
            self._groups.append(group)
        if self.has_folds:
            self._folds.append(fold)

    def __len__(self) -> int:
        return len(self._labels)

    def label(self, row: int) -> str:
        return self._labels[row]

    def group(self, row: int) -> str:
        return self._groups[row] if self.has_groups else ""

    def fold(self, row: int) -> str:
        return self._folds[row] if self.has_folds else ""
