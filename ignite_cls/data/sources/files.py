"""Sources whose images are files, and whose labels are in the names of those or of their folders."""

from __future__ import annotations

import json
import logging
import os
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...errors import listed, one_line
from ...files.filesystem import exists, file_size, is_in_archive, read_bytes
from ...files.folders import files_in, holds_a_run, is_among, is_image_file, subfolders, walk_files, walk_images
from ...files.image_input import read_file
from ...files.string_table import StringTable
from ...formats.labels import class_name
from ...images.decoding import MissingImage, UnreadableImage
from ...support.run_names import CLASS_NAME
from ..readers.image_finder import locate, prefix_of
from ..readers.split_names import role_of
from .base import Source, existing_folder

logger = logging.getLogger(__name__)

_UNSUPPORTED_PICTURES = ".dng .cr2 .cr3 .nef .arw .orf .rw2 .raf .jxl .psd .exr .tga .svg .svs .czi .nd2".split()


class ImageFiles(Source):
    """Names from a root on, which may be an archive or a folder in one."""

    has_names = finds_files = True

    def __init__(self, root: Path) -> None:
        self.title, self._prefix = str(root), prefix_of(root)
        self._is_archived = is_in_archive(root)
        self._names, self._labels = StringTable(), StringTable()
        self.malformed: list[tuple[str, str]] = []

    def _add(self, path: str, label: str) -> None:
        self._names.append(path.removeprefix(self._prefix or "./"))
        self._labels.append(label)

    def __len__(self) -> int:
        return len(self._names)

    def label(self, row: int) -> str:
        return self._labels[row]

    def key(self, row: int) -> str:
        return self._names[row]

    def name(self, row: int) -> str:
        return locate(self._prefix, self._alternatives(row)[0])

    def path(self, row: int) -> str | None:
        return None if self._is_archived else self.name(row)

    def read(self, row: int) -> bytes:
        names = self._alternatives(row)
        return read_file(locate(self._prefix, random.choice(names) if len(names) > 1 else names[0]))

    def byte_count(self, row: int) -> int:
        size = file_size(self.name(row))
        if size is None and not exists(self.name(row)):
            raise MissingImage("the file does not exist")
        if not size:
            raise UnreadableImage("it is not a file" if size is None else "the file is empty")
        return size

    def _alternatives(self, row: int) -> list[str]:
        """A name that is a JSON list stands for several pictures of one label."""
        name = self._names[row]
        if name.startswith("["):
            try:
                return [str(entry) for entry in json.loads(name)] or [name]
            except (ValueError, RecursionError):
                return [name.replace("\\", "/")]
        return [name]


def _class_of(folder: Path) -> str:
    """``predict --sort-into`` escapes what a folder's name cannot hold, and leaves the real name inside."""
    if "%" in folder.name and exists(folder / CLASS_NAME):
        return class_name(read_bytes(folder / CLASS_NAME).decode(errors="replace"))
    return class_name(folder.name)


class ImageFolder(ImageFiles):
    """A folder with one subfolder for each class.

    Args:
        exclude: The names of folders and files to pass over, at any depth. ``*`` stands for anything.
    """

    numbers_are_indices = False

    def __init__(self, data_dir: str, exclude: Sequence[str] = ()) -> None:
        root = existing_folder(data_dir)
        super().__init__(root)
        folders = [folder for folder in subfolders(root) if not is_among(folder.name, exclude)]
        if folders and all(role_of(folder.name) and subfolders(folder) for folder in folders):
            raise ValueError(f"{root} holds splits, not classes. Name one of them, such as {folders[0]}")
        loose = (file for file in files_in(root) if is_image_file(file))
        self.malformed = [(one_line(file), "it is in no class folder") for file in loose]
        others, empty = list[str](), list[Path]()
        for folder in folders:
            label, count_before, others_before = _class_of(folder), len(self), len(others)
            for path in walk_files(folder, frozenset({os.path.realpath(root)}), exclude):
                if is_image_file(path):
                    self._add(path, label)
                else:
                    others.append(path)
            if len(self) == count_before and holds_a_run(folder):
                del others[others_before:]
            elif len(self) == count_before:
                empty.append(folder)
        self._note_undecodable(others)
        if others:
            logger.info("%d files are not images by their extension and are left out: %s", len(others), listed(others))
        if empty:
            logger.warning("These folders hold no images, so they are not classes: %s", listed(empty))

    def _note_undecodable(self, files: Sequence[str]) -> None:
        """Pictures in a format that we cannot read count as lost, unless a twin such as a camera's JPEG is used."""
        pictures = [file for file in files if os.path.splitext(file)[1].lower() in _UNSUPPORTED_PICTURES]
        used = {os.path.splitext(self.name(row))[0] for row in range(len(self))} if pictures else set()
        lost = (file for file in pictures if os.path.splitext(file)[0] not in used)
        self.malformed += [(one_line(file), "its format cannot be read; save it as PNG or JPEG") for file in lost]


class GroupedImageFolder(ImageFiles):
    """Class folders within outer folders. Those are groups, such as patients, unless most classes have only one."""

    numbers_are_indices = False

    def __init__(self, data_dir: str) -> None:
        root = existing_folder(data_dir)
        super().__init__(root)
        for path in walk_images(root):
            folders = Path(path).relative_to(root).parent.parts
            if len(folders) > 1:
                self._add(path, class_name(folders[1]))
            else:
                self.malformed.append((one_line(path), "it is in no class folder"))
        group_counts = Counter(label for label, _ in {(self.label(row), self.group(row)) for row in range(len(self))})
        self.has_groups = 2 * sum(count > 1 for count in group_counts.values()) > len(group_counts)

    def group(self, row: int) -> str:
        return self.key(row).partition("/")[0]


class FileNameDataSet(ImageFiles):
    """The images at or below a folder, each with its label in its name.

    Args:
        label_pattern: A regular expression for the whole name less its extension, whose one group is the label.
    """

    numbers_are_indices = False

    def __init__(self, data_dir: str, label_pattern: str = "(.+)") -> None:
        root = existing_folder(data_dir)
        super().__init__(root)
        try:
            pattern = re.compile(label_pattern)
        except re.error as error:
            raise ValueError(f"label_pattern is not a regular expression: {error}") from None
        if pattern.groups != 1:
            raise ValueError(r"label_pattern needs exactly one group in brackets, such as (.+)_\d+")
        for path in walk_images(root):
            if found := pattern.fullmatch(unicodedata.normalize("NFC", Path(path).stem)):
                self._add(path, found[1] or "")
            else:
                self.malformed.append((one_line(path), "its name does not match label_pattern"))
