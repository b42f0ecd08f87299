"""Write a file so that a kill, a full disk or a power cut leaves the old one whole."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SUFFIX = ".partial.tmp"


@contextmanager
def atomic_path(path: Path, keep_old_as: Path | None = None) -> Iterator[Path]:
    """Where to make a file or a folder that takes the name ``path`` only if the block ends without an error."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{_SUFFIX}")
    try:
        yield partial
        if keep_old_as is not None and path.exists():
            keep_old_as.unlink(missing_ok=True)
            try:
                os.link(path, keep_old_as)  # unlike a rename, this never leaves a moment without the file
            except OSError:
                os.replace(path, keep_old_as)
        os.replace(partial, path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: Path, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the name ``path`` only once it is complete and on the disk."""
    with atomic_path(path, keep_old_as) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    with suppress(OSError):  # some network file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def remove_partial_files(folder: Path) -> None:
    """Clear what killed writers left behind."""
    for partial in folder.glob(f".*{_SUFFIX}"):
        partial.unlink(missing_ok=True)
