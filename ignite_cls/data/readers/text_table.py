"""Label files with one row a line, in whatever dialect: CSV, TSV, or a name and its label after a space."""

from __future__ import annotations

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from ...errors import UserError
from ...images.decoding import IMAGE_SUFFIXES
from ...support.csv_output import from_text, is_our_header
from .table import LABEL_HEADINGS, NAME_HEADINGS, MalformedRow, Rows, Table, first_known

logger = logging.getLogger(__name__)

_SUFFIX = rf"\.(?:{'|'.join(suffix[1:] for suffix in sorted(IMAGE_SUFFIXES))})"
IMAGE_NAME = re.compile(rf"""{_SUFFIX}["'\] ]*$""", re.IGNORECASE)
_HOLDS_IMAGE_NAME = re.compile(rf"{_SUFFIX}(?![0-9a-z])", re.IGNORECASE)
_SEPARATOR_AFTER_NAME = re.compile(rf"""{_SUFFIX}["\]]*(?: *([\t,;|])|( ))""", re.IGNORECASE)
_SPACED_ROW = re.compile(rf'\s*"?(.*?{_SUFFIX})"? +(.*)', re.IGNORECASE)
# Tab-separated files have no quoting, but quotes round the image's name can be nothing else.
_QUOTED_NAME_FIRST = re.compile(rf'"[^"\t]*{_SUFFIX}"\t', re.IGNORECASE)
_FILLER = ' \t,;|"\ufeff\xa0\x1a'
_ROWS_TO_INSPECT, _MOST_TITLE_ROWS, _MOST_LINES_A_ROW = 1000, 6, 50
_MORE_HEADINGS = ("id", "imageid", "imgid", "idcode", "target")

Lines = Iterator[tuple[int, str]]


def without_comments(lines: Iterator[str]) -> Lines:
    """The numbered lines that say something. ``#1.jpg`` is a name, and ``# 1.jpg`` a row that is commented out."""
    for number, line in enumerate(lines, 1):
        is_comment = line[:1] == "#" and (line[1:2] in "# \t" or not _HOLDS_IMAGE_NAME.search(line))
        if line.strip(_FILLER) and not is_comment:
            yield number, line


class TextTable(Table):
    """``read`` gives the file's lines, as often as it is called.

    Where spaces separate the fields, an image's name is all up to its extension, unless ``names_have_spaces`` is off.
    """

    def __init__(
        self,
        title: str,
        read: Callable[[], Iterator[str]],
        delimiter: str | None = None,
        names_have_spaces: bool = True,
    ) -> None:
        self.title, self._read, self._names_have_spaces = title, read, names_have_spaces
        lines = list(islice(without_comments(read()), _ROWS_TO_INSPECT))
        self.separator = delimiter or (_separator_of(title, lines) if lines else "\t")
        first = _first_data_row([line for _, line in lines], self.separator)
        for number, line in lines[:first]:
            logger.info("%s:%d: skipping %r, which is a header or a title.", title, number, line[:80])
        self.first_line = lines[first][0] if first < len(lines) else (lines[-1][0] + 1 if lines else 1)
        data = [line for _, line in lines[first:]]
        padded_count = sum(line.partition(self.separator)[2][:1] == " " for line in data)
        self._is_padded = self.separator not in "\t " and 2 * padded_count > len(data)
        self.head = [self._fields(line) for line in data]
        widths = Counter(len(row) for row in self.head)
        self._usual_width = widths.most_common(1)[0][0] if widths else 2
        self.is_rectangular = len(widths.keys() - {1}) == 1
        above = [line for _, line in reversed(lines[:first])]  # a row of units may stand below the header
        headers = [line for line in above if _has_known_heading(fields := self._fields(line)) and len(fields) in widths]
        self.headings = self._headings(next(iter(headers or above), None))
        self._is_escaped = is_our_header(self.headings)

    @property
    def width(self) -> int:
        return max(len(self.headings), self._usual_width, 2)

    def _headings(self, line_above: str | None) -> list[str]:
        """Of the line above the data, which may be a comment. A title has fewer fields."""
        if line_above is None:
            above = list(islice(self._read(), self.first_line - 1))
            headings = _split(above[-1].lstrip("# "), self.separator, True) if above else []
            is_header = len(headings) == self._usual_width and _has_known_heading(headings)
        else:
            headings = _split(line_above, self.separator, True)
            if self.separator == " " and 2 < len(headings) == self._usual_width - 1:  # none over the images' names
                headings = ["file", *headings]
            is_header = len(headings) > 1 and (self.separator != " " or _has_known_heading(headings))
        return [heading.strip(' "\ufeff') for heading in headings] if is_header else []

    def _fields(self, line: str) -> list[str]:
        if self.separator == " " and self._names_have_spaces and (found := _SPACED_ROW.fullmatch(line)):
            return [found[1], *found[2].split()]
        return _split(line, self.separator, self._is_padded)

    def rows(self, rest_from: int | None = None) -> Rows:
        parse = self._parser(rest_from)
        lines: Lines = (entry for entry in without_comments(self._read()) if entry[0] >= self.first_line)
        if self.separator in (",", ";", "|") and len(self.headings) > 2:
            lines = _with_quoted_breaks(lines, self.separator)
        for number, line in lines:
            try:
                yield number, [from_text(field) for field in parse(line)] if self._is_escaped else parse(line)
            except MalformedRow as fault:
                yield number, fault

    def _parser(self, rest_from: int | None) -> Callable[[str], Sequence[str]]:
        if rest_from is None or self.separator == "\t":
            return self._fields
        if rest_from == 1:
            return _split_at_space if self.separator == " " else _rest_of_line_parser(self.separator, self._is_padded)

        def parse(line: str) -> list[str]:
            fields = self._fields(line)
            return [*fields[:rest_from], self.separator.join(fields[rest_from:])] if fields[rest_from:] else fields

        return parse


