"""Scans of whole pages, with files that say where their lines are."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ...errors import listed
from ...files.filesystem import is_folder
from ...files.folders import files_in, subfolders, walk_files
from ...pages.finding import format_of
from ...pages.ground_truth import FORMATS
from ...pages.scans import is_scan_file
from ..readers.split_names import Role, role_in
from .places import by_role, is_plain_folder
from .reading import Hints, Reading, Strength

_FILES_LISTED, _FILES_TRIED, _DEPTH_OF_SPLITS = 50_000, 2000, 3


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    if not is_folder(place):
        if kind := format_of(str(place)):
            yield _reading(_with_scans(place.parent), [place], [kind], hints)
    elif is_plain_folder(place) and (kinds := _formats_in(place)):
        lists = by_role(file for file in files_in(place) if "ppocr" in kinds and format_of(str(file)) == "ppocr")
        splits = _splits_in(place, _DEPTH_OF_SPLITS)
        if "train" in lists:
            yield from (_reading(_with_scans(place), files, kinds, hints, role) for role, files in lists.items())
        elif any(map(_formats_in, splits["train"])):
            for role, folders in splits.items():
                scans = [folder for folder in folders if _has_scans(folder)]
                if truths := [folder for folder in folders if _formats_in(folder)]:
                    yield _reading(scans[0] if len(scans) == 1 else place, truths, kinds, hints, role)
        else:
            yield _reading(_with_scans(place), [place], kinds, hints)


def _reading(scans: Path, truths: Sequence[Path], kinds: list[str], hints: Hints, role: Role | None = None) -> Reading:
    files = {} if list(truths) == [scans] else {"label_files": [*map(str, truths)]}
    evidence = f"the lines of whole pages, as {' and '.join(FORMATS[kind] for kind in kinds)}, in {listed(truths)}"
    dataset = {"name": "PageDataSet", "data_dir": str(scans), **files}
    return Reading(truths[0], dataset, evidence, Strength.CERTAIN, hints, role, suggests="text")


def _formats_in(folder: Path) -> list[str]:
    files = (file for file in islice(walk_files(folder), _FILES_LISTED) if file.lower().endswith((".xml", ".txt")))
    counts = Counter(map(format_of, islice(files, _FILES_TRIED)))
    if 4 * counts["icdar"] < counts[None]:  # among many text files, one may hold eight numbers by chance
        del counts["icdar"]
    return [kind for kind in FORMATS if counts[kind]]


def _splits_in(folder: Path, depth: int) -> defaultdict[Role, list[Path]]:
    """A split's scans and its ground truth may lie apart, as in ``images/train`` and ``labels/train``."""
    found = defaultdict[Role, list[Path]](list)
    for inner in subfolders(folder) if depth else ():
        own = role_in(inner.name)
        for role, folders in ({own: [inner]} if own else _splits_in(inner, depth - 1)).items():
            found[role] += folders
    return found


def _has_scans(folder: Path) -> bool:
    return any(map(is_scan_file, walk_files(folder)))


def _with_scans(folder: Path) -> Path:
    """Exports keep the XML in a folder below the scans, or beside theirs."""
    return folder if _has_scans(folder) else folder.absolute().parent
