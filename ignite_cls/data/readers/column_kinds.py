"""What a table's column holds, by its heading and by the evidence of its values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

from .split_names import role_of, words_of
from .table import LABEL_HEADINGS, Table, column_key
from .text_table import IMAGE_NAME

Kind = Literal[
    "label", "candidate", "predictions", "split", "fold", "group", "ids", "paths", "measurements", "notes", "one value"
]
"""A ``label`` is a ``candidate`` whose heading says so."""

TEXT_HEADINGS = ("text", "transcription", "transcript", "words", "word", "groundtruth", "identity", "sentence")
CLASS_HEADINGS = ("class", "classname", "classid", "classlabel", "category", "categoryid", "categoryname", "cls")
_LABEL_HEADINGS = (
    *LABEL_HEADINGS,
    *TEXT_HEADINGS,
    *CLASS_HEADINGS,
    *("target", "labelid", "labelname", "choice", "choices", "y", "tag", "tags"),
    *("truth", "actual", "truelabel", "trueclass", "ytrue", "correctlabel", "correctedlabel"),
)
_SPLIT_HEADINGS = ("split", "set", "subset", "usage", "partition", "dataset", "datasplit", "phase")
SPLIT_FLAGS = {"isvalid": ("eval", "train"), "isval": ("eval", "train"), "istest": ("test", "train")}
SPLIT_FLAGS["test"] = SPLIT_FLAGS["istest"]
SPLIT_FLAGS |= dict.fromkeys(("istrain", "istraining", "istrainingimage", "istrainingimg"), ("train", "test"))
"""Headings of yes-or-no columns, with the roles of yes and of no."""
GROUP_WORDS = (
    *("patient", "subject", "writer", "person", "speaker", "participant", "user", "lesion", "case", "study", "slide"),
    *("video", "session", "sequence", "clip", "document", "book", "page", "group"),
)
"""What a split should keep together, the widest first."""
_NOTE_WORDS = {
    *("license", "licence", "source", "url", "author", "photographer", "copyright", "credit", "attribution"),
    *("annotator", "note", "notes", "comment", "comments", "description", "caption", "format", "checksum"),
}
_PREDICTION_WORDS = {"prediction", "predictions", "predicted", "pred", "preds", "guess", "suggestion", "withheld"}
_ID_WORDS = {"id", "index", "idx", "unnamed", "uid", "uuid", "key", "no", "number", "row", "hash", "md", "sha"}
_MEASURE_WORDS = {
    *("width", "height", "xmin", "xmax", "ymin", "ymax", "bbox", "roi", "size", "bytes", "area", "age", "boneage"),
    *("weight", "price", "score", "confidence", "probability", "latitude", "longitude", "lat", "lon", "count"),
    *("time", "date", "timestamp", "created", "updated", "duration", "x", "w", "h", "left", "top", "right", "bottom"),
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*")
_PATH = re.compile(r"[a-z][a-z0-9]+://\S+|[^\s]*[/\\][^\s/\\]+\.[A-Za-z]\w{1,3}|\S+\.(xml|json|txt|npy|mat|dcm)")
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no", "")


def share_of(values: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(value)) for value in values) / max(1, len(values))


def is_path(value: str) -> bool:
    return bool(IMAGE_NAME.search(value) or _PATH.fullmatch(value))


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def is_fraction(value: str) -> bool:
    return is_number(value) and not float(value).is_integer()


def is_yes(value: str) -> bool:
    return value.strip().lower() in _YES or (is_number(value.strip()) and float(value) == 1)


def is_no(value: str) -> bool:
    return value.strip().lower() in _NO or (is_number(value.strip()) and float(value) == 0)


def are_split_names(values: Sequence[str]) -> bool:
    return bool(values) and all(map(role_of, set(values)))


def heading_of(table: Table, position: int) -> str:
    """Of a nested key, its last part."""
    heading = table.headings[position] if position < len(table.headings) else ""
    return heading.rpartition(".")[2] if re.fullmatch(r"\w+(\.[a-z_]{2,})+", heading) else heading


def kind_of(table: Table, position: int) -> Kind:
    heading = heading_of(table, position)
    key, words = column_key(heading), set(words_of(heading))
    values = [value.strip() for value in table.values(position) if value.strip()]
    distinct = set(values)
    are_numbers = share_of(values, is_number) > 0.95
    if values and (key in _LABEL_HEADINGS or heading == "txt") and not (key == "y" and len(distinct) > 20):
        return "label"
    is_ranked = re.fullmatch(r"label_\d+", heading) and "prediction" in table.headings  # as predict --top-k writes
    if words & _PREDICTION_WORDS or is_ranked:
        return "predictions"
    if (
        are_split_names(values)
        or (key in SPLIT_FLAGS and all(map(_is_flag, distinct)))
        or (key in _SPLIT_HEADINGS and 0 < len(distinct) <= 4)
    ):
        return "split"
    if words & {"fold", "kfold", "cv"} and 1 < len(distinct) <= 50:
        return "fold"
    if share_of(values, is_path) > 0.8:
        return "paths"
    if len(distinct) <= 1:
        return "one value"
    if words & _NOTE_WORDS or 2 * len(values) < len(table.sample):
        return "notes"
    if words & set(GROUP_WORDS) or key.removesuffix("id") in GROUP_WORDS:
        return "group" if len(distinct) < len(values) else "ids"
    is_unique = len(distinct) == len(values) > 3
    if is_unique and (words & _ID_WORDS or key.endswith("id") or _counts_up(values)):
        return "ids"
    if share_of(values, _DATE.fullmatch) > 0.9 or (are_numbers and (words & _MEASURE_WORDS or key in _MEASURE_WORDS)):
        return "measurements"
    return "measurements" if are_numbers and share_of(values, is_fraction) > 0.5 and len(distinct) > 10 else "candidate"


def _counts_up(values: Sequence[str]) -> bool:
    """In even steps, since a sample may have only every so many rows."""
    if not all(value.isdecimal() and len(value) < 20 for value in values):
        return False
    return int(values[0]) <= 1 and len({int(b) - int(a) for a, b in pairwise(values)}) == 1


def flag_columns(table: Table, positions: Sequence[int]) -> list[int]:
    """Those of the columns that have a heading, and little but yes and no in them. There are none or several."""
    named = [k for k in positions if k < len(table.headings) and kind_of(table, k) not in ("split", "fold")]
    flags = [k for k in named if any(table.values(k)) and share_of(table.values(k), _is_flag) > 0.9]
    signs = [k for k in named if are_signs(table, [k])]
    flags = max(flags, signs, key=len)
    return flags if len(flags) > 1 else []


def are_signs(table: Table, positions: Sequence[int]) -> bool:
    """Whether -1 stands for no, as in CelebA. Beside 0 it would stand for unsure."""
    return all({value.strip() for value in table.values(k)} <= {"1", "-1"} for k in positions)


def _is_flag(value: str) -> bool:
    return is_yes(value) or is_no(value)


def share_with_one_flag(table: Table, flags: Sequence[int]) -> float:
    counts = [sum(map(is_yes, row)) for row in zip(*map(table.values, flags), strict=True)]
    return counts.count(1) / max(1, len(counts))


def are_tag_columns(table: Table, flags: Sequence[int]) -> bool:
    """Whether too many rows have several flags, or none, for those to be slips."""
    counts = [sum(map(is_yes, row)) for row in zip(*map(table.values, flags), strict=True)]
    return share_with_one_flag(table, flags) <= 0.9 or sum(count > 1 for count in counts) > max(2, 0.01 * len(counts))
