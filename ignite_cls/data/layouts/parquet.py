"""Parquet files that hold their pictures."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..readers.parquet_table import ParquetTable
from .label_choice import reading_of_table
from .places import as_pattern, by_role, packed_files
from .reading import Hints, Reading, Strength


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    for role, files in by_role(packed_files(place, ".parquet")).items():
        if (table := ParquetTable(str(files[0]))).holds_images:
            dataset = {"name": "ParquetDataSet", "files": as_pattern(files)}
            dataset |= {"image_column": hints.image_column} if hints.image_column else {}
            yield reading_of_table(Reading(files[0], dataset, "", Strength.CERTAIN, hints, role), table, None)
