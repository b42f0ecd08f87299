"""Read a table by the columns that a config names."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import UserError, listed
from ...support.csv_output import PREDICT_HEADER
from .column_kinds import are_signs, flag_columns, is_no, is_yes, kind_of, share_with_one_flag
from .table import ABSENT, LABEL_HEADINGS, NAME_HEADINGS, Column, MalformedRow, Table, first_known
from .text_table import IMAGE_NAME, TextTable

logger = logging.getLogger(__name__)

LabelColumn = Column | Sequence[Column]
"""One column; ``N-`` for the rest of the line from column N on; or a list of columns, one for each class."""

Record = tuple[str, str, str, str]
"""An image's name, its label, its group and its fold."""


@dataclass(frozen=True)
class Columns:
    image: Column | None = None
    label: LabelColumn | None = None
    group: Column | None = None
    fold: Column | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    """Keep only the rows that have one of these values in each of these columns."""
    has_tags: bool = False
    """Whether a list of label columns may give an image several of them, or none."""


def read_records(table: Table, columns: Columns) -> Iterator[tuple[int, Record | MalformedRow]]:
    """Each wanted row's number, with its record or with what is wrong with it."""
    if isinstance(table, TextTable) and not table.head:
        return
    image = image_position(table, columns.image)
    label_of, rest_from = _label_reader(table, image, columns)
    group = None if columns.group is None else table.position_of(columns.group, "group_column")
    fold = None if columns.fold is None else table.position_of(columns.fold, "fold_column")
    wanted = [(table.position_of(column, "where"), _texts(values)) for column, values in columns.where.items()]
    for number, row in table.rows(rest_from):
        try:
            if isinstance(row, MalformedRow):
                raise row
            if wanted and not all(row[position].strip().lower() in values for position, values in wanted):
                continue
            name = "" if image is None else _image_name(row[image])
            extras = ("" if group is None else row[group].strip(), "" if fold is None else row[fold].strip())
            yield number, (name, label_of(row), *extras)
        except IndexError:
            yield number, MalformedRow("it has no label" if len(row) == 1 else "it has too few fields")  # type: ignore[arg-type]
        except MalformedRow as fault:
            yield number, fault


def _texts(values: Any) -> set[str]:
    return {str(value).strip().lower() for value in (values if isinstance(values, list) else [values])}


def _image_name(text: str) -> str:
    name = text.strip(" \ufeff")
    if not name:
        raise MalformedRow("it names no image")
    return name if name[0] == "[" else name.replace("\\", "/")


def image_position(table: Table, column: Column | None) -> int | None:
    """By default the column whose values end like image files, or else whose heading says so, or else the first."""
    if table.holds_images:
        return None
    if column is not None:
        return table.position_of(column, "image_column")
    if not isinstance(table, TextTable) and (named := first_known(table.headings, NAME_HEADINGS)) is not None:
        return named
    rows = table.head if isinstance(table, TextTable) else table.sample
    votes = Counter(next((k for k, text in enumerate(row) if IMAGE_NAME.search(text)), None) for row in rows)
    found = votes.most_common(1)[0][0] if votes else None
    return found if found is not None else first_known(table.headings, NAME_HEADINGS) or 0


def _label_reader(
    table: Table, image: int | None, columns: Columns
) -> tuple[Callable[[Sequence[str]], str], int | None]:
    """How a row gives its label, and the position from which the rest of the line is one field."""
    column = columns.label
    if isinstance(column, list | tuple):
        positions = [table.position_of(each, "label_column") for each in column]
        return _one_hot_reader(table, positions, columns.has_tags), None
    assert isinstance(column, int | str | None)
    if column is None and columns.has_tags and (flags := _unnamed_flags(table, image)):
        names = listed(table.spelling(position) for position in flags)
        logger.info("%s: the labels are the 0/1 columns %s. Set label_column to choose.", table.title, names)
        return _one_hot_reader(table, flags, has_tags=True), None
    if column is None:
        position, takes_rest = _unnamed_label(table, image)
    elif re.fullmatch(r"\d+-", str(column)):
        position, takes_rest = table.position_of(str(column)[:-1], "label_column"), True
    else:
        position = table.position_of(column, "label_column")
        # Fields past the last heading can only be the label's own commas. After a space, the label is the rest.
        is_last = isinstance(column, str) and position == len(table.headings) - 1
        is_spaced = isinstance(table, TextTable) and table.separator == " " and columns.image is None
        takes_rest = is_last or (is_spaced and position == 1)
    if position == image:
        raise UserError(f"{table.title}: label_column is the column of the images. Name another.")
    failed = PREDICT_HEADER.index("error") if tuple(table.headings[:4]) == PREDICT_HEADER else None

    def label_of(row: Sequence[str]) -> str:
        if row[position] is ABSENT or (failed and row[failed]):
            raise MalformedRow("it has no label")
        return row[position]

    return label_of, position if takes_rest and (image or 0) < position else None


