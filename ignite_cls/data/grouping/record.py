"""What a model file knows of its pictures: digests and positions, and no name or pixel."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...formats.versions import VERSIONS, damaged
from ..samples import Samples

_ARRAYS = {"positions": "<i4", "group_ids": "<i4", "files": "<u8"}


def listing_digest(samples: Samples) -> str:
    """Changes when a sample is added, removed, renamed or relabelled."""
    digest = hashlib.sha256()
    for source, row in samples:
        digest.update(f"{source.key(row)}\0{source.label(row)}\0".encode(errors="surrogatepass"))
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class ScoredSet:
    """Which of a dataset's samples are scored, with each one's group and the digest of its file."""

    listing: str
    positions: np.ndarray
    group_ids: np.ndarray
    files: np.ndarray
    holding_out: str = ""
    """The settings by which it was held out of the training data, if it was."""


@dataclass(frozen=True)
class PictureRecord:
    seen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    """Digests of the pictures that this model or its starts learnt from, and of the copies that were found of them."""
    sets: Mapping[str, ScoredSet] = field(default_factory=dict)
    """By the split's title."""

    def has_seen(self, prints: np.ndarray) -> np.ndarray:
        return np.isin(prints["file"], self.seen) | np.isin(prints["pixels"], self.seen)

    def describe(self) -> dict[str, Any]:
        sets = {
            title: vars(each) | {name: _packed(getattr(each, name), kind) for name, kind in _ARRAYS.items()}
            for title, each in self.sets.items()
        }
        return {"version": VERSIONS["pictures"], "seen": _packed(self.seen, "<u8"), "sets": sets}

    @classmethod
    def stored_in(cls, content: Mapping[str, Any], origin: str) -> PictureRecord | None:
        """None for a file of release 0.1.0, or of another program."""
        if (entry := content.get("pictures")) is None:
            return None
        try:
            sets = {
                title: ScoredSet(**each | {name: _unpacked(each[name], kind) for name, kind in _ARRAYS.items()})
                for title, each in entry["sets"].items()
            }
            if any(len({len(getattr(each, name)) for name in _ARRAYS}) > 1 for each in sets.values()):
                raise ValueError
            return cls(_unpacked(entry["seen"], "<u8"), sets)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise damaged(origin, "pictures") from None


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def _unpacked(text: str, kind: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), kind)
