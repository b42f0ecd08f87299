"""Ways not to decode an image in every epoch."""

from __future__ import annotations

import hashlib
import logging
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..handlers.storage.atomic_file import atomic_path
from ..support.text_files import user_path
from .images import Picture, UnreadableImage, as_array, as_pil
from .pipeline import Pipeline
from .samples import Samples

logger = logging.getLogger(__name__)

MAX_MEMORY_BYTES = 2 << 30


@dataclass(frozen=True)
class InMemory:
    """Small images of one size, decoded into one uint8 array."""

    pixels: np.ndarray
    faults: dict[int, str]

    @classmethod
    def of(cls, samples: Samples, pipeline: Pipeline) -> InMemory | None:
        if pipeline.text_resize or any(part.source.is_generated or part.augment for part in samples.parts):
            return None
        size = samples.common_small_size()
        if size is None or len(samples) * size[0] * size[1] * pipeline.channels > MAX_MEMORY_BYTES:
            return None
        pixels, faults = np.zeros((len(samples), *size, pipeline.channels), np.uint8), {}
        for sample, (source, row) in enumerate(samples):
            try:
                decoded = pipeline.with_channels(pipeline.decoder(source.read(row)))
            except UnreadableImage as fault:
                faults[sample] = str(fault)
                continue
            if decoded.shape != pixels.shape[1:] or source.key(row).startswith("["):
                return None
            pixels[sample] = decoded
        return cls(pixels, faults)

    @property
    def image_size(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[1], self.pixels.shape[2]

    def picture(self, sample: int) -> np.ndarray:
        if sample in self.faults:
            raise UnreadableImage(self.faults[sample])
        return as_array(self.pixels[sample])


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
