"""A dataset's ``only``: a file that lists the images of a split, and no labels."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...files.filesystem import text_lines
from ...files.folders import is_image_name
from ...formats.labels import class_name
from ...support.text_files import user_path

_MARKED = re.compile(r'"?(?P<name>.*?[^\s",;])"?\s*[\s,;]\s*"?(?P<mark>[^\s",;]+)"?')
_NUMBERED = re.compile(r"(?P<number>\S+)\s+(?P<name>.+)")


@dataclass(frozen=True)
class SplitList:
    """The images of one split.

    Args:
        file: Has an image's name on each line, with or without its folders and extension.
        marked: If a mark follows each name, the one of this split.
        names_in: If the file has numbers for names, another that has each number and its name.
    """

    file: str
    marked: str | None = None
    names_in: str | None = None

    def names(self, encoding: str | None) -> list[str]:
        if self.marked is None:
            names = [line.strip('",;') for line in _lines(self.file, encoding)]
        else:
            names = [name for name, mark in marked_names(self.file, encoding) if mark == self.marked]
        if self.names_in is None:
            return names
        lines = map(_NUMBERED.fullmatch, _lines(self.names_in, encoding))
        numbered = {found["number"]: found["name"] for found in lines if found}
        return [numbered.get(name, name) for name in names]


def marked_names(file: str | Path, encoding: str | None) -> list[tuple[str, str]]:
    return [(found["name"], found["mark"]) for found in map(_MARKED.fullmatch, _lines(file, encoding)) if found]


def _lines(file: str | Path, encoding: str | None) -> Iterator[str]:
    lines = map(str.strip, text_lines(user_path(file), encoding, "The list of a split"))
    return (line for line in lines if line.strip('",;'))


class NameIndex:
    """Finds samples by a name that has more or fewer of their folders."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._by_stem: defaultdict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        self._count = 0
        for *folders, stem in map(_parts, keys):
            self._by_stem[stem].append((self._count, folders[::-1]))
            self._count += 1

    def matching(self, names: Iterable[str]) -> tuple[np.ndarray, list[str]]:
        """Which samples are named, and the names that find none."""
        is_named, unknown = np.zeros(self._count, bool), []
        for name in names:
            *folders, stem = _parts(name)
            candidates = self._by_stem.get(stem, ())
            found = [
                sample for sample, own in candidates if all(a == b for a, b in zip(own, folders[::-1], strict=False))
            ]
            is_named[found] = True
            unknown += [] if found else [name]
        return is_named, unknown


def _parts(name: str) -> list[str]:
    *folders, file = class_name(name).replace("\\", "/").split("/")
    return [
        *(folder for folder in folders if folder not in ("", ".")),
        file.rpartition(".")[0] if is_image_name(file) else file,
    ]
