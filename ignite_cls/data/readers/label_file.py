"""Open a label file as a table, by its extension or by how it starts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...errors import UserError
from ...files.filesystem import exists, read_bytes, text_lines
from ...support.text_files import missing_path, whole_text
from .parquet_table import ParquetTable
from .record_tables import RecordTable, cvat_records, json_lines, json_records, parse_json
from .table import Table
from .text_table import TextTable, without_comments
from .workbook import workbook_lines

LABEL_SUFFIXES = (
    ".txt",
    ".tsv",
    ".csv",
    ".jsonl",
    ".ndjson",
    ".manifest",
    ".json",
    ".lst",
    ".list",
    ".xml",
    ".parquet",
    ".xlsx",
    ".xlsm",
)
WORKBOOKS = (".xls", ".ods", ".mat")
"""Those that cannot be read."""


def open_table(
    path: Path, delimiter: str | None = None, encoding: str | None = None, names_have_spaces: bool = True
) -> Table:
    title, suffix = str(path), path.suffix.lower()
    if not exists(path):
        raise UserError(missing_path(path, "The label file"))
    if suffix in WORKBOOKS:
        raise UserError(
            f"{path} is a workbook, not text. Save it as .xlsx or CSV, with an image and a label in each row."
        )
    if suffix in (".xlsx", ".xlsm"):
        lines = workbook_lines(title, read_bytes(path))
        return TextTable(title, lambda: iter(lines), ",")
    if suffix == ".parquet":
        return ParquetTable(title)
    if suffix == ".xml":
        records = cvat_records(title, read_bytes(path))
        return RecordTable(title, lambda: enumerate(records, 1))
    if suffix == ".json" and (document := _json_document(path, encoding)):
        return document

    def read() -> Iterator[str]:
        return text_lines(path, encoding, "The label file")

    first_lines = [line.strip() for _, line in islice(without_comments(read()), 3)]
    if any(line.startswith('{"') for line in first_lines) and first_lines[0] not in ("{", "["):
        return RecordTable(title, lambda: json_lines(read()))
    if first_lines and (first_lines[0] in ("{", "[") or first_lines[0].startswith(("{ ", "[{"))):
        return _json_document(path, encoding) or RecordTable(title, lambda: json_lines(read()))
    return TextTable(title, read, delimiter, names_have_spaces)


def _json_document(path: Path, encoding: str | None) -> RecordTable | None:
    """None for JSON Lines."""
    try:
        records = json_records(parse_json(whole_text(read_bytes(path), path, encoding)))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" or not error.doc.lstrip().startswith(("{", "[")):
            return None
        raise UserError(
            f"{path}:{error.lineno}: not valid JSON ({error.msg}). Correct it, or export it again."
        ) from None
    except (RecursionError, AttributeError, TypeError, OSError):
        raise UserError(f"{path} is no list of images with their labels. Give the labels as CSV.") from None
    return RecordTable(str(path), lambda: enumerate(records, 1))