def _one_hot_reader(table: Table, positions: list[int], has_tags: bool) -> Callable[[Sequence[str]], str]:
    if len(positions) < 2:
        raise UserError(f"{table.title}: a list in label_column needs a column for each class, so at least two.")
    names = [str(table.spelling(position)) for position in positions]
    other_no = "-1" if are_signs(table, positions) else None

    def label_of(row: Sequence[str]) -> str:
        flags = [row[position] for position in positions]
        if odd := [flag for flag in flags if not is_yes(flag) and not is_no(flag) and flag.strip() != other_no]:
            raise MalformedRow(f"{odd[0]!r} is neither 0 nor 1")
        classes = [name for name, flag in zip(names, flags, strict=True) if is_yes(flag)]
        if has_tags:
            return json.dumps(classes, ensure_ascii=False)
        if len(classes) != 1:
            raise MalformedRow(f"it has several classes ({listed(classes)})" if classes else "it has no class")
        return classes[0]

    return label_of


def _unnamed_flags(table: Table, image: int | None) -> list[int]:
    others = [position for position in range(table.width) if position != image]
    return [] if any(kind_of(table, position) == "label" for position in others) else flag_columns(table, others)


def _unnamed_label(table: Table, image: int | None) -> tuple[int, bool]:
    """Without ``label_column``: the column with a usual heading, or else the one beside the image's name."""
    named = first_known(table.headings, (*LABEL_HEADINGS, "cls", "txt", "prediction", "tags"))
    if named == image:
        named = None
    if not isinstance(table, TextTable):
        if named is None:
            raise _choose_one(table, image, "no column has a usual heading for labels")
        position, takes_rest = named, False
    elif table.separator == " " and image == 0:
        return 1, True
    else:
        position, takes_rest = _beside_the_name(table, image or 0, named)
    if table.width > 2 and not takes_rest:
        if named is None:
            _refuse_evident_mistake(table, image, position)
        logger.info("%s: the labels are column %s. Set label_column to choose.", table.title, table.spelling(position))
    return position, takes_rest


def _beside_the_name(table: TextTable, image: int, named: int | None) -> tuple[int, bool]:
    widest = max(map(len, table.head))
    beside = image - 1 if image and widest <= image + 1 else image + 1
    position = beside if named is None else named
    if table.separator == "\t":
        return position, False
    if table.is_rectangular and widest > 2 and named is None and image == 0 and len(table.headings) != 2:
        if any(text.strip() for row in table.head for text in row[2:]):
            raise _choose_one(table, image, f"every row has {widest} fields, so the label may be any of them")
        return position, False
    return position, (image, position) == (0, 1) and len(table.headings) <= 2


def _refuse_evident_mistake(table: Table, image: int | None, position: int) -> None:
    kind = kind_of(table, position)
    if kind in ("split", "fold", "ids", "paths", "measurements"):
        raise _choose_one(table, image, f"column {table.spelling(position)} beside the image holds {kind}, not labels")
    if position in _one_hot_columns(table, image):
        raise _choose_one(table, image, f"column {table.spelling(position)} is only one class of several")


def _one_hot_columns(table: Table, image: int | None) -> list[int]:
    flags = flag_columns(table, [k for k in range(table.width) if k != image])
    return flags if flags and share_with_one_flag(table, flags) > 0.5 else []


def _choose_one(table: Table, image: int | None, cause: str) -> UserError:
    where = f"{table.title}:{table.first_line}" if isinstance(table, TextTable) else table.title
    if flags := _one_hot_columns(table, image):
        names = ", ".join(str(table.spelling(position)) for position in flags)
        return UserError(f"{where}: {cause}. Its columns are classes, so set the dataset's label_column: [{names}].")
    rest = "" if table.headings else " For the rest of the line, write 2-."
    others = table.previews(k for k in range(min(table.width, 20)) if k != image)
    return UserError(
        f"{where}: {cause}. Set the dataset's label_column (or --label-column) to one of these.{rest}{others}"
    )
