"""Label files: one image name and its label a line, in whatever dialect."""

from __future__ import annotations

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ...errors import UserError
from ...support.text_files import read_lines
from ..images import IMAGE_SUFFIXES

logger = logging.getLogger(__name__)

NAME_COLUMNS = ("filename", "filepath", "file", "path", "imagepath", "imgpath", "imagename", "image", "img", "name")
LABEL_COLUMNS = ("text", "label", "labels", "transcription", "words", "word", "gt", "class", "classname", "category")

_SUFFIX = rf"\.(?:{'|'.join(suffix[1:] for suffix in sorted(IMAGE_SUFFIXES))})"
_IMAGE_NAME = re.compile(rf"""{_SUFFIX}["'\] ]*$""", re.IGNORECASE)
_HOLDS_IMAGE_NAME = re.compile(rf"{_SUFFIX}(?![0-9a-z])", re.IGNORECASE)
_SEPARATOR_AFTER_NAME = re.compile(rf"""{_SUFFIX}["\]]*(?: *([\t,;|])|( ))""", re.IGNORECASE)
_SPACED_ROW = re.compile(rf'\s*"?(.*?{_SUFFIX})"? +(.*)', re.IGNORECASE)
# Tab-separated files have no quoting, but quotes round the image's name can be nothing else.
_QUOTED_NAME_FIRST = re.compile(rf'"[^"\t]*{_SUFFIX}"\t', re.IGNORECASE)
_FILLER = ' \t,;|"\ufeff\xa0\x1a'
_ROWS_TO_INSPECT = 1000

Row = tuple[str, str]
Parser = Callable[[str], Row]


class MalformedRow(Exception):
    """The message says what is wrong with the line."""


def read_label_file(
    path: Path, delimiter: str | None = None, encoding: str | None = None, label_column: int | None = None
) -> Iterator[tuple[int, Row | MalformedRow]]:
    """Each line's number, with its image name and label or with what is wrong with it."""
    numbered = enumerate(read_lines(path, encoding, "The label file"), 1)
    lines = ((number, line) for number, line in numbered if line.strip(_FILLER))
    head = [entry for _, entry in zip(range(_ROWS_TO_INSPECT), lines, strict=False)]
    if not head:
        return
    if any(line.lstrip().startswith(('{"', "[{")) or line.strip() in ("{", "[") for _, line in head[:3]):
        parse = _json_parser(path, head)
    else:
        head, parse = _table_parser(path, head, delimiter, label_column)
    for number, line in chain(head, lines):
        try:
            name, label = parse(line)
            name = name.strip(" \ufeff")
            if not name:
                raise MalformedRow("it names no image")
            yield number, (name if name[0] == "[" else name.replace("\\", "/"), label)
        except MalformedRow as fault:
            yield number, fault


def column_key(heading: str) -> str:
    return re.sub("[^a-z0-9]", "", heading.lower())


def _column(headings: list[str], known: tuple[str, ...]) -> int | None:
    keys = [column_key(heading) for heading in headings]
    return next((keys.index(name) for name in known if name in keys), None)


def _json_parser(path: Path, head: list[tuple[int, str]]) -> Parser:
    def parse(line: str) -> Row:
        try:
            record = json.loads(line.lstrip("\ufeff"), parse_int=str, parse_float=str)  # 1.50 is a label, not 1.5
        except (ValueError, RecursionError):
            raise MalformedRow("it is not valid JSON") from None
        keys = list(record) if isinstance(record, dict) else []
        name, label = _column(keys, NAME_COLUMNS), _column(keys, LABEL_COLUMNS)
        if name is None or label is None or not all(isinstance(record[keys[k]], str) for k in (name, label)):
            raise MalformedRow('it needs an object with the strings "filename" and "text" (or "label")')
        return record[keys[name]], record[keys[label]]

    faults = []
    for _, line in head[:20]:
        try:
            parse(line)
            return parse
        except MalformedRow as fault:
            faults.append(fault)
    raise UserError(
        f"{path}:{head[0][0]}: {faults[0]}. JSON labels must be JSON Lines, one object a line, "
        'such as {"filename": "a.jpg", "text": "hello"}.'
    )


