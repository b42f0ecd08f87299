"""Ground truth for detectors: ICDAR's files, and the ``Label.txt`` of PPOCRLabel and PaddleOCR."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import UserError, first_line
from .ground_truth import MarkedLine, MarkedPage, points_in

_QUADRILATERAL = re.compile(r"\s*((?:-?[\d.]+\s*,\s*){7}-?[\d.]+)\s*(?:,(.*))?")
_LISTED_PAGE = re.compile(r"([^\t]+)\t\s*(\[\s*(?:\{.*|\]\s*))")
_MORE_CORNERS = re.compile(r"\s*((?:-?[\d.]+\s*,\s*-?[\d.]+\s*,\s*){2,})(.*)")
_AFTER_A_SCRIPT = re.compile("(?:Arabic|Bangla|Chinese|Hindi|Japanese|Korean|Latin|Symbols|Mixed|None|null),(.*)")
"""The multilingual competitions have this field before the text."""
_QUOTED = re.compile('"(.*)"')
_NO_BASELINE = np.zeros((0, 2))


def kind_of(first_line: str) -> str | None:
    """``icdar`` or ``ppocr``, if a file begins as those do."""
    return "icdar" if _QUADRILATERAL.fullmatch(first_line) else "ppocr" if _LISTED_PAGE.fullmatch(first_line) else None


def read_icdar(lines: Sequence[str], file: str) -> MarkedPage:
    marked = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            if not (found := _QUADRILATERAL.fullmatch(line)):
                raise UserError(f"{file}:{number}: expected x1,y1,x2,y2,x3,y3,x4,y4,text. Correct the line.")
            where = f"{file}:{number}"
            marked.append(MarkedLine(found[2] or "", points_in(found[1], where), _NO_BASELINE, where))
    for each, match in _if_all_match(_MORE_CORNERS, marked):
        each.polygon, each.text = np.concatenate([each.polygon, points_in(match[1], each.where)]), match[2]
    for each, match in _if_all_match(_AFTER_A_SCRIPT, marked):
        each.text = match[1]
    if len(marked) > 1:  # one line alone may be a quotation
        for each, match in _if_all_match(_QUOTED, marked):
            each.text = match[1]
    return MarkedPage(file, "icdar", "", marked)


def _if_all_match(pattern: re.Pattern[str], lines: Sequence[MarkedLine]) -> list[tuple[MarkedLine, re.Match[str]]]:
    """What only some lines have is a part of their text."""
    matches = [(line, match) for line in lines if (match := pattern.fullmatch(line.text))]
    return matches if len(matches) == len(lines) else []


def read_ppocr(lines: Sequence[str], file: str) -> Iterator[MarkedPage]:
    for number, line in enumerate(lines, 1):
        where, (name, _, boxes) = f"{file}:{number}", line.partition("\t")
        try:
            marked = [*(_box(each, where) for each in json.loads(boxes))] if line.strip() else None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            expected = "an image's name, a tab, and a JSON list with 'transcription' and 'points'"
            raise UserError(f"{where}: expected {expected} ({first_line(error)}). Correct the line.") from None
        if marked is not None:
            yield MarkedPage(file, "ppocr", name.strip(), marked)


def _box(entry: dict, where: str) -> MarkedLine:
    """PPOCRLabel gives a new box a placeholder, in English or in Chinese."""
    text = "" if entry["transcription"] in ("TEMPORARY", "待识别") else entry["transcription"]
    polygon = points_in(" ".join(f"{x},{y}" for x, y in entry["points"]), where)
    return MarkedLine(text, polygon, _NO_BASELINE, where)
