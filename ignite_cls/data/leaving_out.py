"""A dataset's ``leave_out``: the samples that are left out."""

from __future__ import annotations

import csv
import logging
import os
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..config.section import Section
from ..errors import UserError, one_line
from ..support.csv_output import from_text
from ..support.text_files import user_path
from .filesystem import text_lines
from .readers.class_list import class_name
from .samples import Samples

logger = logging.getLogger(__name__)

_LINES_BEFORE_HEADER = 10


def without_left_out(samples: Samples, dataset: Section, encoding: str | None) -> Samples:
    """An entry is a sample's path, or its name within its data set."""
    if not dataset.get("leave_out"):
        return samples
    entries = {_spelling(name): where for where, name in _entries(dataset, encoding) if name.strip()}
    entry_of = {os.path.abspath(name): name for name in entries}
    is_kept, used = np.ones(len(samples), bool), set()
    for sample, (source, row) in enumerate(samples):
        by_path, key = entry_of.get(os.path.abspath(_spelling(source.name(row)))), _spelling(source.key(row))
        if matches := {by_path, key} & entries.keys():
            is_kept[sample] = False
            used |= matches
    logger.info("%s leaves out %s samples.", dataset.locate("leave_out"), f"{(~is_kept).sum():,}")
    if unused := [name for name in entries if name not in used]:
        logger.warning(
            "%s: %s names no sample of this dataset (%d of %d entries do not). Correct or delete them.",
            *(entries[unused[0]], one_line(unused[0]), len(unused), len(entries)),
        )
    return samples.keeping(is_kept)


def _spelling(name: str) -> str:
    return os.path.expanduser(class_name(name).replace("\\", "/").removeprefix("./"))


def _entries(dataset: Section, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Where each stands, and its name. A file has one a line, or is a table with a column ``path``."""
    value = dataset["leave_out"]
    if isinstance(value, list):
        yield from ((dataset.locate("leave_out"), str(name)) for name in value)
        return
    if not isinstance(value, str):
        raise dataset.error("expected a file that lists samples, or a list of their names.", "leave_out")
    lines = list(text_lines(user_path(value), encoding, "The list of samples to leave out"))
    header = _header_in(lines[:_LINES_BEFORE_HEADER])
    if header is None:
        yield from ((f"{value}:{number}", line.strip().strip('"')) for number, line in enumerate(lines, 1))
        return
    number, separator, column = header
    rows = csv.reader((f"{line}\n" for line in lines[number:]), delimiter=separator)
    try:
        yield from ((f"{value}:{number + rows.line_num}", from_text(row[column])) for row in rows if row[column:])
    except csv.Error as error:
        raise UserError(f"{value}:{number + rows.line_num}: {error}. Look for a quote that is not closed.") from None


def _header_in(lines: list[str]) -> tuple[int, str, int] | None:
    """The number of the line with the heading ``path``, its separator, and that column."""
    for (number, line), separator in product(enumerate(lines, 1), ",;\t"):
        headings = [heading.strip(' "').lower() for heading in line.split(separator)]
        if "path" in headings:
            return number, separator, headings.index("path")
    return None
