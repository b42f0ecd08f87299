"""LMDB databases in the layout that text-recognition projects share."""

from __future__ import annotations

import math
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb

from ...files.folders import is_litter
from ...images.decoding import MissingImage, UnreadableImage
from .base import Source, existing_folder, with_ratios

# lmdb refuses to open a path twice in one process, also in a forked child, and its handles do not pickle.
# So all datasets share one handle a path, and a forked worker goes on using its parent's.
_environments: dict[str, tuple[tuple[int, int], lmdb.Environment]] = {}


def is_database(folder: Path) -> bool:
    return (folder / "data.mdb").is_file()


def _open(path: str) -> None:
    status = os.stat(os.path.join(path, "data.mdb"))
    version = (status.st_ino, status.st_mtime_ns)
    if path in _environments and _environments[path][0] != version:
        _environments.pop(path)[1].close()
    if path not in _environments:
        environment = lmdb.open(path, readonly=True, lock=False, readahead=False, meminit=False)
        is_short = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"] > status.st_size
        if is_short and not _reads_to_its_end(path):
            environment.close()
            raise lmdb.Error("data.mdb is cut short")
        _environments[path] = (version, environment)


def _reads_to_its_end(path: str) -> bool:
    """A sound file is short if its last pages were freed before they were written.

    Reading past the end of a mapped file kills a process with SIGBUS, so another one tries.
    """
    reading = (
        "import lmdb, sys\n"
        "with lmdb.open(sys.argv[1], readonly=True, lock=False).begin(buffers=True) as transaction:\n"
        "    for _, value in transaction.cursor(): bytes(value[-1:])"
    )
    return subprocess.run([sys.executable, "-c", reading, path], capture_output=True, check=False).returncode == 0


class Database(Source):
    def __init__(self, folder: Path) -> None:
        self.title, self._path = str(folder), os.path.realpath(folder)
        if not is_database(folder):
            raise ValueError(f"{folder} is not an LMDB: it has no data.mdb. Make one with 'ignite-cls pack'")
        try:
            _open(self._path)
            count = self._get(b"num-samples")
        except (lmdb.Error, UnreadableImage) as error:
            raise ValueError(f"the LMDB {folder} cannot be opened ({error}). Copy or pack it again") from None
        if count is None or not count.strip().isdigit():
            raise ValueError(f"the LMDB {folder} has no 'num-samples' key. Make one with 'ignite-cls pack'")
        self._count = int(count)
        if self._count and self._field("image", 0) is None and self.label(0).startswith("{"):
            raise ValueError(f"the LMDB {folder} holds labels but no images. Use a label file, or pack the images")

    @contextmanager
    def _transaction(self, buffers: bool = False) -> Iterator[Any]:
        if self._path not in _environments:
            _open(self._path)
        try:
            environment: Any = _environments[self._path][1]
            with environment.begin(buffers=buffers) as transaction:
                yield transaction
        except lmdb.Error as error:
            raise UnreadableImage(f"the database is damaged ({error})") from None

    def _get(self, key: bytes) -> bytes | None:
        with self._transaction() as transaction:
            return transaction.get(key)

    def _field(self, name: str, row: int) -> bytes | None:
        return self._get(f"{name}-{row + 1:09d}".encode())

    def __len__(self) -> int:
        return self._count

    def label(self, row: int) -> str:
        return (self._field("label", row) or b"").decode(errors="replace")

    def read(self, row: int) -> bytes:
        image = self._field("image", row)
        if image is None:
            raise MissingImage("its image key is missing")
        return image

    def byte_count(self, row: int) -> int:
        with self._transaction(buffers=True) as transaction:  # a view touches none of the pixels
            image, label = (transaction.get(f"{name}-{row + 1:09d}".encode()) for name in ("image", "label"))
            if image is None or label is None:
                raise MissingImage(f"its {'image' if image is None else 'label'} key is missing")
            return len(image)

    def recorded_size(self, row: int) -> tuple[int, int] | None:
        width, _, height = (self._field("wh", row) or b"").partition(b"_")
        if width.isdigit() and height.isdigit() and int(height):
            return int(width), int(height)
        return None

    def epoch_share(self, count: int) -> int:
        return math.floor(count * self.ratio)


def databases_below(root: Path) -> list[Path]:
    folders = []
    for folder, children, _ in os.walk(root):
        children[:] = sorted(child for child in children if not is_litter(child))
        if is_database(Path(folder)):
            folders.append(Path(folder))
    return folders


def lmdb_dataset(data_dir: str, ratio_list: float | Sequence[float] | None = None) -> list[Source]:
    """Every database at or below ``data_dir``. As in OpenOCR, ``ratio_list`` has no effect here."""
    root = existing_folder(data_dir)
    return [Database(folder) for folder in databases_below(root) or [root]]


def multi_size_dataset(
    data_dir_list: str | Sequence[str], ratio_list: float | Sequence[float] | None = None, ds_width: bool = True
) -> list[Source]:
    """The databases of ``RatioDataSet`` and ``RatioDataSetTVResize``, whose other options go to ``RatioResize``."""
    if not ds_width:
        raise ValueError("ds_width must be true")
    folders = [data_dir_list] if isinstance(data_dir_list, str) else data_dir_list
    return with_ratios([Database(existing_folder(folder, "data_dir_list")) for folder in folders], ratio_list)
