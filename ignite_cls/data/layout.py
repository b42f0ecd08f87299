"""Work out what kind of dataset lies at a path."""

from __future__ import annotations

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import UserError, listed
from ..support.console import without_notices
from ..support.text_files import missing_path
from .readers.folders import is_image_name, is_litter, subfolders, walk_files
from .readers.label_file import MalformedRow, read_label_file
from .sources.databases import is_database
from .sources.files import SPLIT_FOLDERS, locate

Dataset = dict[str, Any]

_LABEL_SUFFIXES = (".txt", ".tsv", ".csv", ".jsonl", ".lst", ".list")
_NAMES_TRIED = 50


def dataset_at(path: Path, encoding: str | None = None) -> Dataset:
    """The config section for a label file, an LMDB, a folder of classes, or a folder with one label file."""
    if not path.exists():
        raise UserError(missing_path(path, "The data"))
    if path.name == "data.mdb" or is_database(path):
        return {"name": "LMDBDataSet", "data_dir": str(path if path.is_dir() else path.parent)}
    if path.is_file():
        return {
            "name": "SimpleDataSet",
            "data_dir": str(_image_root(path, encoding) or path.parent),
            "label_file_list": [str(path)],
        }
    children = subfolders(path)
    if children and all(map(is_database, children)):
        return {"name": "LMDBDataSet", "data_dir": str(path)}
    label_files = _label_files(path, encoding)
    if len(label_files) > 1:
        raise UserError(f"{path} holds several label files: {listed(file.name for file in label_files)}. Name one.")
    if label_files:
        return dataset_at(label_files[0], encoding)
    if not any(is_image_name(file) for child in children for file in islice(walk_files(child), 1000)):
        raise UserError(
            f"{path} holds neither class folders of images, nor a label file, nor an LMDB. Put each class's images in "
            "a subfolder, or name a file with an image name, a tab and the label on each line."
        )
    return {"name": "ImageFolder", "data_dir": str(path)}


def splits_at(path: Path, encoding: str | None = None) -> dict[str, Dataset]:
    """``train`` and, where the names give them away, ``eval`` and ``test``."""
    if path.is_dir() and not is_database(path):
        folders = [
            child
            for child in subfolders(path)
            if child.name.lower() in sum(SPLIT_FOLDERS.values(), ()) or is_database(child)
        ]
        for candidates in (_label_files(path, encoding), folders):
            found = {role: entry for entry in reversed(candidates) if (role := _role_of(entry.stem))}
            if "train" in found:
                return {role: dataset_at(entry, encoding) for role, entry in found.items()}
        if len(folders) == 1 == len(subfolders(path)) and not _label_files(path, encoding):
            path = folders[0]
    splits = {"train": dataset_at(path, encoding)}
    if path.is_file() and _role_of(path.stem) == "train":
        for role in ("eval", "test"):
            names = (re.sub("train(ing)?", word, path.name, flags=re.IGNORECASE) for word in SPLIT_FOLDERS[role])
            if sibling := next(filter(Path.is_file, map(path.with_name, names)), None):
                splits[role] = dataset_at(sibling, encoding)
    return splits


def _role_of(name: str) -> str | None:
    words = re.split("[^a-z]+", name.lower())
    return next((role for role, names in SPLIT_FOLDERS.items() if set(names) & set(words)), None)


def _label_files(folder: Path, encoding: str | None) -> list[Path]:
    files = []
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in _LABEL_SUFFIXES and file.is_file() and not is_litter(file.name):
            try:
                if _image_root(file, encoding):
                    files.append(file)
            except UserError:
                # Any text file may lie there, but one that names images was meant as labels.
                with file.open("rb") as stream:
                    if re.search(rb"\.(jpe?g|png)\W", stream.read(4096), re.IGNORECASE):
                        raise
    return files


def _image_root(label_file: Path, encoding: str | None) -> Path | None:
    """The folder that holds most of the named images: the file's own, one near it, or none."""
    with without_notices():
        rows = [row for _, row in islice(read_label_file(label_file, encoding=encoding), _NAMES_TRIED)]
    names = [row[0] for row in rows if not isinstance(row, MalformedRow)]

    def hits(folder: Path) -> int:
        return sum(os.path.isfile(locate(os.path.join(folder, ""), name)) for name in names)

    own = label_file.parent
    if 2 * hits(own) > len(names):
        return own
    below = subfolders(own)
    near = [own, *below, *(folder for child in below[:20] for folder in subfolders(child)[:20]), own.resolve().parent]
    # train/ and test/ often hold the same file names, so the label file's own name breaks the tie.
    best = max(near, key=lambda folder: (hits(folder), _role_of(folder.name) == _role_of(label_file.stem)))
    return best if hits(best) else None
