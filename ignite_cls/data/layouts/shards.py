"""WebDataset's tar shards."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...files.folders import is_image_name
from ..readers.shard_table import ShardTable, samples_in
from .label_choice import reading_of_table
from .places import as_pattern, by_role, packed_files
from .reading import Hints, Reading, Strength


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    for role, files in by_role(packed_files(place, ".tar")).items():
        if _is_shard(files[0]):
            dataset = {"name": "WebDataset", "shards": as_pattern(files)}
            dataset |= {"image_column": hints.image_column} if hints.image_column else {}
            start = Reading(files[0], dataset, "", Strength.CERTAIN, hints, role)
            yield reading_of_table(start, ShardTable(str(files[0])), None)


def _is_shard(file: Path) -> bool:
    """Other tar files hold folders of images."""
    first = [[is_image_name(f"x.{field}") for field in fields] for _, fields in islice(samples_in(str(file)), 20)]
    return 2 * sum(any(are_images) and not all(are_images) for are_images in first) > len(first)
