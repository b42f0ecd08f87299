"""Sources whose images are files: folders of classes, and label files."""

from __future__ import annotations

import json
import logging
import os
import random
import stat
import unicodedata
from array import array
from collections.abc import Sequence
from pathlib import Path

from ...errors import listed, one_line
from ...support.text_files import user_path
from ..images import UnreadableImage
from ..readers.class_list import class_name
from ..readers.folders import holds_a_run, is_image_name, is_litter, subfolders, walk_files
from ..readers.label_file import MalformedRow, read_label_file
from .base import MissingImage, Source, existing_folder, with_ratios
from .string_table import StringTable

logger = logging.getLogger(__name__)

SPLIT_FOLDERS = {
    "train": ("train", "training"),
    "eval": ("val", "valid", "validation", "dev", "eval"),
    "test": ("test", "testing"),
}


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        raise MissingImage("the file does not exist") from None
    except (OSError, ValueError) as error:
        raise UnreadableImage(f"the file cannot be read ({getattr(error, 'strerror', error)})") from None


def locate(folder_prefix: str, name: str) -> str:
    """The path, with its accents composed or decomposed as the file system has them."""
    prefix = "" if name.startswith("/") else folder_prefix
    if name.isascii():
        return prefix + name
    spellings = [prefix + name, *(prefix + unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return next(filter(os.path.exists, spellings), spellings[0])


class _Files(Source):
    def __init__(self, root: Path) -> None:
        self._prefix = "" if root == Path() else os.path.join(root, "")
        self._names, self._labels = StringTable(), StringTable()

    def __len__(self) -> int:
        return len(self._names)

    def label(self, row: int) -> str:
        return self._labels[row]

    def key(self, row: int) -> str:
        return self._names[row]

    def path(self, row: int) -> str:
        return locate(self._prefix, self._alternatives(row)[0])

    def read(self, row: int) -> bytes:
        names = self._alternatives(row)
        return read_file(locate(self._prefix, random.choice(names) if len(names) > 1 else names[0]))

    def byte_count(self, row: int) -> int:
        try:
            status = os.stat(self.path(row))
        except (OSError, ValueError):
            raise MissingImage("the file does not exist") from None
        if not status.st_size or not stat.S_ISREG(status.st_mode):
            raise UnreadableImage("the file is empty" if stat.S_ISREG(status.st_mode) else "it is not a file")
        return status.st_size

    def _alternatives(self, row: int) -> list[str]:
        """A name that is a JSON list stands for several pictures of one label."""
        name = self._names[row]
        if name.startswith("["):
            try:
                return [str(entry) for entry in json.loads(name)] or [name]
            except (ValueError, RecursionError):
                return [name.replace("\\", "/")]
        return [name]


class ImageFolder(_Files):
    """A folder with one subfolder for each class."""

    numbers_are_indices = False

    def __init__(self, data_dir: str) -> None:
        root = existing_folder(data_dir)
        super().__init__(root)
        self.title = str(root)
        folders = subfolders(root)
        split_names = {name for names in SPLIT_FOLDERS.values() for name in names}
        if folders and all(folder.name.lower() in split_names and subfolders(folder) for folder in folders):
            raise ValueError(f"{root} holds splits, not classes. Name one of them, such as {folders[0]}")
        unlabelled = [path.name for path in root.iterdir() if is_image_name(path.name) and not is_litter(path.name)]
        self.malformed = [(one_line(root / name), "it is in no class folder") for name in sorted(unlabelled)]
        others, empty = list[str](), list[Path]()
        for folder in folders:
            count_before, others_before = len(self), len(others)
            for path in walk_files(folder, frozenset({os.path.realpath(root)})):
                if is_image_name(path):
                    self._names.append(path.removeprefix(self._prefix or "./"))
                    self._labels.append(class_name(folder.name))
                else:
                    others.append(path)
            if len(self) == count_before and holds_a_run(folder):
                del others[others_before:]
            elif len(self) == count_before:
                empty.append(folder)
        if others:
            logger.info("%d files are not images by their extension and are left out: %s", len(others), listed(others))
        if empty:
            logger.warning("These folders hold no images, so they are not classes: %s", listed(empty))


class LabelFile(_Files):
    def __init__(
        self,
        file: Path,
        data_dir: Path | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        label_column: int | None = None,
    ) -> None:
        super().__init__(file.parent if data_dir is None else data_dir)
        self.title = str(file)
        self._lines = array("I")
        self.malformed: list[tuple[str, str]] = []
        for number, row in read_label_file(file, delimiter, encoding, label_column):
            if isinstance(row, MalformedRow):
                self.malformed.append((f"{file}:{number}", str(row)))
            else:
                self._names.append(row[0])
                self._labels.append(row[1])
                self._lines.append(number)

    def where(self, row: int) -> str:
        return one_line(f"{self.title}:{self._lines[row]} ({self.path(row)})")


def simple_dataset(
    label_file_list: str | Sequence[str],
    data_dir: str | None = None,
    delimiter: str | None = None,
    ratio_list: float | Sequence[float] | None = None,
    encoding: str | None = None,
    label_column: int | None = None,
) -> list[Source]:
    """Label files. Without a ``data_dir``, each file's image names start from its own folder."""
    if label_column is not None and label_column < 1:
        raise ValueError("label_column counts from 1")
    root = None if data_dir is None else existing_folder(data_dir)
    files = [label_file_list] if isinstance(label_file_list, str) else label_file_list
    separator = "\t" if delimiter == "\\t" else delimiter
    sources = [LabelFile(user_path(file), root, separator, encoding, label_column) for file in files]
    return with_ratios(sources, ratio_list)
