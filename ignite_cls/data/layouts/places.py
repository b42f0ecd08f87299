"""What the names and contents of folders say."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from ...errors import UserError
from ...files.filesystem import is_archive, is_folder, matching_files
from ...files.folders import files_in, is_image_file, subfolders, walk_files
from ..readers.column_kinds import GROUP_WORDS
from ..readers.split_names import Role, role_in, words_of

DERIVED_WORDS = {"mask", "masks", "thumbs", "thumbnails", "segmentations", "trimaps", "annotations", "ground_truth"}
"""Of folders whose pictures were made from the samples, and are none themselves."""
_CONTAINER_WORDS = {
    *("images", "image", "imgs", "img", "pictures", "photos", "jpegimages", "data", "dataset", "files", "raw", "all"),
    *("part", "batch", "set", "chunk", "shard", "folder", "vol", "volume", "fold", "split", "day", "run", "labels"),
    *("words", "lines", "crops", "original", "augmented", "resized", "processed", "meta", *DERIVED_WORDS, *GROUP_WORDS),
}
_PACKED = (".zip", ".tar", ".parquet", ".mdb")


def are_containers(names: Sequence[str]) -> bool:
    """Whether the names only say how files were bundled: ``images`` and ``masks``, or ``part_1`` and ``part_2``."""
    words = [tuple(words_of(name)) for name in names]
    if all(each and each[-1] in _CONTAINER_WORDS - {*GROUP_WORDS, "day", "run"} and len(each) == 1 for each in words):
        return not set(names) <= {"raw", "processed"}  # those may be foods
    return len(set(words)) == 1 and bool(words[0]) and words[0][-1] in _CONTAINER_WORDS


def is_derived(name: str) -> bool:
    """A lone ``mask`` may be a class."""
    return name.lower() in DERIVED_WORDS - {"mask"}


def holds_images(folder: Path) -> bool:
    return any(map(is_image_file, islice(walk_files(folder), 5000)))


def holds_data(folder: Path) -> bool:
    return any(is_image_file(file) or file.lower().endswith(_PACKED) for file in islice(walk_files(folder), 5000))


def inner_places(folder: Path) -> list[Path]:
    """Subfolders, and the zip files that have not been unpacked beside themselves."""
    folders = subfolders(folder)
    archives = [file for file in files_in(folder) if is_archive(file) and file.with_suffix("") not in folders]
    return folders + [file for file in archives if file.suffix.lower() == ".zip" or len(archives) <= 4]


def loose_images(folder: Path) -> list[Path]:
    return [file for file in files_in(folder) if is_image_file(file)]


def packed_files(place: Path, suffix: str) -> list[Path]:
    """The file itself, those that a pattern finds, or those in a folder."""
    if str(place).lower().endswith(suffix):
        return [] if os.path.isdir(place) else [Path(file) for file in matching_files(str(place), "The data")]
    return [file for file in files_in(place) if file.suffix.lower() == suffix] if os.path.isdir(place) else []


def by_role(files: Iterable[Path]) -> dict[Role | None, list[Path]]:
    found: defaultdict[Role | None, list[Path]] = defaultdict(list)
    for file in files:
        found[role_in(file.stem)].append(file)
    return found


def as_pattern(files: Sequence[Path]) -> str | list[str]:
    """One pattern, if there is one that finds just these files."""
    names = [str(file) for file in files]
    pattern = str(files[0].with_name(f"{re.split('[0-9]', files[0].stem)[0]}*{files[0].suffix}"))
    try:
        return pattern if len(names) > 2 and matching_files(pattern, "The data") == names else names
    except UserError:
        return names


def is_plain_folder(place: Path) -> bool:
    """A folder or an archive, and no database."""
    return is_folder(place) and not os.path.exists(place / "data.mdb")
