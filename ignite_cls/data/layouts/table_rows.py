"""Tables whose rows are not one for each image: a row may stand for a folder, or for one of an image's labels."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from itertools import islice

from ..label_signs import are_shaped_like_text
from ..readers.column_kinds import heading_of, is_no, is_yes
from ..readers.split_names import words_of
from ..readers.table import MalformedRow, Table
from .image_root import ImageRoot
from .reading import Reading, Strength

_OPINION_WORDS = {"annotator", "rater", "worker", "labeler", "labeller", "reader", "reviewer"}
_PRESENCE_WORDS = {"confidence", "value", "present", "presence", "positive", "is", "has"}
_ROWS_COMPARED = 100_000


def by_what_rows_stand_for(reading: Reading, table: Table, root: ImageRoot) -> Reading:
    names = [name.strip() for name in table.values(root.position)[:20]]
    if 2 * sum(bool(root.finder.images_in(name)) for name in names) > len(names):
        return _of_folders(reading, table, names)
    return _with_rows_merged(reading, table, root.position)


def _of_folders(reading: Reading, table: Table, names: list[str]) -> Reading:
    """Its rows name folders. Those are patients or studies if labels repeat, and else the classes themselves."""
    if len(set(reading.labels)) > 0.75 * len(table.sample):
        return replace(reading, dataset={}, strength=Strength.DOUBTFUL, problem=f"{table.title} only names classes.")
    are_numbered = reading.strength >= Strength.LIKELY and all(re.search(r"\d", name) for name in names)
    evidence = f"{reading.evidence}, for each image of the folder that a row names"
    return replace(reading, evidence=evidence, strength=Strength.CERTAIN if are_numbered else reading.strength)


def _with_rows_merged(reading: Reading, table: Table, image: int) -> Reading:
    """Where an image has a row for each of its labels.

    Not where the rows may be several people's opinions, or may say that a label is absent.
    """
    column, kind = reading.dataset["label_column"], reading.hints.kind or reading.suggests
    if isinstance(column, list) or kind == "text" or reading.hints.kind == "classes":
        return reading
    label = table.position_of(str(column).removesuffix("-") if str(column)[0].isdigit() else column, "label_column")
    labels_of = defaultdict[str, set[str]](set)
    for _, row in islice(table.rows(), _ROWS_COMPARED):
        if not isinstance(row, MalformedRow) and max(image, label) < len(row):
            labels_of[row[image]].add(row[label])
    several = sum(len(labels) > 1 for labels in labels_of.values())
    if several <= (0 if reading.hints.kind else 0.05 * len(labels_of)) or are_shaped_like_text(reading.sizes):
        return reading
    for other in set(range(table.width)) - {image, label}:
        is_flag = all(is_yes(value) or is_no(value) for value in table.values(other))
        words = set(words_of(heading_of(table, other)))
        if words & _OPINION_WORDS or (
            is_flag and words & _PRESENCE_WORDS and not all(map(is_yes, table.values(other)))
        ):
            return reading
    evidence = f"{reading.evidence}, with a row for each of an image's labels"
    return replace(reading.with_keys({"merge_rows": True}), evidence=evidence, suggests="tags")
