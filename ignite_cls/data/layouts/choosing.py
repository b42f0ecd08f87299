"""Choose among readings, or say why that takes the user."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...errors import UserError, listed, one_line
from ...formats.labels import class_name
from ..label_signs import are_shaped_like_text
from ..readers.column_kinds import share_of
from ..readers.split_names import Role, words_of
from .catalogue import readings_at
from .label_choice import are_equivalent
from .reading import Dataset, Hints, Reading, Strength
from .split_lists import listed_parts
from .table_splits import parts_of, split_columns

logger = logging.getLogger(__name__)

_SAMPLES_COMPARED = 2000


def dataset_at(path: Path, hints: Hints, role: Role | None = None) -> Dataset:
    """The config section for one set of samples, to be scored or packed. Any number of classes will do.

    Where the place has several splits, ``role`` chooses one.
    """
    readings = readings_at(path, hints)
    readings = [each for each in readings if role and each.role == role] or readings
    if len(readings) > 1 and all(each.layout == "lmdb" for each in readings):
        return readings[0].dataset | {"data_dir": str(path)}  # it takes every database below
    usable = [each for each in readings if each.dataset] or readings
    usable = [each for each in usable if each.layout != "subfolders" or hints.classes] or usable
    if len(usable) > 1:
        usable = strongest([each for each in usable if hints.classes and _has_known_classes(each)] or usable)
    parts = {each.role: each for each in usable}
    if len(parts) > 1 and None not in parts:
        raise UserError(f"{path} holds several splits: {_named(path, parts.values())}. Name one.")
    chosen = _only_one(usable, path)
    # Without a label_column, a label file is read by position, and says which column it takes.
    if chosen.problem and not (chosen.may_fall_back and chosen.dataset and chosen.layout in ("table", "folders")):
        raise UserError(chosen.problem)
    logger.info("Labels: %s.", one_line(chosen.evidence))
    splits = parts_of(chosen) if split_columns(chosen) else {}
    if role and not splits and chosen.role is None:
        splits = listed_parts(chosen, path)
    if role and splits and role not in splits:
        raise UserError(f"{chosen.place} has no {role} rows, only {listed(splits)}. Leave out --split.")
    if splits and not role:
        logger.warning(
            "%s has several splits, and all its rows are used, even those for training.", one_line(chosen.place)
        )
    return splits[role].dataset if role and splits else chosen.dataset


def best_of(readings: Sequence[Reading], path: Path) -> Reading:
    """The one to train on. Raises unless it is sound, and has no rival."""
    chosen = _only_one(strongest(readings), path)
    is_a_bare_guess = chosen.layout == "names" and chosen.strength < Strength.CERTAIN and not chosen.problem
    broken = [each.problem for each in readings if each.layout == "table" and each.problem]
    if is_a_bare_guess and broken and chosen.kind == "text":
        raise UserError(f"{broken[0]}\nIf the labels are the images' own names, pass --layout names.")
    if chosen.problem:
        raise UserError(chosen.problem)
    hints = chosen.hints
    if chosen.signs and not (hints.layout and hints.kind and len(set(chosen.labels)) > 1):
        raise UserError(
            f"The labels seem misread: {'; '.join(chosen.signs)}. They were taken from {chosen.evidence}.\n"
            f"{_advice_on(chosen)}"
        )
    return chosen


def _advice_on(reading: Reading) -> str:
    insist = f"If they are right, pass both --layout {reading.layout} and --task. " * (len(set(reading.labels)) > 1)
    if reading.table and reading.table.width > 2:
        previews = reading.table.previews(range(min(reading.table.width, 20)))
        return f"{insist}For another column, pass --label-column:{previews}"
    return (
        f"{insist}For other labels, name another folder or label file, or choose a --layout. "
        "If they are in the file names, give --label-pattern."
    )


def strength_of(reading: Reading) -> Strength:
    """After a look at its samples. A reading that cannot be read gets that as its problem."""
    if reading.problem:
        return reading.strength
    try:
        if len(reading.sizes) and reading.signs:
            # A file that calls itself labels is not passed over for a mere guess.
            return Strength.POSSIBLE if reading.table and reading.strength >= Strength.LIKELY else Strength.DOUBTFUL
    except UserError as error:
        reading.problem = str(error)
        return reading.strength
    if reading.layout in ("folders", "subfolders") and are_shaped_like_text(reading.sizes):
        return min(reading.strength, Strength.POSSIBLE)  # lines of text are often filed by book or writer
    is_transcribed = reading.kind == "text" and reading.layout in ("table", "sidecars")
    return Strength.CERTAIN if is_transcribed and reading.strength >= Strength.LIKELY else reading.strength


def strongest(readings: Sequence[Reading]) -> list[Reading]:
    top = max(strengths := [strength_of(each) for each in readings])
    found = [each for each, strength in zip(readings, strengths, strict=True) if strength == top]
    if top <= Strength.POSSIBLE:
        found = [each for each in found if each.strength >= Strength.LIKELY and each.table] or found
    return found if top > Strength.DOUBTFUL else [max(found, key=_informativeness)]


def _informativeness(reading: Reading) -> tuple[bool, Strength, bool]:
    """Of readings that are all doubtful, the one whose fault is worth telling."""
    return reading.layout in ("table", "sidecars"), reading.strength, bool(reading.dataset)


def _has_known_classes(reading: Reading) -> bool:
    strength_of(reading)
    return not reading.problem and share_of(reading.labels, lambda x: class_name(x) in reading.hints.classes) > 0.5


def _only_one(rivals: list[Reading], path: Path) -> Reading:
    for lesser in ({"trainval"}, {"meta", "metadata"}):  # beside a train.txt, and beside a file of labels
        plain = [each for each in rivals if each.table and not lesser & set(words_of(each.place.stem))]
        rivals = [each for each in rivals if each in plain or not each.table] if plain else rivals
    chosen = max(rivals, key=_preference)
    others = [each for each in rivals if each is not chosen and not _agree(chosen, each)]
    if not others:
        return chosen
    layout, count = Counter(each.layout for each in [chosen, *others]).most_common(1)[0]
    if count > 1:
        alike = _named(path, (each for each in [chosen, *others] if each.layout == layout))
        raise UserError(
            f"{path} holds several {'label files' if layout == 'table' else 'data sets'}: {alike}. Name one."
        )
    ways = "".join(
        f"\n  --layout {each.layout}: {each.evidence}"
        + ("" if each.problem else f" ({listed(map(repr, dict.fromkeys(each.labels)), 3)})")
        for each in [chosen, *others]
    )
    raise UserError(f"{path} can be read in several ways, which give different labels. Pass one of these:{ways}")


def _named(path: Path, readings: Iterable[Reading]) -> str:
    return listed(os.path.relpath(each.place, path) for each in readings)


def _preference(reading: Reading) -> tuple[bool, bool, bool, int, bool]:
    """Of readings that agree, the one that knows the splits, and then the one that leaves out the fewest images."""
    is_sound, has_role = not reading.problem, reading.role is not None
    size = len(reading.samples) if is_sound else 0
    return (
        is_sound,
        has_role and reading.layout == "table",
        has_role,
        size,
        reading.layout == "table" and _is_rich(reading),
    )


def _is_rich(reading: Reading) -> bool:
    """Whether its other columns may give splits, folds or groups."""
    return reading.table is not None and reading.table.width > 2


def _agree(first: Reading, second: Reading) -> bool:
    """Whether they share images, and give them the same labels, if under other names."""
    if first.problem or second.problem:
        return False
    ids = second.samples.spread(_SAMPLES_COMPARED)
    theirs = {os.path.abspath(second.samples.name(sample)): second.samples.label(sample) for sample in ids}
    ours = ((source.label(row), theirs.get(os.path.abspath(source.name(row)))) for source, row in first.samples)
    pairs = [(own, other) for own, other in ours if other is not None]
    if first.kind == "text":
        return 2 * sum(own == other for own, other in pairs) > len(theirs)
    return bool(pairs) and are_equivalent(*zip(*pairs, strict=True))