def _with_quoted_breaks(lines: Lines, separator: str) -> Lines:
    """Join the lines of a row that has a line break within quotes, as a column of notes may."""
    is_open = re.compile(rf'(^|{re.escape(separator)})"([^"]|"")*$')
    for number, line in lines:
        held = [(number, line)]
        while line.count('"') % 2 and is_open.search(line) and len(held) < _MOST_LINES_A_ROW:
            if (following := next(lines, None)) is None:
                break
            held.append(following)
            line += f"\n{following[1]}"
        swallows_rows = any(_SEPARATOR_AFTER_NAME.search(later.partition('"')[0]) for _, later in held[1:])
        yield from held if line.count('"') % 2 or swallows_rows else [(number, line)]


def _separator_of(title: str, head: list[tuple[int, str]]) -> str:
    lines = [line for _, line in head]
    if 2 * sum("\t" in line.rstrip("\t") for line in lines) > len(lines):
        return "\t"
    votes = Counter(found[1] or found[2] for line in lines if (found := _SEPARATOR_AFTER_NAME.search(line)))
    if votes:
        return votes.most_common(1)[0][0]
    # A mark that even the header has comes before one that only the labels hold.
    for separator in [*sorted("\t,;|", key=lambda mark: -sum(mark in line.strip() for line in lines)), " "]:
        may_be_in_labels = separator == "|" or (
            separator in ",;" and len({line.count(separator) for line in lines}) > 1
        )
        if may_be_in_labels and all(" " in line.partition(separator)[0].strip() for line in lines):
            continue  # the name has ended at a space
        if 2 * sum(separator in line.strip() for line in lines) > len(lines):
            return separator
    raise UserError(
        f"{title}:{head[0][0]}: {lines[0][:80]!r} has no label. Each line needs an image name, a tab and the label; "
        "for another separator, set the dataset's delimiter."
    )


def _first_data_row(lines: list[str], separator: str) -> int:
    names_an_image = [bool(_HOLDS_IMAGE_NAME.search(line)) for line in lines]
    if any(names_an_image[:_MOST_TITLE_ROWS]) and all(names_an_image[names_an_image.index(True) :][:2]):
        return names_an_image.index(True)
    # The names have no extensions. A header then shows by its words, or by lacking the digits of a whole column.
    rows = [_split(line, separator, True) for line in lines]
    for index, fields in enumerate(rows[:_MOST_TITLE_ROWS]):
        later = [row for row in rows[index + 1 :] if len(row) == len(fields)]
        has_digits = [all(re.search(r"\d", value) for value in column) for column in zip(*later, strict=True)]
        pairs = zip(has_digits, fields, strict=False)
        stands_out = any(is_numbered and not re.search(r"\d", field) for is_numbered, field in pairs)
        is_named = first_known(fields, (*NAME_HEADINGS, *_MORE_HEADINGS)) is not None
        is_fully_named = is_named and first_known(fields, LABEL_HEADINGS) is not None
        if is_fully_named or (len(fields) > 1 and 2 * len(later) >= len(rows) and (stands_out or is_named)):
            return index + 1
    return 0


def _has_known_heading(fields: Sequence[str]) -> bool:
    return first_known(fields, (*NAME_HEADINGS, *LABEL_HEADINGS, *_MORE_HEADINGS)) is not None


def _split(line: str, separator: str, is_padded: bool) -> list[str]:
    if separator == " ":
        return line.split()
    if separator == "\t" and not _QUOTED_NAME_FIRST.match(line):
        return line.split(separator)
    if '"' not in line or len(separator) > 1:
        return [field.removeprefix(" ") if is_padded else field for field in line.split(separator)]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=is_padded))


def _rest_of_line_parser(separator: str, is_padded: bool) -> Callable[[str], tuple[str, str]]:
    """For two columns, where a separator after the first is part of the label."""
    between = re.escape(separator)
    row = re.compile(rf'\s*(?:"((?:[^"]|"")*)"|(.*?{_SUFFIX})|(.*?)) *{between}(.*)', re.IGNORECASE)
    quoted = re.compile(rf'"(.*)"(?:\s|{between})*')

    def parse(line: str) -> tuple[str, str]:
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


def _split_at_space(line: str) -> tuple[str, str]:
    """The name ends with its extension, so both it and the label may hold spaces."""
    if found := _SPACED_ROW.fullmatch(line):
        return found[1], found[2]
    name, space, label = line.lstrip().partition(" ")
    if not space or IMAGE_NAME.search(line):
        raise MalformedRow("it has no space followed by a label")
    return name, label.lstrip(" ")
