"""A dataset's ``only`` and ``leave_out``: the samples that are left out."""

from __future__ import annotations

import csv
import hashlib
import logging
import os
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ..config.components import construct
from ..config.section import Section
from ..errors import UserError, listed, one_line
from ..files.filesystem import text_lines
from ..formats.labels import class_name
from ..support.csv_output import from_text
from ..support.text_files import user_path
from .readers.split_list import NameIndex, SplitList
from .samples import Samples

logger = logging.getLogger(__name__)

_LINES_BEFORE_HEADER = 10
_DIGEST = "sha256:"


def only_listed(samples: Samples, dataset: Section, encoding: str | None) -> Samples:
    """``only`` is a file, or the keys of a ``SplitList``."""
    if (value := dataset.get("only")) is None:
        return samples
    listing = SplitList(value) if isinstance(value, str) else construct(SplitList, dataset.child("only"), ignored=())
    is_listed, unknown = NameIndex(source.key(row) for source, row in samples).matching(listing.names(encoding))
    if len(unknown) > 1:  # one may be a heading
        logger.warning(
            "%s lists %s images that the dataset lacks: %s.", listing.file, f"{len(unknown):,}", listed(unknown)
        )
    return samples.keeping(is_listed)


def without_left_out(samples: Samples, dataset: Section, encoding: str | None) -> Samples:
    """An entry is a sample's path, or its name within its data set."""
    if not dataset.get("leave_out"):
        return samples
    entries = {_spelling(name): where for where, name in _entries(dataset, encoding) if name.strip()}
    entry_of = {os.path.abspath(name): name for name in entries}
    is_kept, used = np.ones(len(samples), bool), set()
    has_digests = any(name.startswith(_DIGEST) for name in entries)
    for sample, (source, row) in enumerate(samples):
        by_path, key = entry_of.get(os.path.abspath(_spelling(source.name(row)))), _spelling(source.key(row))
        digests = {_digest(key), _digest(source.name(row))} if has_digests else set()
        if matches := {by_path, key, *digests} & entries.keys():
            is_kept[sample] = False
            used |= matches
    logger.info("%s leaves out %s samples.", dataset.locate("leave_out"), f"{(~is_kept).sum():,}")
    if unused := [name for name in entries if name not in used]:
        logger.warning(
            "%s: %s names no sample of this dataset (%d of %d entries do not). Correct or delete them.",
            *(entries[unused[0]], one_line(unused[0]), len(unused), len(entries)),
        )
    return samples.keeping(is_kept)


def hide_left_out(config: Any) -> None:
    """For a model file: replace the names that a config's ``leave_out`` lists with digests, which still match."""
    for key, value in config.items() if isinstance(config, dict) else ():
        if key == "leave_out" and isinstance(value, list):
            config[key] = [name if str(name).startswith(_DIGEST) else _digest(str(name)) for name in value]
        else:
            hide_left_out(value)


def _digest(name: str) -> str:
    path = os.path.abspath(_spelling(name))  # as a sample's key may also be its path
    return _DIGEST + hashlib.sha256(os.fsencode(os.path.relpath(path))).hexdigest()[:16]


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
