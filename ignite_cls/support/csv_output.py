"""CSV that a spreadsheet shows as it is."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from ..errors import one_line

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def as_text(cell: Any) -> Any:
    """Text that would run as a formula gets a leading apostrophe. So does one that has it, to keep this reversible."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def row_writer(file: TextIO) -> Callable[[Iterable[Any]], Any]:
    """A file gets the exact text. A terminal gets control characters spelt out."""
    writer = csv.writer(file)
    if file.isatty():
        return lambda row: writer.writerow(one_line(as_text(cell)) if cell is not None else "" for cell in row)
    return lambda row: writer.writerow(map(as_text, row))
