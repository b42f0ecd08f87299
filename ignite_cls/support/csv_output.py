"""CSV that a spreadsheet shows as it is."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO

from ..errors import one_line

PREDICT_HEADER = ("path", "prediction", "confidence", "error")
EVAL_HEADER = ("path", "label", "prediction", "confidence", "correct", "set")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def as_text(cell: Any) -> Any:
    """Text that would run as a formula gets a leading apostrophe. So does one that has it, to keep this reversible."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo ``as_text``."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def is_our_header(headings: Sequence[str]) -> bool:
    return any(tuple(headings[: len(header)]) == header for header in (PREDICT_HEADER, EVAL_HEADER))


def row_writer(file: TextIO) -> Callable[[Iterable[Any]], Any]:
    """A file gets the exact text. A terminal gets control characters spelt out."""
    writer = csv.writer(file)
    if file.isatty():
        return lambda row: writer.writerow(one_line(as_text(cell)) if cell is not None else "" for cell in row)
    return lambda row: writer.writerow(map(as_text, row))
