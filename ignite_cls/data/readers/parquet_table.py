"""Parquet files, as Hugging Face and pandas write them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import UserError, first_line, import_extra
from .record_tables import flattened
from .table import ABSENT, Rows, Table


@contextmanager
def opened_parquet(path: str, metadata: Any = None) -> Iterator[Any]:
    """A ``pyarrow.parquet.ParquetFile``. Given its ``metadata``, the footer is not parsed again."""
    arrow = import_extra("pyarrow", "parquet")
    try:
        with import_extra("pyarrow.parquet", "parquet").ParquetFile(path, metadata=metadata) as file:
            yield file
    except (arrow.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as parquet ({first_line(error)}). Download it again.") from None


class ParquetTable(Table):
    """The columns that are not pictures. Hugging Face's class numbers are given as their names."""

    def __init__(self, path: str) -> None:
        self.title = path
        with opened_parquet(path) as file:
            self.metadata, schema = file.metadata, file.schema_arrow
        self.image_columns = [field.name for field in schema if _is_picture(field.type)]
        self.headings = [field.name for field in schema if field.name not in self.image_columns]
        self.holds_images = bool(self.image_columns)
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        items = {key: f.get("feature", f) for key, f in features.items() if isinstance(f, dict)}  # of a list, too
        self._class_names = {key: f["names"] for key, f in items.items() if isinstance(f, dict) and "names" in f}

    def rows(self, rest_from: int | None = None) -> Rows:
        with opened_parquet(self.title, self.metadata) as file:
            batches = file.iter_batches(columns=self.headings, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                yield number, [self._text(heading, record[heading]) for heading in self.headings]

    def _text(self, heading: str, value: Any) -> str:
        if heading in self._class_names and isinstance(value, int):
            names = self._class_names[heading]
            return names[value] if 0 <= value < len(names) else ABSENT  # -1 marks a test set's hidden labels
        if isinstance(value, list):
            value = [self._text(heading, item) for item in value] if heading in self._class_names else value
            return flattened({"items": value}).get("items", ABSENT)
        return ABSENT if value is None else str(value)


def _is_picture(kind: Any) -> bool:
    """Bytes, or Hugging Face's struct of ``bytes`` and ``path``."""
    types = import_extra("pyarrow", "parquet").types
    return (
        types.is_binary(kind)
        or types.is_large_binary(kind)
        or (types.is_struct(kind) and kind.get_field_index("bytes") >= 0)
    )
