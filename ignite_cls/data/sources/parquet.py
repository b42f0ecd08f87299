"""Parquet files that hold their pictures, read in place."""

from __future__ import annotations

import logging
import os
from array import array
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from ...errors import UserError, listed
from ...files.filesystem import matching_files
from ...files.image_input import read_file
from ...images.decoding import UnreadableImage
from ..readers.columns import Columns, LabelColumn
from ..readers.parquet_table import ParquetTable, opened_parquet
from ..readers.table import Column
from .tabular import TabularSource

logger = logging.getLogger(__name__)

_CACHE_BYTES = 512 << 20


class ParquetDataSet(TabularSource):
    """Parquet can be read only a row group at a time, so each process keeps the latest groups that it has read.

    Args:
        files: Parquet files, or patterns such as ``data/train-*.parquet``.
        image_column: The column of the pictures, where there are several.
    """

    def __init__(
        self,
        files: str | list[str],
        label_column: LabelColumn | None = None,
        image_column: str | None = None,
        group_column: Column | None = None,
        fold_column: Column | None = None,
        where: Mapping[str, Any] | None = None,
        split: str = "test",
        has_tags: bool = False,
    ) -> None:
        super().__init__(Columns(None, label_column, group_column, fold_column, where or {}, has_tags))
        self._tables = [ParquetTable(file) for file in matching_files(files, "The parquet file")]
        self.title = listed((table.title for table in self._tables), 1)
        self._image_columns = [_image_column_of(table, image_column) for table in self._tables]
        self._first_rows = [_first_rows_of_groups(table.metadata) for table in self._tables]
        self._files, self._positions = array("I"), array("q")
        self._cache: OrderedDict[tuple[int, int], Any] = OrderedDict()
        self._cached_bytes = 0
        for index, table in enumerate(self._tables):
            for number, record in self._records(table):
                self._files.append(index)
                self._positions.append(number - 1)
                self._keep(record)
        if split == "train" and sum(os.path.getsize(table.title) for table in self._tables) > _CACHE_BYTES:
            logger.warning(
                "%s is too large to keep in memory, so each shuffled sample costs the reading of its whole row group. "
                "If 'data wait' is high, 'ignite-cls pack' makes an LMDB of it.",
                self.title,
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": OrderedDict(), "_cached_bytes": 0}  # a spawned worker fills its own

    def key(self, row: int) -> str:
        return f"{self._files[row]}:{self._positions[row] + 1}"

    def name(self, row: int) -> str:
        return f"{self._tables[self._files[row]].title}#{self._positions[row] + 1}"

    def read(self, row: int) -> bytes:
        file, position = self._files[row], self._positions[row]
        group = bisect_right(self._first_rows[file], position) - 1
        picture = self._pictures(file, group)[position - self._first_rows[file][group]].as_py()
        if isinstance(picture, dict):
            if picture["bytes"] is None and picture.get("path"):
                return read_file(os.path.join(os.path.dirname(self._tables[file].title), picture["path"]))
            picture = picture["bytes"]
        if picture is None:
            raise UnreadableImage("its picture is null")
        return picture

    def _pictures(self, file: int, group: int) -> Any:
        if (file, group) not in self._cache:
            table = self._tables[file]
            try:
                with opened_parquet(table.title, table.metadata) as opened:
                    pictures = opened.read_row_group(group, [self._image_columns[file]], use_threads=False).column(0)
            except UserError as error:
                raise UnreadableImage(str(error).rstrip(".")) from None
            while self._cache and pictures.nbytes + self._cached_bytes > _CACHE_BYTES:
                self._cached_bytes -= self._cache.popitem(last=False)[1].nbytes
            self._cache[file, group] = pictures
            self._cached_bytes += pictures.nbytes
        self._cache.move_to_end((file, group))
        return self._cache[file, group]


def _image_column_of(table: ParquetTable, wanted: str | None) -> str:
    if not table.image_columns:
        raise ValueError(f"{table.title} holds no pictures. If it names image files, read it with a SimpleDataSet")
    if wanted in table.image_columns or (wanted is None and len(table.image_columns) == 1):
        return wanted or table.image_columns[0]
    raise ValueError(
        f"the pictures of {table.title} are in: {listed(table.image_columns)}. "
        "Name one in image_column (for init and eval, --image-column)"
    )


def _first_rows_of_groups(metadata: Any) -> list[int]:
    return [0, *accumulate(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))][:-1]
