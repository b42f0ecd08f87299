"""Ways not to decode an image in every epoch."""

from __future__ import annotations

import hashlib
import logging
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from ..handlers.storage.atomic_file import atomic_path
from ..images.decoding import Picture, UnreadableImage, as_array, as_pil
from ..support.text_files import user_path
from .pipeline import Pipeline
from .samples import Samples

logger = logging.getLogger(__name__)

MAX_MEMORY_BYTES = 2 << 30
_MOST_DECODED_AT_ONCE = 100_000


class InMemory:
    """Small images of one size, decoded into one uint8 array.

    A large set would take minutes to decode before its first step, so its images are kept as they are first asked
    for. By then the pipeline is fitted to their size, so one of another size is scaled to it.
    """

    def __init__(self, samples: Samples, pipeline: Pipeline, size: tuple[int, int]) -> None:
        self._samples, self._pipeline, self._owner = samples, pipeline, os.getpid()
        self.image_size = size
        """Height and width."""
        self._pixels = np.zeros((len(samples), *size, pipeline.channels), np.uint8)
        self._is_kept = np.zeros(len(samples), bool)

    @classmethod
    def of(cls, samples: Samples, pipeline: Pipeline) -> InMemory | None:
        if pipeline.text_resize or any(part.source.is_generated or part.augment for part in samples.parts):
            return None
        size = samples.common_small_size()
        if size is None or len(samples) * size[0] * size[1] * pipeline.channels > MAX_MEMORY_BYTES:
            return None
        if any(source.key(row).startswith("[") for source, row in samples):
            return None
        memory = cls(samples, pipeline, size)
        return memory if len(samples) > _MOST_DECODED_AT_ONCE or memory._fill() else None

    @property
    def is_complete(self) -> bool:
        return bool(self._is_kept.all())

    def _fill(self) -> bool:
        """False if the images turn out to differ in size."""
        for sample in range(len(self._samples)):
            with suppress(UnreadableImage):  # it is reported when its batch is loaded
                if (pixels := self._decoded(sample)).shape[:2] != self.image_size:
                    return False
                self._pixels[sample], self._is_kept[sample] = pixels, True
        return True

    def _decoded(self, sample: int) -> np.ndarray:
        part, row = self._samples.locate(sample)
        return self._pipeline.with_channels(self._pipeline.decoder(part.source.read(row)))

    def pictures(self, ids: np.ndarray) -> np.ndarray:
        """[N, H, W, C]. Raises ``UnreadableImage``."""
        pixels = self._pixels[ids]
        for position in np.flatnonzero(~self._is_kept[ids]):
            decoded = self._decoded(sample := int(ids[position]))
            if decoded.shape[:2] != self.image_size:
                decoded = np.atleast_3d(as_array(as_pil(decoded).resize(self.image_size[::-1])))
            pixels[position] = decoded
            if os.getpid() == self._owner:  # each worker would grow a copy of its own
                self._pixels[sample], self._is_kept[sample] = decoded, True
        return pixels

    def picture(self, sample: int) -> np.ndarray:
        return as_array(self.pictures(np.array([sample]))[0])


class DiskCache:
    """Decoded photographs, scaled down to a shorter side of ``size``, one raw file each.

    An entry records its image's length and modification time, and is made again when either has changed.
    """

    _HEADER = struct.Struct("<4sqqIII")
    _VERSION = b"icc1"

    def __init__(self, cache_dir: str, decoding: str, cache_size: int = 256) -> None:
        self._folder, self._size, self._decoding = user_path(cache_dir), cache_size, decoding
        self._has_warned = False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"cache_dir {self._folder} cannot be made: {error.strerror}") from None

    def get(self, path: str, decode: Callable[[], Picture]) -> np.ndarray:
        key = hashlib.sha1(os.fsencode(f"{os.path.abspath(path)}\0{self._size}\0{self._decoding}")).hexdigest()
        entry = f"{self._folder}/{key}.pixels"
        stamp = (self._VERSION, 0, 0)
        with suppress(OSError, struct.error, ValueError):  # absent, or left incomplete by a power cut
            status = os.stat(path)
            stamp = (self._VERSION, status.st_size, status.st_mtime_ns)
            with open(entry, "rb") as file:
                data = file.read()
            header = self._HEADER.unpack_from(data)
            if header[:3] == stamp:
                return as_array(np.frombuffer(data, np.uint8, offset=self._HEADER.size).reshape(header[3:]))
        picture = as_pil(decode())
        scale = self._size / min(picture.size)
        if scale < 1:
            picture = picture.resize(
                (round(picture.width * scale), round(picture.height * scale)), Image.Resampling.BICUBIC
            )
        pixels = as_array(picture)
        self._write(Path(entry), self._HEADER.pack(*stamp, *np.atleast_3d(pixels).shape) + pixels.tobytes())
        return pixels

    def _write(self, entry: Path, content: bytes) -> None:
        """The pixels are the same without the cache, so a run can do without it."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_path(entry) as partial:
                partial.write_bytes(content)
        except OSError as error:
            if not self._has_warned:
                logger.warning(
                    "cache_dir %s cannot be written (%s), so decoding is slower.", self._folder, error.strerror
                )
            self._has_warned = True
