"""Which column of a table holds the labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...formats.labels import class_name
from ..label_signs import LabelKind
from ..readers.column_kinds import (
    CLASS_HEADINGS,
    TEXT_HEADINGS,
    are_tag_columns,
    flag_columns,
    heading_of,
    is_number,
    kind_of,
    share_of,
    share_with_one_flag,
)
from ..readers.columns import LabelColumn
from ..readers.table import Column, Table, column_key
from ..readers.text_table import TextTable
from .places import are_containers
from .reading import Hints, Reading, Strength


@dataclass(frozen=True)
class _Choice:
    column: LabelColumn
    reason: str
    is_marked: bool = True
    """Whether the file itself says that these are labels."""
    suggests: LabelKind | None = None


class _Undecided(Exception):
    def __init__(self, cause: str, shown: Sequence[int], has_candidates: bool = True) -> None:
        self.cause, self.shown, self.has_candidates = cause, shown, has_candidates


class _Disagreement(_Undecided):
    """Of a heading and the values. No fallback may settle it."""


def reading_of_table(start: Reading, table: Table, image: int | None, folders: Sequence[str] = ()) -> Reading:
    """``start`` with its label column. ``folders`` are those in which the images of the table's sample lie."""
    try:
        choice = _choose(table, image, start.hints, folders)
    except _Undecided as undecided:
        rest = " For the rest of the line, give 2-." if isinstance(table, TextTable) and not table.headings else ""
        shown = table.previews(undecided.shown[:20])
        advice = f" Name the labels' column with --label-column.{rest}{shown}" if shown else " Add the labels to it."
        strength = start.strength if undecided.has_candidates or table.holds_images else Strength.DOUBTFUL
        problem = f"{table.title}: {undecided.cause}.{advice}"
        if isinstance(undecided, _Disagreement):
            start = replace(start, may_fall_back=False)
        return replace(start, evidence=f"a column of {table.title}", strength=strength, problem=problem, table=table)
    columns = "the 0/1 columns" if isinstance(choice.column, list) else f"column {choice.column}"
    return replace(
        start,
        dataset=start.dataset | {"label_column": choice.column},
        evidence=f"{columns} of {table.title}, {choice.reason}",
        strength=max(start.strength, Strength.LIKELY) if choice.is_marked else start.strength,
        suggests=choice.suggests,
        table=table,
    )


def as_column(text: str, table: Table) -> Column:
    """What a flag names."""
    return int(text) if text.isdecimal() and text not in table.headings else text


def are_equivalent(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the two are the same classes under other names."""
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _choose(table: Table, image: int | None, hints: Hints, folders: Sequence[str]) -> _Choice:
    if wanted := hints.label_column:
        is_list = "," in wanted and wanted not in table.headings
        columns = [as_column(each.strip(), table) for each in wanted.split(",")]
        if not is_list:
            return _Choice(as_column(wanted, table), "as --label-column says")
        has_tags = are_tag_columns(table, [table.position_of(each, "--label-column") for each in columns])
        return _Choice(columns, "as --label-column says", suggests="tags" if has_tags else None)
    others = [position for position in range(table.width) if position != image]
    if isinstance(table, TextTable) and not table.headings and image == 0 and _has_two_parts(table):
        return _Choice(2 if table.separator == "\t" else "2-", "which follows the image's name")
    kinds = {position: kind_of(table, position) for position in others}
    named = [position for position in others if kinds[position] == "label"]
    known = [k for k in others if kinds[k] != "predictions" and _holds_classes(table.values(k), hints.classes)]
    flags = flag_columns(table, others)
    pool = [k for k in named if k in known] or named or known or [k for k in others if kinds[k] == "candidate"]
    # A heading outranks a guess from values. Where a column of other values has the heading, only the user knows.
    if named and known and not set(named) & set(known) and not all(_are_numbers_for(table, k, known) for k in named):
        raise _Disagreement("one column is headed like labels, but another holds the model's classes", named + known)
    pool = known[:1] if named and known and not set(named) & set(known) else pool
    if flags and not named and (choice := _of_flags(table, flags, pool, hints)):
        return choice
    if flags and set(flags) & set(pool) and not named:
        cause = "its 0/1 columns give images several classes or none"
        raise _Undecided(
            f"{cause}, and {'a classifier learns one' if hints.kind else 'others may be the labels'}", others
        )
    if predicted := [k for k in others if kinds[k] == "predictions"]:  # labels only where nothing else can be
        pool = [k for k in pool if k in named + known or share_of(table.values(k), is_number) < 0.5] or predicted[:1]
    if not pool:
        raise _Undecided("no column looks like labels", others, has_candidates=False)
    if len(set(folders)) > 1 and not are_containers(sorted(set(folders))) and all(_repeats(table, k) for k in pool):
        pool = [k for k in pool if table.values(k) == list(folders)] or pool
    if not all(are_equivalent(table.values(pool[0]), table.values(k)) and _repeats(table, k) for k in pool[1:]):
        raise _Undecided("several columns may be the labels", pool)
    position = min(pool, key=lambda k: share_of(table.values(k), is_number))  # names say more than their numbers
    if position not in named + known and len(others) > 1 and share_of(table.values(position), str.strip) < 0.9:
        raise _Undecided("no column has a label in nearly every row", others)
    key = column_key(heading_of(table, position))
    suggests: LabelKind | None = "text" if key in TEXT_HEADINGS else "classes" if key in CLASS_HEADINGS else None
    reason = "by its heading" if position in named else "the only one whose values look like labels"
    reason = "a model's predictions, as it has no other labels" if position in predicted else reason
    return _Choice(table.spelling(position), reason, position in named + known + predicted, suggests)


def _holds_classes(values: Sequence[str], classes: frozenset[str]) -> bool:
    """Rows that are not labelled yet do not count."""
    return share_of([value for value in values if value.strip()], lambda value: class_name(value) in classes) > 0.9


def _are_numbers_for(table: Table, position: int, others: Sequence[int]) -> bool:
    """Whether the column only numbers the classes that the others name."""
    values = table.values(position)
    return share_of(values, is_number) == 1 and all(are_equivalent(values, table.values(k)) for k in others)


def _of_flags(table: Table, flags: list[int], candidates: list[int], hints: Hints) -> _Choice | None:
    if hints.kind == "tags":
        known = [k for k in range(table.width) if class_name(str(table.spelling(k))) in hints.classes]
        return _Choice([table.spelling(k) for k in (known if len(known) > 1 else flags)], "one for each tag")
    columns = [table.spelling(position) for position in flags]
    if hints.kind is None and are_tag_columns(table, flags) and set(candidates) <= set(flags):
        return _Choice(columns, "with any number of 1s in a row", suggests="tags")
    if share_with_one_flag(table, flags) > 0.9:
        return _Choice(columns, "with one 1 in a row", suggests="classes")
    return None


def _repeats(table: Table, position: int) -> bool:
    """Any two columns without repeats are equivalent."""
    return 2 * len(set(table.values(position))) <= len(table.sample)


def _has_two_parts(table: TextTable) -> bool:
    """Whether a separator after the first belongs to the label."""
    if table.width == 2:
        return True
    if table.separator == " ":
        return sum(share_of(table.values(k), is_number) > 0.95 for k in range(1, table.width)) < 2
    return table.separator != "\t" and not table.is_rectangular
