"""From the name in a label file to the image's own."""

from __future__ import annotations

import operator
import os
import re
import unicodedata
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from ...errors import listed
from ...files.filesystem import exists, is_file, is_folder
from ...files.folders import is_image_name, walk_images
from ...images.decoding import IMAGE_SUFFIXES
from .table import MalformedRow

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's


def prefix_of(folder: Path) -> str:
    return "" if folder == Path() else os.path.join(folder, "")


def locate(folder_prefix: str, name: str) -> str:
    """The path, with its accents composed or decomposed as the file system has them."""
    prefix = "" if name.startswith("/") else folder_prefix
    if name.isascii():
        return prefix + name
    spellings = [prefix + name, *(prefix + unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return next(filter(exists, spellings), spellings[0])


class ImageFinder:
    """Takes a name as it is, and adds the extension to one that lacks it."""

    def __init__(self, folder: Path) -> None:
        self.prefix = prefix_of(folder)
        usual = [".jpg", ".png", ".jpeg", ".tif"]
        lower_case = [*usual, *sorted(IMAGE_SUFFIXES - set(usual))]
        self._suffixes = ["", *lower_case, *map(str.upper, lower_case)]

    def find(self, name: str, label: str = "") -> str:
        """The name from the folder on. If there is no such image, the name as it was."""
        if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES or name[0] == "[":
            return name
        for position, suffix in enumerate(self._suffixes):
            if is_file(locate(self.prefix, name + suffix)):
                self._suffixes.insert(0, self._suffixes.pop(position))  # the next one is likely to have it too
                return name + suffix
        return name

    def images_in(self, name: str) -> list[str]:
        """If a name that ``find`` gave is a folder's, the names of the images below that."""
        if is_image_name(name) or not name.strip("./") or not is_folder(folder := locate(self.prefix, name)):
            return []
        return [f"{name.rstrip('/')}/{Path(path).relative_to(folder).as_posix()}" for path in walk_images(Path(folder))]

    def has(self, name: str) -> bool:
        try:
            found = self.find(name)
            return is_file(locate(self.prefix, found)) or bool(self.images_in(found))
        except MalformedRow:
            return True


class SearchingFinder(ImageFinder):
    """Finds an image anywhere below the folder, by the end of its path, with or without its extension."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for path in walk_images(folder):
            self._by_stem[_stem(path)].append(path.removeprefix(self.prefix or "./"))

    def find(self, name: str, label: str = "") -> str:
        plain = unquote(name.partition("?d=")[2] or name.partition("?")[0])  # it may be a URL
        stems = (_stem(name), _stem(plain), _UPLOAD_PREFIX.sub("", _stem(plain)))
        paths = next((self._by_stem[stem] for stem in stems if stem in self._by_stem), [])
        if len(paths) <= 1:
            return paths[0] if paths else name
        wanted = Path(plain).parent.parts[::-1]

        def likeness(path: str) -> tuple[int, bool, bool]:
            folders = Path(path).parent.parts[::-1]
            shared = sum(takewhile(bool, map(operator.eq, wanted, folders)))
            return shared, os.path.basename(path) == os.path.basename(plain), label in folders

        best = max(map(likeness, paths))
        likeliest = [path for path in paths if likeness(path) == best]
        if len(likeliest) > 1:
            raise MalformedRow(f"{name!r} may be any of {listed(likeliest, 3)}; give more of its path")
        return likeliest[0]


def _stem(path: str) -> str:
    name = unicodedata.normalize("NFC", os.path.basename(path))
    return os.path.splitext(name)[0] if is_image_name(name) else name
