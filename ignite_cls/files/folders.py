"""Find the images in a folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import UserError
from ..images.decoding import IMAGE_SUFFIXES
from ..images.dicom import MAGIC_END, is_dicom
from ..support.run_names import BATCH_PICTURE, SAMPLE_IMAGES, stored_config_in
from .filesystem import Entry, entries, read_start

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "icon\r"}


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER or name == BATCH_PICTURE  # ~$ is Excel's lock


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def is_image_file(path: str | Path) -> bool:
    """By its name. Scanners write DICOM files with no extension, or with a number, so those are looked into."""
    if is_image_name(os.fspath(path)):
        return True
    return not os.path.splitext(path)[1].strip(".0123456789") and is_dicom(read_start(path, MAGIC_END))


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in listing(folder) if entry.is_folder]


def files_in(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in listing(folder) if not entry.is_folder]


def walk_files(folder: Path, ancestors: frozenset[str] = frozenset(), skipped: Collection[str] = ()) -> Iterator[str]:
    """Every file below the folder, in name order. Links are followed, except back to a folder above."""
    real = os.path.realpath(folder)
    if real not in ancestors:
        for entry in listing(folder):
            if skipped and is_among(entry.name, skipped):
                continue
            if entry.is_folder:
                yield from walk_files(Path(entry.path), ancestors | {real}, skipped)
            else:
                yield entry.path


def is_among(name: str, patterns: Collection[str]) -> bool:
    return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns if "*" in pattern)


def walk_images(folder: Path) -> Iterator[str]:
    return filter(is_image_file, walk_files(folder))


def listing(folder: Path) -> list[Entry]:
    """What is in the folder, less litter and the pictures that our own commands have written there."""
    try:
        return [entry for entry in entries(folder) if _is_data(entry)]
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be read: {error.strerror}.") from None


def _is_data(entry: Entry) -> bool:
    if entry.name == SAMPLE_IMAGES:
        return stored_config_in(Path(entry.path).parent) is None
    return not is_litter(entry.name)


def holds_a_run(folder: Path, depth: int = 3) -> bool:
    """Whether the output of a run or of ``check`` lies in the folder, or a little below it."""
    if stored_config_in(folder) or (folder / BATCH_PICTURE).exists():
        return True
    return depth > 0 and any(holds_a_run(child, depth - 1) for child in subfolders(folder)[:50])
