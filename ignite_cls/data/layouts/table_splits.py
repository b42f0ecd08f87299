"""The splits, folds and groups that a table's other columns give."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from ..holding_out import fold_names
from ..label_signs import named_like_splits
from ..readers.column_kinds import GROUP_WORDS, SPLIT_FLAGS, heading_of, is_yes, kind_of
from ..readers.split_names import Role, role_in, role_of
from ..readers.table import Column, MalformedRow, Table, column_key
from .label_choice import are_equivalent
from .reading import Reading

_FEWEST_GROUPS = 3


def parts_of(reading: Reading) -> dict[Role, Reading]:
    """The splits within one table, by a column or by the images' folders. Empty if it has no training part."""
    table = reading.table
    if table is None:
        return {}
    keys: dict[Role, dict[str, Any]] = {}
    for position in _columns_of(reading, "split"):
        if values := _values_by_role(table, position):
            keys = {role: {"where": {str(table.spelling(position)): each}} for role, each in values.items()}
            break
    if not keys and reading.layout == "table" and reading.role is None:
        keys = {role: {"within": folder} for role, folder in _folders_by_role(reading).items()}
    if "train" not in keys or len(keys) < 2:
        return {}
    return {role: replace(reading, dataset=reading.dataset | own, role=role) for role, own in keys.items()}


def split_columns(reading: Reading) -> list[str]:
    """Each with its first values."""
    return [reading.table.preview(position) for position in _columns_of(reading, "split") if reading.table]


def rows_in_no_split(whole: Reading, parts: dict[Role, Reading]) -> int:
    """Such as those whose split is ``extra``, or misspelt."""
    return len(whole.samples) - sum(len(part.samples) for part in parts.values()) if parts else 0


def _columns_of(reading: Reading, kind: str) -> list[int]:
    table = reading.table
    taken = (reading.dataset.get("label_column"), reading.dataset.get("image_column"))
    return (
        [k for k in range(table.width) if table.spelling(k) not in taken and kind_of(table, k) == kind] if table else []
    )


def _values_by_role(table: Table, position: int) -> dict[Role, list[str]]:
    flag_roles: Any = SPLIT_FLAGS.get(column_key(heading_of(table, position)))
    rows = (row for _, row in table.rows() if not isinstance(row, MalformedRow) and position < len(row))
    counts = Counter(row[position].strip() for row in rows if row[position].strip())
    if counts.keys() == {"0", "1", "2"} and 2 * counts["0"] >= counts.total():  # as CelebA numbers them
        return {"train": ["0"], "eval": ["1"], "test": ["2"]}
    found: defaultdict[Role, list[str]] = defaultdict(list)
    for value in sorted(counts):
        if role := (flag_roles[not is_yes(value)] if flag_roles else role_of(value)):
            found[role].append(value)
    return found


def _folders_by_role(reading: Reading) -> dict[Role, str]:
    """Of names such as ``images/train/1.jpg``. Every image has to be in one of them."""
    folders = {PurePosixPath(source.key(row)).parent.parts for source, row in reading.samples}
    for depth in range(1, min(map(len, folders)) + 1):
        tops = sorted({parts[:depth] for parts in folders})
        roles = {role: "/".join(parts) for parts in tops if (role := role_in(parts[-1])) and parts[0] != "/"}
        if len(roles) == len(tops) and named_like_splits([parts[-1] for parts in tops]):
            return roles
    return {}


def fold_column(reading: Reading) -> tuple[Column, list[str]] | None:
    """The column, and its folds."""
    table = reading.table
    for position in _columns_of(reading, "fold"):
        assert table is not None
        return table.spelling(position), fold_names(value.strip() for value in table.values(position))
    return None


def group_column(reading: Reading) -> Column | None:
    """The widest that has enough groups, and is not the label under another name."""
    table, label = reading.table, reading.dataset.get("label_column")
    if table is None:
        return None
    labels = next((table.values(k) for k in range(table.width) if table.spelling(k) == label), None)
    usable = [
        position
        for position in _columns_of(reading, "group")
        if len(set(table.values(position))) >= _FEWEST_GROUPS
        and not (labels and are_equivalent(labels, table.values(position)))
    ]

    def rank(position: int) -> int:
        return min(index for index, word in enumerate(GROUP_WORDS) if word in heading_of(table, position).lower())

    return table.spelling(min(usable, key=rank)) if usable else None
