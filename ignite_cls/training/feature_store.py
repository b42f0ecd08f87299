"""Features on disk, in files that are named after all that they depend on."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from ..handlers.storage.atomic_file import atomic_path, remove_partial_files

FEATURES_VERSION = 1
_FILE_NAME = re.compile(r"features-\d+-[0-9a-f]{32}\.npy")


@dataclass(frozen=True)
class Chunk:
    """One file: the features of one batch."""

    name: str
    shape: tuple[int, ...]


class FeatureStore:
    """A name is a digest of the network's inputs, its weights and the ``conditions``, so no file is ever stale.

    Files are read a sample at a time, and the system keeps in memory as many of them as fit.
    """

    def __init__(self, folder: Path, weights: Mapping[str, Tensor], conditions: str) -> None:
        self.folder = folder
        self.computed = 0
        """Samples whose features were not found."""
        self._digest = hashlib.sha256(conditions.encode())
        for name, value in weights.items():
            self._digest.update(name.encode() + _bytes_of(value))

    def chunk_for(self, inputs: Tensor, compute: Callable[[Tensor], Tensor]) -> Chunk:
        digest = self._digest.copy()
        digest.update(str(inputs.shape).encode() + _bytes_of(inputs))
        name = f"features-{FEATURES_VERSION}-{digest.hexdigest()[:32]}.npy"
        with suppress(OSError, ValueError, EOFError):  # absent, or cut short
            return Chunk(name, np.load(self.folder / name, mmap_mode="r").shape)
        features = compute(inputs).float().contiguous().cpu().numpy()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_path(self.folder / name) as partial, partial.open("wb") as file:
                np.save(file, features)
        except OSError as error:
            raise UserError(
                f"Features cannot be written to {self.folder}: {error.strerror or error}. "
                "Make room, name another Global.feature_cache_dir, or lower Global.feature_views."
            ) from None
        self.computed += len(features)
        return Chunk(name, features.shape)

    def holds(self, chunk: Chunk) -> bool:
        return (self.folder / chunk.name).is_file()

    def read(self, rows: list[tuple[Chunk, int]]) -> Tensor:
        """Of one shape."""
        features = np.empty((len(rows), *rows[0][0].shape[1:]), np.float32)
        for target, (chunk, row) in zip(features, rows, strict=True):
            with (self.folder / chunk.name).open("rb", buffering=0) as file:
                file.seek((row - chunk.shape[0]) * target.nbytes, os.SEEK_END)
                file.readinto(target.data)
        return torch.from_numpy(features)

    def clear(self) -> None:
        with suppress(OSError):
            remove_partial_files(self.folder)
            for file in self.folder.iterdir():
                if _FILE_NAME.fullmatch(file.name):
                    file.unlink(missing_ok=True)
            self.folder.rmdir()


def _bytes_of(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
