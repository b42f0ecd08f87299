"""WebDataset's tar shards: the files of a sample follow each other, and share the part of their name before a dot."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from ...errors import UserError, first_line
from ...files.archives import Member, tar_members
from ...files.folders import is_image_name, is_litter
from ...handlers.storage.atomic_file import atomic_path
from .record_tables import flattened, parse_json
from .table import ABSENT, Rows, Table

logger = logging.getLogger(__name__)

INDEX_VERSION = 2
_MOST_FIELD_BYTES = 1 << 16
_LEAST_SAMPLES_INDEXED = 100  # fewer are read as fast as their index


def key_and_field(name: str) -> tuple[str, str]:
    folder, slash, file = name.rpartition("/")
    stem, _, field = file.partition(".")
    return folder + slash + stem, field.lower()


def samples_in(path: str) -> Iterator[tuple[str, dict[str, tuple[int, ...]]]]:
    """Each sample's key, and the offset and size of each of its fields."""

    def is_data(member: Member) -> bool:
        return not any(map(is_litter, member[0].split("/")))

    try:
        for key, members in groupby(filter(is_data, tar_members(path)), lambda member: key_and_field(member[0])[0]):
            fields: dict[str, tuple[int, ...]] = {}
            for name, span in members:
                if (field := key_and_field(name)[1]) in fields:  # the next sample, which was given the same key
                    yield key, fields
                    fields = {}
                fields[field] = span
            yield key, fields
    except (tarfile.TarError, EOFError) as error:
        raise UserError(
            f"{path} is cut short, or is not a plain tar file ({first_line(error)}). "
            "Download it again, or decompress it."
        ) from None


class ShardTable(Table):
    """One shard's small fields as columns: ``cls``, ``txt``, or ``json.KEY``. It also knows where the pictures lie.

    Going through a shard takes a read for each member, so the result is kept in the user's cache folder.
    """

    holds_images = True

    def __init__(self, path: str, keeps_index: bool = True) -> None:
        self.title, status = path, os.stat(path)
        stamp = [INDEX_VERSION, status.st_size, status.st_mtime_ns]
        name = hashlib.sha1(os.fsencode(os.path.realpath(path))).hexdigest()
        file = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ignite_cls", "shards", f"{name}.json")
        index = _stored_index(file, stamp)
        if index is None:
            index = {"stamp": stamp, **_index_of(path)}
            if keeps_index and len(index["keys"]) >= _LEAST_SAMPLES_INDEXED:
                _store_index(file, index)
        self.keys: list[str] = index["keys"]
        self.pictures: dict[str, list[list[int] | None]] = index["pictures"]
        """By field, each sample's offset and size."""
        self._columns: dict[str, list[str | None]] = index["columns"]
        self.headings = list(self._columns)

    def rows(self, rest_from: int | None = None) -> Rows:
        for number, (_, *fields) in enumerate(zip(self.keys, *self._columns.values(), strict=True), 1):
            yield number, [ABSENT if field is None else field for field in fields]


def _index_of(path: str) -> dict[str, Any]:
    keys: list[str] = []
    pictures: dict[str, dict[int, Any]] = {}
    columns: dict[str, dict[int, Any]] = {}
    with open(path, "rb") as file:
        for row, (key, fields) in enumerate(samples_in(path)):
            keys.append(key)
            for field, (offset, size) in fields.items():
                if is_image_name(f"x.{field}"):
                    pictures.setdefault(field, {})[row] = [offset, size]
                elif size <= _MOST_FIELD_BYTES:
                    file.seek(offset)
                    for heading, value in _values_of(field, file.read(size)).items():
                        columns.setdefault(heading, {})[row] = value

    def dense(by_row: dict[str, dict[int, Any]]) -> dict[str, list[Any]]:
        return {name: [values.get(row) for row in range(len(keys))] for name, values in by_row.items()}

    return {"keys": keys, "pictures": dense(pictures), "columns": dense(columns)}


def _values_of(field: str, content: bytes) -> dict[str, str]:
    """Nothing for a field that is not text, such as an array."""
    try:
        text = content.decode("utf-8-sig").rstrip("\r\n")
        return flattened({field: parse_json(text)}) if field.endswith("json") else {field: text}
    except (ValueError, RecursionError):
        return {}


def _stored_index(file: Path, stamp: list[int]) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):  # absent or damaged, and so made again
        index = json.loads(file.read_bytes())
        return index if index["stamp"] == stamp else None
    return None


def _store_index(file: Path, index: dict[str, Any]) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(file) as partial:
            partial.write_text(json.dumps(index, separators=(",", ":")))
    except OSError as error:
        logger.info("A shard's index cannot be kept in %s (%s), so each start reads the shard.", file.parent, error)
