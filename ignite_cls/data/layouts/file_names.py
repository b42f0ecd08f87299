"""The label in each image's own name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from string import digits

from ...files.folders import walk_images
from ..label_signs import are_shaped_like_text
from ..readers.column_kinds import share_of
from ..readers.split_names import role_in
from .places import are_containers, is_plain_folder
from .reading import Hints, Reading, Strength

_BETWEEN_NUMBERS = r"\d+_(.*)_\d+"  # MJSynth: 115_Lube_45484
_PATTERNS = (_BETWEEN_NUMBERS, r"(.+?)[-._ ]+\(?\d+\)?", r"(\D+)\d+", r"\d+[-._ ]+([^\W\d_].*)", "(.+)")
_SAYS_NOTHING = re.compile(
    r"(?i)(img|image|im|dsc[fn]?|pic|photo|frame|word|line|crop|scan|file|sample|screenshot|page)[\W\d_]*"
    r"|[\da-f-]{12,}|[\W\d_]*"
)


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    paths = list(walk_images(place)) if is_plain_folder(place) else []
    stems = [Path(path).stem for path in paths[:: 1 + len(paths) // 2000]]
    for pattern in [hints.label_pattern] if hints.label_pattern else _PATTERNS if stems else ():
        dataset = {"name": "FileNameDataSet", "data_dir": str(place), "label_pattern": pattern}
        reading = Reading(place, dataset, f"the names of the images in {place}", Strength.POSSIBLE, hints)
        if hints.label_pattern or _fits(reading, stems):
            if pattern == _BETWEEN_NUMBERS and reading.kind == "text" and are_shaped_like_text(reading.sizes):
                reading.strength = Strength.CERTAIN
            yield reading
            return


def _fits(reading: Reading, stems: list[str]) -> bool:
    pattern = reading.dataset["label_pattern"]
    labels = [found[1] for stem in stems if (found := re.fullmatch(pattern, stem))]
    if len(labels) < 0.95 * len(stems) or len(set(labels)) < 2:
        return False
    if pattern == "(.+)" and reading.hints.layout:
        return True
    if share_of(labels, _SAYS_NOTHING.fullmatch) > 0.3 or all(map(role_in, labels)) or are_containers(labels):
        return False
    if reading.kind == "text":
        is_numbered_series = (
            len({label[:2] for label in labels}) == 1 or len({label.rstrip(digits) for label in labels}) <= 2
        )
        return not is_numbered_series and (pattern != "(.+)" or share_of(labels, re.compile("[-_]").search) < 0.9)
    return pattern != "(.+)" and share_of(labels, re.compile(r"\d").search) < 0.5
