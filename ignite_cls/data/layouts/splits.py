"""The training, validation and test data at a place."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import UserError, listed
from ...files.filesystem import is_folder, is_in_archive
from ...files.folders import files_in
from ...formats.labels import class_name
from ..readers.column_kinds import share_of
from ..readers.split_names import Role, role_in, words_of
from .catalogue import readings_at
from .choosing import best_of, strength_of
from .class_names import class_list_for
from .reading import Hints, Reading, Strength
from .split_lists import listed_parts
from .table_splits import parts_of, rows_in_no_split, split_columns
from .unused import left_aside, pages_in_no_split, unnamed_images

_SCORED: tuple[Role, ...] = ("eval", "test")


@dataclass
class FoundSplits:
    train: Reading
    others: dict[Role, Reading] = field(default_factory=dict)
    """``eval`` and ``test``, where they have labels that fit."""
    class_list: Path | None = None
    notes: list[str] = field(default_factory=list)
    """What was seen and left aside."""


def splits_at(path: Path, hints: Hints) -> FoundSplits:
    readings = readings_at(path, hints)
    for sibling in _siblings(path):
        role = role_in(sibling.stem)
        try:
            readings += [replace(each, role=role) for each in readings_at(sibling, hints)]
        except UserError as error:
            readings.append(Reading(sibling, {}, "", Strength.DOUBTFUL, hints, role, problem=str(error)))
    for_training = [each for each in readings if each.role in (None, "train")]
    if not for_training and len({each.role for each in readings}) > 1:
        raise UserError(f"{path} has no training data, only {listed(each.place for each in readings)}. Name one.")
    chosen = best_of(for_training or readings, path)
    parts = parts_of(chosen)
    if not parts and chosen.role is None and (parts := listed_parts(chosen, path)):
        lists = {Path(file) for part in parts.values() for file in part.dataset["only"].values()}
        for_training = [each for each in for_training if each.place not in lists]
    found = FoundSplits(parts.get("train", chosen))
    if count := rows_in_no_split(chosen, parts):
        what = "images that no list names" if "only" in found.train.dataset else "rows whose split is not named"
        found.notes.append(f"Left out {count:,} {what} as training, validation or test data.")
    if not parts and chosen.role is None and (columns := split_columns(chosen)):
        found.notes.append(f"Did not split by column {columns[0]}. To do so, give each dataset its 'where'.")
    found.class_list = class_list_for(found.train, path)
    for role in _SCORED if for_training else ():
        # The whole of a place that has no training split would hold its other splits too.
        own = [each for each in readings if each.role == role and (chosen.role or chosen.table)]
        _add(found, role, [parts[role]] if role in parts else own)
    found.notes += left_aside([each for each in for_training if each is not chosen], chosen)[:5]
    found.notes += unnamed_images(found.train, found.others.values())
    found.notes += pages_in_no_split(path, found.train, readings)
    used = (part.source for each in (found.train, *found.others.values()) for part in each.samples.parts)
    found.notes += [note for source in used for note in source.notes]
    return found


def _siblings(path: Path) -> list[Path]:
    """``val.txt`` and ``test.txt`` beside ``train.txt``."""

    def rest(file: Path) -> list[str]:
        return [word for word in words_of(file.name) if not role_in(word)]

    if role_in(path.stem) != "train" or (is_folder(path) and not is_in_archive(path)):
        return []
    return [file for file in files_in(path.parent) if role_in(file.stem) in _SCORED and rest(file) == rest(path)]


def _add(found: FoundSplits, role: Role, readings: list[Reading]) -> None:
    """Takes the one that is most like the training data, of those whose labels fit it."""
    train, refusals = found.train, []
    readings = [_like(each, train) for each in readings if each.layout != "names" or train.layout == "names"]
    for each in sorted(readings, key=lambda each: (each.layout != train.layout, -strength_of(each))):
        if (refusal := _misfit(each, found)) is None:
            found.others[role] = each
            return
        refusals.append(f"Left out {each.place}: {refusal}")
    found.notes += refusals[:1]


def _like(reading: Reading, train: Reading) -> Reading:
    """The training classes may show which of a table's columns has the labels."""
    if train.kind == "tags" and not reading.problem:
        merging = {"merge_rows": True} if "merge_rows" in train.dataset and reading.layout == "table" else {}
        return replace(reading.with_keys(merging), hints=replace(reading.hints, kind="tags"))
    if not (reading.problem and reading.layout == "table" and reading.table and train.kind != "text"):
        return reading
    kind = "tags" if train.kind == "tags" else reading.hints.kind
    return readings_at(reading.place, replace(reading.hints, classes=frozenset(train.class_counts), kind=kind))[0]


def _misfit(reading: Reading, found: FoundSplits) -> str | None:
    if reading.problem:
        return f"it gives no labels. {reading.problem.splitlines()[0]}"
    labels = {class_name(label) for label in reading.labels} - {""}
    if len(labels) < 2 and (len(reading.labels) > 1 or not labels) and reading.layout != "folders":
        return "its labels are all the same or empty, like placeholders."
    if read_tags := found.train.tag_reader:
        tags = [tag for label in reading.labels for tag in read_tags(label)]
        is_foreign = share_of(tags, found.train.class_counts.__contains__) < 0.5
        return f"most of its tags are not in the training data: {listed(dict.fromkeys(tags))}." if is_foreign else None
    is_closed = found.train.kind == "classes" and not found.class_list
    known = {class_name(label) for label in set(found.train.labels)} | found.train.hints.classes
    if is_closed and (unknown := sorted(labels - known)):
        return f"it has classes that the training data lacks: {listed(unknown)}."
    return None
