"""Files and folders, where a path may lead into an archive: ``photos.zip/train/cat/1.jpg``."""

from __future__ import annotations

import functools
import glob
import io
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from braceexpand import braceexpand

from ..errors import UserError
from ..support.text_files import decoded_lines, missing_path, read_lines, user_path
from .archives import Archive, TarArchive, ZipArchive

_ARCHIVE_ENDS = re.compile(r"\.(zip|tar)(?=/|$)", re.IGNORECASE)

AnyPath = str | Path


class Entry(NamedTuple):
    name: str
    path: str
    is_folder: bool


@functools.lru_cache(maxsize=256)
def _archive(path: str, version: tuple[int, ...]) -> Archive:
    return ZipArchive(path) if path.lower().endswith(".zip") else TarArchive(path)


def _within_archive(path: AnyPath) -> tuple[Archive, str] | None:
    """The archive that the path names or leads into, and the rest of the path."""
    text = os.fspath(path)
    for end in _ARCHIVE_ENDS.finditer(text):
        if os.path.isfile(outer := text[: end.end()]):
            status, inner = os.stat(outer), os.path.normpath(f"./{text[end.end() :]}")
            archive = _archive(os.path.abspath(outer), (status.st_ino, status.st_size, status.st_mtime_ns))
            return archive, "" if inner == "." else inner
    return None


def is_archive(path: AnyPath) -> bool:
    return os.fspath(path).lower().endswith((".zip", ".tar")) and os.path.isfile(path)


def is_in_archive(path: AnyPath) -> bool:
    """Also true of an archive itself."""
    return _within_archive(path) is not None


def is_folder(path: AnyPath) -> bool:
    """An archive counts as one."""
    found = _within_archive(path)
    return found[0].is_folder(found[1]) if found else os.path.isdir(path)


def file_size(path: AnyPath) -> int | None:
    """None unless it is a file."""
    if found := _within_archive(path):
        return found[0].size_of(found[1])
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def is_file(path: AnyPath) -> bool:
    return file_size(path) is not None


def exists(path: AnyPath) -> bool:
    return os.path.exists(path) or is_file(path) or is_folder(path)


def entries(folder: AnyPath) -> list[Entry]:
    """In name order. Raises ``OSError``."""
    if found := _within_archive(folder):
        children = found[0].children(found[1])
        return sorted(Entry(name, os.path.join(folder, name), is_inner) for name, is_inner in children)
    with os.scandir(folder) as listing:
        return sorted(Entry(e.name, e.path, os.path.isdir(e) if e.is_symlink() else e.is_dir()) for e in listing)


def read_bytes(path: AnyPath) -> bytes:
    """Raises ``OSError``."""
    if found := _within_archive(path):
        return found[0].read(found[1])
    with open(path, "rb") as file:
        return file.read()


def read_start(path: AnyPath, count: int) -> bytes:
    """Nothing if it is no file, or cannot be read."""
    if not is_file(path):  # opening a pipe would wait for ever
        return b""
    try:
        with io.BytesIO(read_bytes(path)) if is_in_archive(path) else open(path, "rb") as file:
            return file.read(count)
    except OSError:
        return b""


def text_lines(path: AnyPath, encoding: str | None, what: str) -> Iterator[str]:
    """As ``read_lines``."""
    if not is_in_archive(path):
        return read_lines(path, encoding, what)
    try:
        return decoded_lines(io.BytesIO(read_bytes(path)), path, encoding)
    except FileNotFoundError:
        raise UserError(f"{what} {path} does not exist in its archive. Correct the path.") from None
    except OSError as error:
        raise UserError(f"{what} {path} cannot be read: {error}. Download the archive again.") from None


def matching_files(patterns: str | list[str], what: str) -> list[str]:
    """Each is a file, or a pattern with ``*`` or a range such as ``{000..009}``. Raises if one finds nothing."""
    files = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        text = str(user_path(pattern))
        try:
            names = [text] if os.path.exists(text) else list(braceexpand(text))
        except ValueError:  # its braces are no range
            names = [text]
        for name in names:
            found = [name] if os.path.isfile(name) else sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))
            if not found:
                raise UserError(missing_path(Path(name), what))
            files += found
    return files
