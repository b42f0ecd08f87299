"""Class lists: a name a line in index order, or names with their indices."""

from __future__ import annotations

import csv
import json
import logging
import re
from collections import Counter
from dataclasses import dataclass, field

from ...errors import UserError, first_line
from ...files.filesystem import is_file, read_bytes, text_lines
from ...formats.labels import class_name
from ...support.text_files import missing_path, user_path, whole_text
from .table import column_key

logger = logging.getLogger(__name__)

_HEADINGS = {"class", "classes", "classname", "classnames", "name", "names", "label", "labels", "category"}
_WRAPPERS = ("id2label", "label2id", "classes", "labels", "names")
_NAME_THEN_INDEX = re.compile(r'(?P<name>.*?\S)(?P<gap>\s*[\t,;:|]\s*|\s+)"?(?P<index>\d+)(?:\.0)?"?')
_INDEX_THEN_NAME = re.compile(r'"?(?P<index>\d+)(?:\.0)?"?(?P<gap>\s*[\t,;:|]\s*|\s+)(?P<name>.+)')
_NUMBER_COLUMN = re.compile(r'[\t,;]\s*"?\d+"?\s*([\t,;]|$)')


@dataclass(frozen=True)
class ClassList:
    names: list[str]
    first_index: int = 0
    """The number by which label files refer to the first class."""
    codes: list[str] = field(default_factory=list)
    """What stands for each class in the data, if that is neither its name nor its number."""


def read_class_list(path: str, encoding: str | None = None) -> ClassList:
    if path.lower().endswith(".json"):
        return _from_json(path, encoding)
    lines = enumerate(text_lines(user_path(path), encoding, "The class list"), 1)
    rows = [(number, row) for number, line in lines if (row := line.strip(" \t,;|\ufeff\xa0\x1a")).strip('",;')]
    if not rows:
        raise UserError(f"{path} lists no classes. Write one class name a line.")
    for skipped in range(min(4, len(rows))):
        for pattern in (_NAME_THEN_INDEX, _INDEX_THEN_NAME):
            skips_an_entry = any(pattern.fullmatch(row) for _, row in rows[:skipped])
            if not skips_an_entry and (indexed := _indexed(path, rows[skipped:], pattern)):
                _note_headers(path, rows[:skipped])
                return indexed
    if 2 * sum(bool(_NUMBER_COLUMN.search(row)) for _, row in rows) >= max(3, len(rows) - 1):
        number, row = next((entry for entry in rows[1:] if not _NAME_THEN_INDEX.fullmatch(entry[1])), rows[0])
        raise UserError(
            f"{path}:{number}: {row[:60]!r} is not a class name and its index. Keep just those two columns."
        )
    skipped = next((k + 1 for k, (_, row) in enumerate(rows[:3]) if column_key(row) in _HEADINGS), 0)
    if skipped > 1 and rows[skipped - 1][0] == skipped:  # no blank line above it: a class that happens to be 'label'
        skipped = 0
    _note_headers(path, rows[:skipped])
    return ClassList(_distinct(path, [(number, _unquoted(row)) for number, row in rows[skipped:]]))


def _from_json(path: str, encoding: str | None) -> ClassList:
    """A list of names, or a map between names and numbers or codes. Keras's has a code and a name for each number."""
    if not is_file(user_path(path)):
        raise UserError(missing_path(user_path(path), "The class list"))
    try:
        content = json.loads(whole_text(read_bytes(user_path(path)), path, encoding).lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({first_line(error)}). Correct it, or export it again.") from None
    if isinstance(content, dict):
        wrapped = (content[key] for key in _WRAPPERS if isinstance(content.get(key), dict | list))
        content = next(wrapped, content)
    pairs = list(
        enumerate(content) if isinstance(content, list) else content.items() if isinstance(content, dict) else ()
    )
    if pairs and all(type(value) is int for _, value in pairs):
        pairs = [(value, key) for key, value in pairs]
    if all(str(key).isdecimal() and len(str(key)) < 10 for key, _ in pairs):
        pairs.sort(key=lambda pair: int(pair[0]))
    if all(isinstance(value, list) and len(value) == 2 for _, value in pairs):
        pairs = [tuple(value) for _, value in pairs]
    if len(pairs) < 2 or not all(isinstance(name, str) and name.strip() for _, name in pairs):
        raise UserError(f'{path} is no list or map of class names. Write it as {{"0": "cat", "1": "dog"}}.')
    codes, names = [class_name(str(code)) for code, _ in pairs], [class_name(name) for _, name in pairs]
    counts = Counter(names)  # ImageNet has two cranes
    names = [name if counts[name] == 1 else f"{name} ({code})" for code, name in zip(codes, names, strict=True)]
    if len(set(codes)) < len(codes):
        raise UserError(f"{path} gives two classes one number. Number the classes 0, 1, 2...")
    for first in (0, 1):
        if codes == [str(index) for index in range(first, first + len(codes))]:
            return ClassList(names, first)
    return ClassList(names, codes=codes)


def _indexed(path: str, rows: list[tuple[int, str]], pattern: re.Pattern[str]) -> ClassList | None:
    matches = [found for _, row in rows if (found := pattern.fullmatch(row))]
    if len(matches) < max(2, len(rows)):
        return None
    entries = sorted(
        (int(m["index"]), number, _unquoted(m["name"])) for (number, _), m in zip(rows, matches, strict=True)
    )
    first = min(entries[0][0], 1)
    wrong = next((entry for position, entry in enumerate(entries, first) if entry[0] != position), None)
    # After a mere space a number may be part of the name: 'Boeing 747', or 'grade 1' and 'grade 2'.
    may_be_names = all(found["gap"] == " " for found in matches)
    if may_be_names and ((wrong and entries[0][0] > 0) or len({name for _, _, name in entries}) < len(entries)):
        return None
    if wrong:
        raise UserError(f"{path}:{wrong[1]}: index {wrong[0]} repeats or leaves a gap. Number the classes 0, 1, 2...")
    return ClassList(_distinct(path, [(number, name) for _, number, name in entries]), first)


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return class_name(",".join(next(csv.reader([cell]))) if is_quoted else cell)


def _distinct(path: str, entries: list[tuple[int, str]]) -> list[str]:
    lines: dict[str, int] = {}
    for number, name in entries:
        if name in lines:
            raise UserError(f"{path}:{number}: '{name}' is also on line {lines[name]}. Give each class its own name.")
        lines[name] = number
    return list(lines)


def _note_headers(path: str, rows: list[tuple[int, str]]) -> None:
    for number, row in rows:
        logger.info("%s:%d: skipping %r, which is a header or a title.", path, number, row[:80])
