"""Write samples into an LMDB."""

from __future__ import annotations

import logging
from pathlib import Path

import lmdb

from ..errors import UserError
from ..handlers.core.errors import TrainingError
from ..handlers.storage.atomic_file import atomic_path
from ..images.decoding import UnreadableImage, opened
from .samples import Samples

logger = logging.getLogger(__name__)

_FIRST_MAP_BYTES = 1 << 20
_BYTES_A_TRANSACTION = 64 << 20


def pack(samples: Samples, out: Path) -> tuple[int, int]:
    """How many samples were written, and how many left out. The folder appears only once it is complete."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not empty. Choose another --out.")
    left_out = [fault for part in samples.parts for fault in part.source.malformed]
    with atomic_path(out.resolve()) as partial:
        partial.mkdir(parents=True)
        try:
            with lmdb.open(str(partial), map_size=_FIRST_MAP_BYTES, lock=False) as database:
                count = _write_samples(database, samples, left_out)
        except lmdb.Error as error:
            raise TrainingError(
                f"{out} could not be written ({error}), and nothing of it is left. "
                "Free some space, or choose another --out."
            ) from None
        for where, reason in left_out:
            logger.warning("Left out %s: %s.", where, reason)
        if not count:
            raise UserError("There is no readable sample to pack. Check the image names.")
    return count, len(left_out)


def _write_samples(database: lmdb.Environment, samples: Samples, left_out: list[tuple[str, str]]) -> int:
    count, entries, size = 0, {}, 0
    for source, row in samples:
        try:
            data = source.read(row)
            assert isinstance(data, bytes)
            with opened(data) as image:
                width, height = image.size
                image.load()
        except UnreadableImage as fault:
            left_out.append((source.where(row), str(fault)))
            continue
        count, size = count + 1, size + len(data)
        fields = {
            "image": data,
            "label": source.label(row).encode(errors="replace"),
            "wh": f"{width}_{height}".encode(),
        }
        entries.update({f"{name}-{count:09d}".encode(): value for name, value in fields.items()})
        if size > _BYTES_A_TRANSACTION:
            _commit(database, entries)
            entries, size = {}, 0
    _commit(database, entries | {b"num-samples": str(count).encode()})
    return count


def _commit(database: lmdb.Environment, entries: dict[bytes, bytes]) -> None:
    while True:
        try:
            with database.begin(write=True) as transaction:
                for key, value in entries.items():
                    transaction.put(key, value)
            return
        except lmdb.MapFullError:
            database.set_mapsize(2 * database.info()["map_size"])
