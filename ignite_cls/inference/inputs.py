"""Stream the images that a caller names or hands over, decoding the next while the model runs."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..files.filesystem import exists, is_folder
from ..files.folders import is_image_file, walk_images
from ..files.image_input import as_stored
from ..images.decoding import Stored, UnreadableImage, is_tensor

_ONE_INPUT = (str, os.PathLike, bytes, Image.Image, np.ndarray)


class Input(NamedTuple):
    path: str | None
    loaded: Any
    error: str | None = None


def chunks_of(inputs: Any, load: Callable[[Stored], Any], batch_size: int, most_batches: int) -> Iterator[list[Input]]:
    """In input order. They grow from one batch to ``most_batches``, so that the first answer comes soon."""
    images, read = _expanded([inputs] if _is_one_image(inputs) else inputs), partial(_loaded, load)
    if isinstance(inputs, Iterator):  # which may be a camera, so no answer waits for later images
        while chunk := [*map(read, islice(images, batch_size))]:
            yield chunk
        return
    sizes = (batch_size * min(most_batches, 2 ** min(number, 30)) for number in count())
    with ThreadPoolExecutor(1, thread_name_prefix="decode") as decoder:

        def start_next() -> Future[list[Input]]:
            return decoder.submit(list, map(read, list(islice(images, next(sizes)))))

        coming = start_next()
        while chunk := coming.result():
            coming = start_next()
            yield chunk


def _loaded(load: Callable[[Stored], Any], image: Any) -> Input:
    path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
    try:
        return Input(path, load(as_stored(image, "The input")))
    except UnreadableImage as fault:
        return Input(path, None, str(fault))


def is_many(inputs: Any) -> bool:
    if isinstance(inputs, str | os.PathLike):
        return is_folder(os.fspath(inputs)) or _is_pattern(os.fspath(inputs))
    return not _is_one_image(inputs)


def _is_one_image(value: Any) -> bool:
    return (isinstance(value, _ONE_INPUT) or is_tensor(value)) and getattr(value, "ndim", 0) != 4


def _is_pattern(path: str) -> bool:
    return any(character in path for character in "*?[") and not os.path.lexists(path) and not exists(path)


def _expanded(inputs: Iterable[Any]) -> Iterator[Any]:
    for entry in inputs:
        path = os.path.expanduser(entry) if isinstance(entry, str | os.PathLike) else None
        if path is None:
            yield entry
        elif is_folder(path):
            yield from walk_images(Path(path))
        elif _is_pattern(path) and (matches := sorted(glob.glob(path, recursive=True))):
            # '**' has already listed what is inside the folders that it matches.
            yield from _expanded(m for m in matches if is_image_file(m) or ("**" not in path and os.path.isdir(m)))
        else:
            yield path
