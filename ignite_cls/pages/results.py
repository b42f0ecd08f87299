"""What was read on a page."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .strips import Strip

BASELINE = 0.22
"""How many heights below a strip's middle its letters usually stand."""


@dataclass(frozen=True)
class Word:
    text: str
    confidence: float
    strip: Strip


@dataclass(frozen=True)
class Line:
    """Its words are in the order of reading."""

    text: str
    confidence: float
    strip: Strip | None
    """None for a given line that has no extent."""
    words: tuple[Word, ...] = ()


@dataclass(frozen=True)
class Page:
    path: str | None
    index: int
    size: tuple[int, int]
    blocks: list[list[Line]]

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block]

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def placed_blocks(self) -> list[list[tuple[Line, Strip]]]:
        """Without the lines that have no place."""
        blocks = ([(line, line.strip) for line in block if line.strip] for block in self.blocks)
        return [block for block in blocks if block]

    def points(self, points: np.ndarray) -> list[list[int]]:
        """As whole pixels on the page."""
        return np.rint(points.clip(0, self.size)).astype(int).tolist()

    def box(self, *strips: Strip) -> list[int]:
        """Left, top, right and bottom."""
        corners = np.array(self.points(np.concatenate([strip.outline for strip in strips])))
        return [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]

    def record(self) -> dict[str, Any]:
        """As JSON, the same from ``read`` and from ``serve``."""
        lines = [
            self._entry(line) | {"block": number, "words": [*map(self._entry, line.words)]}
            for number, block in enumerate(self.blocks, 1)
            for line in block
        ]
        size = dict(zip(("width", "height"), self.size, strict=True))
        return {"path": self.path, "page": self.index + 1, **size, "text": self.text, "lines": lines}

    def _entry(self, read: Line | Word) -> dict[str, Any]:
        place = {"box": self.box(read.strip), "polygon": self.points(read.strip.outline)} if read.strip else {}
        return {"text": read.text, "confidence": read.confidence, **place}
