"""WebDataset shards, read in place."""

from __future__ import annotations

import os
from array import array
from collections.abc import Mapping
from typing import Any

from ...errors import listed
from ...files.archives import read_span
from ...files.filesystem import matching_files
from ...files.string_table import StringTable
from ...handlers.progress import progress_bar
from ...images.decoding import UnreadableImage
from ..readers.columns import Columns, LabelColumn
from ..readers.shard_table import ShardTable
from ..readers.table import Column
from .tabular import TabularSource


class WebDataset(TabularSource):
    """All the shards are one source, so their samples are shuffled and shared out as a folder's are.

    Args:
        shards: Tar files, or patterns such as ``train-{000..099}.tar``.
        image_column: The picture's field, such as ``jpg``, where a sample has several.
    """

    has_names = True

    def __init__(
        self,
        shards: str | list[str],
        label_column: LabelColumn | None = None,
        image_column: str | None = None,
        group_column: Column | None = None,
        fold_column: Column | None = None,
        where: Mapping[str, Any] | None = None,
        may_write: bool = True,
        has_tags: bool = False,
    ) -> None:
        super().__init__(Columns(None, label_column, group_column, fold_column, where or {}, has_tags))
        self._files = matching_files(shards, "The shard")
        self.title = listed(self._files, 1)
        self._keys, self._shards, self._offsets, self._sizes = StringTable(), array("I"), array("q"), array("q")
        with progress_bar(len(self._files), "index", "shard") as bar:
            for shard, file in enumerate(self._files):
                self._add(shard, ShardTable(file, keeps_index=may_write), image_column)
                bar.update()

    def _add(self, shard: int, table: ShardTable, image_column: str | None) -> None:
        if image_column is not None and image_column not in table.pictures:
            raise ValueError(f"{table.title} has no pictures '{image_column}'. Choose from: {listed(table.pictures)}")
        fields = list(table.pictures.values()) if image_column is None else [table.pictures[image_column]]
        for number, record in self._records(table) if table.keys else ():
            spans = [span for field in fields if (span := field[number - 1])]
            if len(spans) > 1:
                raise ValueError(
                    f"the samples of {table.title} have several pictures: {listed(table.pictures)}. "
                    "Name one in image_column (for init and eval, --image-column)"
                )
            if not spans:
                self.malformed.append((f"{table.title}:{number}", "it has no picture"))
                continue
            self._keys.append(table.keys[number - 1])
            self._shards.append(shard)
            self._offsets.append(spans[0][0])
            self._sizes.append(spans[0][1])
            self._keep(record)

    def key(self, row: int) -> str:
        return self._keys[row]

    def name(self, row: int) -> str:
        return os.path.join(self._files[self._shards[row]], self._keys[row])

    def byte_count(self, row: int) -> int:
        if not self._sizes[row]:
            raise UnreadableImage("the file is empty")
        return self._sizes[row]

    def read(self, row: int) -> bytes:
        try:
            return read_span(self._files[self._shards[row]], self._offsets[row], self._sizes[row])
        except OSError as error:
            raise UnreadableImage(f"its shard cannot be read ({error.strerror})") from None
