"""A label file, whatever its format, as rows of text under named columns."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ...errors import UserError, listed, suggest

NAME_HEADINGS = ("filename", "filepath", "file", "path", "imagepath", "imgpath", "imagename", "image", "img", "name")
LABEL_HEADINGS = ("text", "label", "labels", "transcription", "words", "word", "gt", "class", "classname", "category")
"""What a config without ``label_column`` goes by, in this order."""

_ROWS_SAMPLED = 4000

Column = int | str
"""A heading, or a number from 1."""


class MalformedRow(Exception):
    """The message says what is wrong with the line."""


class _Absent(str):
    """Reads as empty text, but tells a null or a missing key from an empty label."""


ABSENT = _Absent()
Rows = Iterator[tuple[int, Sequence[str] | MalformedRow]]


def column_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def first_known(headings: Sequence[str], known: Sequence[str]) -> int | None:
    """The position of the heading that comes first in ``known``."""
    keys = [column_key(heading) for heading in headings]
    return next((keys.index(name) for name in known if name in keys), None)


class Table(ABC):
    title: str
    headings: list[str]
    """Empty if the file has none."""
    holds_images = False
    """True if each row comes with its picture, so that no column names one."""

    @abstractmethod
    def rows(self, rest_from: int | None = None) -> Rows:
        """Each row's line number, with its fields or with what is wrong with it.

        The field at position ``rest_from`` takes the rest of its line, in formats where that can be more.
        """

    @cached_property
    def sample(self) -> list[Sequence[str]]:
        """A few thousand rows from all over the table, which is often sorted by its label."""
        chosen, stride = list[Sequence[str]](), 1
        for position, row in enumerate(row for _, row in self.rows() if not isinstance(row, MalformedRow)):
            if position % stride == 0:
                chosen.append(row)
            if len(chosen) > _ROWS_SAMPLED:
                chosen, stride = chosen[::3], 3 * stride  # an odd stride sees both of two classes that alternate
        return chosen

    @property
    def width(self) -> int:
        return len(self.headings)

    def values(self, position: int) -> list[str]:
        """A column of the sample."""
        return [row[position] if position < len(row) else ABSENT for row in self.sample]

    def spelling(self, position: int) -> Column:
        """How a config names the column."""
        heading = self.headings[position] if position < len(self.headings) else ""
        return heading if heading and self.headings.count(heading) == 1 else position + 1

    def preview(self, position: int) -> str:
        """The column's name and first values."""
        values = list(dict.fromkeys(self.values(position)))
        return f"{self.spelling(position)}: {', '.join(repr(value[:30]) for value in values[:4])}"

    def previews(self, positions: Iterable[int]) -> str:
        """Each column's preview on a line of its own, for the end of a message."""
        return "".join(f"\n  {self.preview(position)}" for position in positions)

    def position_of(self, column: Column, key: str) -> int:
        """Of the column that the config key names."""
        if isinstance(column, str):
            for spelt in (str.strip, column_key):
                matches = [k for k, heading in enumerate(self.headings) if spelt(heading) == spelt(column)]
                if len(matches) > 1:
                    numbers = listed(position + 1 for position in matches)
                    raise UserError(f"{self.title}: columns {numbers} are all '{column}'. Give {key} as a number.")
                if matches:
                    return matches[0]
        if not str(column).isdecimal():
            hint = suggest(column, filter(None, self.headings)) if self.headings else "It has no header: give a number."
            raise UserError(f"{self.title}: {key} is '{column}', but there is no such column. {hint}")
        if not 1 <= int(column) <= self.width:
            raise UserError(f"{self.title}: {key} is {column}, but the columns count from 1 to {self.width}.")
        return int(column) - 1
