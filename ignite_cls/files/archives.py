"""Read the members of a zip or tar file in place, in any order."""

from __future__ import annotations

import os
import posixpath
import struct
import tarfile
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..errors import UserError, first_line
from .string_table import StringTable

_ZIP_HEADER = struct.Struct("<26xHH")  # of a member: the lengths of its name and of its extra field
_NAME_IS_UTF8, _ENCRYPTED = 0x800, 0x1
_MOST_MEMBER_BYTES = 2 << 30

Member = tuple[str, tuple[int, ...]]
"""A name, with its offset and size first among the numbers that are needed to read it."""


class Archive:
    """A sorted index in a few arrays, which forked workers share. It holds no open file."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            members = dict(self._members())  # of two with one name the later counts, as when unpacking
        except (zipfile.BadZipFile, tarfile.TarError, EOFError, NotImplementedError) as error:
            raise UserError(f"{path} is damaged or cut short ({first_line(error)}). Download it again.") from None
        names = sorted(members)
        self._names, self._numbers = StringTable(names), np.array([members[name] for name in names], np.int64)

    def _members(self) -> Iterator[Member]:
        raise NotImplementedError

    def _read(self, name: str, *numbers: int) -> bytes:
        raise NotImplementedError

    def _first_from(self, text: str) -> tuple[int, str]:
        """The position and the name of the first member that does not sort before the text."""
        position = bisect_left(self._names, text)
        return position, self._names[position] if position < len(self._names) else ""

    def size_of(self, name: str) -> int | None:
        """None unless it is a file."""
        position, found = self._first_from(name)
        return int(self._numbers[position, 1]) if name and found == name else None

    def is_folder(self, name: str) -> bool:
        return not name or self._first_from(f"{name}/")[1].startswith(f"{name}/")

    def children(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Each name in the folder, and whether it is a folder too."""
        prefix = f"{folder}/" if folder else ""
        position, _ = self._first_from(prefix)
        while position < len(self._names) and (name := self._names[position]).startswith(prefix):
            child, slash, _ = name.removeprefix(prefix).partition("/")
            yield child, bool(slash)
            position = self._first_from(f"{prefix}{child}0")[0] if slash else position + 1  # '0' follows '/'

    def read(self, name: str) -> bytes:
        """Raises ``OSError``."""
        size = self.size_of(name)
        if size is None:
            raise FileNotFoundError(name)
        if size > _MOST_MEMBER_BYTES:
            raise OSError(f"it unpacks to {size >> 20:,} MB")
        return self._read(name, *self._numbers[self._first_from(name)[0]].tolist())


class ZipArchive(Archive):
    def _members(self) -> Iterator[Member]:
        with zipfile.ZipFile(self.path) as archive:
            for entry in archive.infolist():
                if entry.flag_bits & _ENCRYPTED:
                    raise UserError(f"{self.path} is protected by a password. Unpack it.")
                name = entry.filename
                if not entry.flag_bits & _NAME_IS_UTF8:
                    with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
                        name = name.encode("cp437").decode()
                if not name.endswith(("/", "\\")):
                    numbers = (
                        entry.header_offset,
                        entry.file_size,
                        entry.compress_size,
                        entry.compress_type,
                        entry.CRC,
                    )
                    yield member_name(name), numbers

    def _read(self, name: str, *numbers: int) -> bytes:
        entry = zipfile.ZipInfo(name)
        offset, entry.file_size, entry.compress_size, entry.compress_type, entry.CRC = numbers
        with open(self.path, "rb") as file:
            try:
                file.seek(offset)
                file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), os.SEEK_CUR)
                return zipfile.ZipExtFile(file, "r", entry).read(entry.file_size + 1)
            except Exception as error:  # each decompressor has its own types
                raise OSError(first_line(error)) from None


class TarArchive(Archive):
    def _members(self) -> Iterator[Member]:
        return tar_members(self.path)

    def _read(self, name: str, *numbers: int) -> bytes:
        return read_span(self.path, *numbers)


def member_name(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def tar_members(path: str) -> Iterator[Member]:
    """The files of an uncompressed tar, in their own order, each with its offset and size.

    tar stores a file's second name as a hard link to its first, and that is a file like any other.
    """
    spans: dict[str, tuple[int, int]] = {}
    with tarfile.open(path, "r:") as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
            name, target = member_name(entry.name), member_name(entry.linkname)
            if entry.issym():
                target = posixpath.normpath(posixpath.join(posixpath.dirname(name), entry.linkname))
            if entry.isreg():
                spans[name] = entry.offset_data, entry.size
            elif entry.islnk() or (entry.issym() and target in spans):
                spans[name] = spans.get(target, (0, 0))  # one without its file is reported as empty
            else:
                continue
            yield name, spans[name]
        # tarfile takes a cut between two members for the end, which really is a block of zeros.
        if read_span(path, archive.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it has no end mark")


def read_span(path: str, offset: int, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        return file.read(size)