def _table_parser(
    path: Path, head: list[tuple[int, str]], delimiter: str | None, label_column: int | None
) -> tuple[list[tuple[int, str]], Parser]:
    """The lines of the head that are data, and how to split them."""
    separator = delimiter or _separator_of(path, head)
    first = _first_data_row([line for _, line in head], separator)
    for number, line in head[:first]:
        logger.info("%s:%d: skipping %r, which is a header or a title.", path, number, line[:80])
    data = head[first:]
    if separator == " " or not data:
        return data, _split_at_space
    is_padded = separator != "\t" and 2 * sum(line.partition(separator)[2][:1] == " " for _, line in data) > len(data)
    rows = [_fields(line, separator, is_padded) for _, line in data]
    headings = _fields(head[first - 1][1], separator, True) if first else []
    name_column = _image_column(rows, headings)
    if label_column is not None:
        return data, _column_parser(separator, is_padded, name_column, label_column - 1)
    named = _column(headings, LABEL_COLUMNS) if len(headings) > name_column else None
    widths = {len(row) for row in rows if len(row) > 1}
    beside = name_column - 1 if name_column and max(widths, default=0) <= name_column + 1 else name_column + 1
    label = beside if named in (None, name_column) else named
    has_more_columns = len(widths) == 1 and min(widths) > 2
    if has_more_columns and separator != "\t" and named is None and name_column == 0 and len(headings) != 2:
        if any(field.strip() for row in rows for field in row[2:]):
            raise UserError(
                f"{path}:{data[0][0]}: every row has {min(widths)} fields, so the label may be the second field or "
                "the rest of the line. Add a header row such as 'file,label,...', quote the labels, "
                "or set the dataset's label_column: 2."
            )
    elif separator != "\t" and (name_column, label) == (0, 1) and len(headings) <= 2:
        return data, _rest_of_line_parser(separator, is_padded)
    return data, _column_parser(separator, is_padded, name_column, label or 0)


def _separator_of(path: Path, head: list[tuple[int, str]]) -> str:
    lines = [line for _, line in head]
    if 2 * sum("\t" in line.rstrip("\t") for line in lines) > len(lines):
        return "\t"
    votes = Counter(found[1] or found[2] for line in lines if (found := _SEPARATOR_AFTER_NAME.search(line)))
    if votes:
        return votes.most_common(1)[0][0]
    for separator in "\t,;| ":
        if 2 * sum(separator in line.strip() for line in lines) > len(lines):
            return separator
    raise UserError(
        f"{path}:{head[0][0]}: {lines[0][:80]!r} has no label. Each line needs an image name, a tab and the label; "
        "for another separator, set the dataset's delimiter."
    )


def _first_data_row(lines: list[str], separator: str) -> int:
    names_an_image = [bool(_HOLDS_IMAGE_NAME.search(line)) for line in lines]
    if any(names_an_image[:6]) and all(names_an_image[names_an_image.index(True) :][:2]):
        return names_an_image.index(True)
    for index, line in enumerate(lines[:6]):  # names without extensions: only known column names give a header away
        headings = _fields(line, separator, True)
        if _column(headings, NAME_COLUMNS) is not None and _column(headings, LABEL_COLUMNS) is not None:
            return index + 1
    return 0


def _image_column(rows: list[list[str]], headings: list[str]) -> int:
    votes = Counter(next((k for k, field in enumerate(row) if _IMAGE_NAME.search(field)), None) for row in rows)
    found = votes.most_common(1)[0][0]
    return found if found is not None else _column(headings, NAME_COLUMNS) or 0


def _fields(line: str, separator: str, is_padded: bool) -> list[str]:
    if separator == "\t" and not _QUOTED_NAME_FIRST.match(line):
        return line.split(separator)
    if '"' not in line or len(separator) > 1:
        return [field.removeprefix(" ") if is_padded else field for field in line.split(separator)]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=is_padded))


def _column_parser(separator: str, is_padded: bool, name_column: int, label_column: int) -> Parser:
    def parse(line: str) -> Row:
        fields = _fields(line, separator, is_padded)
        try:
            return fields[name_column], fields[label_column]
        except IndexError:
            raise MalformedRow(f"it has no {separator!r} followed by a label") from None

    return parse


def _rest_of_line_parser(separator: str, is_padded: bool) -> Parser:
    """For two columns, where a separator after the first is part of the label."""
    between = re.escape(separator)
    row = re.compile(rf'\s*(?:"((?:[^"]|"")*)"|(.*?{_SUFFIX})|(.*?)) *{between}(.*)', re.IGNORECASE)
    quoted = re.compile(rf'"(.*)"(?:\s|{between})*')

    def parse(line: str) -> Row:
        found = row.fullmatch(line)
        if not found:
            raise MalformedRow(f"it has no {separator!r} followed by a label")
        name = found[1].replace('""', '"') if found[1] is not None else found[2] or found[3]
        label = found[4].removeprefix(" ") if is_padded else found[4]
        if inner := quoted.fullmatch(label):
            # ICDAR's form, with its space after the comma, escapes by backslash; CSV doubles the quote.
            return name, re.sub(r'\\(["\\])|"(")' if is_padded else '()"(")', lambda m: m[1] or m[2], inner[1])
        if label.startswith('"') and label.count('"') == 1 and len(label) > 1:
            raise MalformedRow("its quoted label does not end on this line")
        return name, label

    return parse


def _split_at_space(line: str) -> Row:
    """The name ends with its extension, so both it and the label may hold spaces."""
    if found := _SPACED_ROW.fullmatch(line):
        return found[1], found[2]
    name, space, label = line.lstrip().partition(" ")
    if not space or _IMAGE_NAME.search(line):
        raise MalformedRow("it has no space followed by a label")
    return name, label.lstrip(" ")
