"""An Excel workbook as the lines that saving it as CSV would give."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from typing import Any

from ...errors import UserError, first_line, listed
from .split_names import role_of
from .text_table import IMAGE_NAME

_MOST_UNPACKED_BYTES = 1 << 30
_ROWS_INSPECTED = 50

Sheet = list[list[str]]


def workbook_lines(title: str, content: bytes) -> list[str]:
    """One for each row of the sheet that names the images. Sheets named like splits are joined, with a split column."""
    sheets = {name: rows for name, rows in _sheets_of(title, content).items() if any(rows)}
    with_images = {name: rows for name, rows in sheets.items() if _names_images(rows)} or sheets
    if len(with_images) > 1:
        headers = {tuple(rows[0]) for rows in with_images.values()}
        if not all(map(role_of, with_images)) or len(headers) > 1:
            raise UserError(
                f"{title} has several sheets that may hold labels: {listed(with_images)}. Keep one of them."
            )
        (header,) = headers
        body = ([name, *row] for name, rows in with_images.items() for row in rows[1:] if row)
        with_images = {"": [["split", *header], *body]}
    rows = next(iter(with_images.values()), [])
    margin = min((next(k for k, cell in enumerate(row) if cell) for row in rows if row), default=0)
    width = max(map(len, rows), default=0)
    return [_line([*row, *[""] * (width - len(row))][margin:]) if row else "" for row in rows]


def _sheets_of(title: str, content: bytes) -> dict[str, Sheet]:
    import openpyxl  # slow to import

    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > _MOST_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_UNPACKED_BYTES >> 20:,} MB")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that it does not know
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return {sheet.title: _rows_of(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # its parsers raise many types
        raise UserError(f"{title} cannot be read as a workbook ({first_line(error)}). Save it as CSV.") from None


def _rows_of(sheet: Any) -> Sheet:
    sheet.reset_dimensions()  # which other programs state wrongly
    rows = []
    for cells in sheet.iter_rows():
        row = [_text_of(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _text_of(cell: Any) -> str:
    """As the sheet shows it, as far as labels go: 7 with the format 000 is 007, and never 7.0."""
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _names_images(rows: Sheet) -> bool:
    return any(IMAGE_NAME.search(cell) for row in rows[:_ROWS_INSPECTED] for cell in row)


def _line(row: list[str]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerow(row)
    return text.getvalue().removesuffix("\r\n")
