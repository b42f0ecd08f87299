"""The band of a page that holds one line of text. Training and reading both cut it out here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from PIL import Image

_LEAST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 48, 64, 8000
_HEIGHTS_A_SEGMENT, _MOST_SEGMENTS = 4, 24
UPRIGHT = np.array([1.0, 0.0])


def frame_of(direction: np.ndarray) -> np.ndarray:
    """``points @ frame`` runs along the direction, and down across it. ``@ frame.T`` is the way back."""
    x, y = direction / max(1e-9, float(np.hypot(*direction)))
    return np.array([[x, -y], [y, x]])


def knots(start: float, end: float, height: float) -> np.ndarray:
    """Far enough apart that a spine through them follows the line, and not its single letters."""
    count = np.clip((end - start) / (_HEIGHTS_A_SEGMENT * max(height, 1)), 1, _MOST_SEGMENTS)
    return np.linspace(start, max(end, start + 1), int(count) + 1)


def curve_through(x: np.ndarray, y: np.ndarray, height: float) -> np.polynomial.Polynomial:
    """The middle of a line with these points. The longer it is, the more it may bend."""
    degree = min(3, int(np.ptp(x) / (6 * max(height, 1))), len(np.unique(x.round())) - 1)
    return np.polynomial.Polynomial.fit(x, y, degree) if degree else np.polynomial.Polynomial([y.mean()])


@dataclass(frozen=True, eq=False)
class Strip:
    spine: np.ndarray
    """[N, 2]: x and y along its middle, from the upright text's left end."""
    height: float

    @cached_property
    def _distances(self) -> np.ndarray:
        return np.concatenate([[0], np.hypot(*np.diff(self.spine, axis=0).T).cumsum()])

    @property
    def length(self) -> float:
        return float(self._distances[-1])

    @property
    def direction(self) -> np.ndarray:
        return frame_of(self.spine[-1] - self.spine[0])[:, 0]

    def at(self, shares: Sequence[float] | np.ndarray, down: float = 0) -> np.ndarray:
        """The points at those shares of its length, and ``down`` heights below its middle. It goes on past its ends."""
        along = np.asarray(shares, float) * self.length
        inside = np.stack([np.interp(along, self._distances, values) for values in self.spine.T], axis=1)
        beyond = along - along.clip(0, self.length)
        return inside + np.stack([beyond, np.full_like(along, down * self.height)], axis=1) @ frame_of(self.direction).T

    def edge(self, down: float) -> np.ndarray:
        """The spine, moved down by so many heights."""
        return self.at(self._distances / self.length, down)

    @property
    def outline(self) -> np.ndarray:
        """Clockwise from the top left."""
        return np.concatenate([self.edge(-0.5), self.edge(0.5)[::-1]])

    def part(self, start: float, end: float) -> Strip:
        """Between two shares of its length."""
        return Strip(self.at([start, max(end, start + 1 / self.length)]), self.height)

    def between(self, top: float, bottom: float) -> Strip:
        """Its own edges are at -0.5 and 0.5."""
        return Strip(self.edge((top + bottom) / 2), (bottom - top) * self.height)

    def lengthened(self, heights: float) -> Strip:
        """At each end."""
        share = heights * self.height / self.length
        first, last = self.at([-share, 1 + share])
        return replace(self, spine=np.array([first, *self.spine[1:-1], last]))

    def upside_down(self) -> Strip:
        return replace(self, spine=self.spine[::-1])

    def holds(self, points: np.ndarray) -> np.ndarray:
        """For each point, how many heights it lies from the spine. Infinite if it is outside."""
        frame = frame_of(self.direction)
        (x, y), (along, down) = (points @ frame).T, (self.spine @ frame).T
        distances = np.abs(y - np.interp(x, along, down)) / self.height
        return np.where((distances <= 0.5) & (x >= along[0]) & (x <= along[-1]), distances, np.inf)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of its cut."""
        rows = _LEAST_ROWS if self.height < _MOST_ROWS else _MOST_ROWS
        width = rows * self.length / self.height
        step = 2 ** max(0, int(math.log2(1 + width)) - 3)  # within a sixteenth, so that lines can share a batch
        return int(np.clip(step * round(width / step), 4, _MOST_COLUMNS)), rows

    def cut(self, page: np.ndarray, size: tuple[int, int] | None = None) -> Image.Image:
        """Straightened. Nothing is masked, since a detector has no outlines to mask by."""
        width, height = size or self.size
        region, corner = _region(page, self.outline)
        # A transform only samples, so fine strokes of a large scan would drop out of it.
        factor = max(1, round(self.height / height))
        tops, bottoms = ((self.edge(side) - corner) / factor for side in (-0.5, 0.5))
        columns = np.rint(self._distances / self.length * width).astype(int).tolist()
        mesh = [
            ((left, 0, right, height), np.concatenate([tops[k], bottoms[k], bottoms[k + 1], tops[k + 1]]).tolist())
            for k, (left, right) in enumerate(pairwise(columns))
            if right > left
        ]
        return region.reduce(factor).transform((width, height), Image.Transform.MESH, mesh, Image.Resampling.BICUBIC)


def _region(page: np.ndarray, outline: np.ndarray) -> tuple[Image.Image, np.ndarray]:
    """With its top left corner. Beyond the page, its last pixels are repeated."""
    size = np.array(page.shape[1::-1])
    first, last = np.floor(outline.min(axis=0)).astype(int) - 2, np.ceil(outline.max(axis=0)).astype(int) + 2
    start = first.clip(0, size - 1)
    end = last.clip(start + 1, size)
    before, after = (start - first).clip(0), (last - end).clip(0)
    padding = [(before[1], after[1]), (before[0], after[0]), (0, 0)][: page.ndim]
    return Image.fromarray(np.pad(page[start[1] : end[1], start[0] : end[0]], padding, "edge")), start - before


def main_direction(strips: Sequence[Strip]) -> np.ndarray:
    """That in which most of a page's text runs."""
    if not strips:
        return UPRIGHT
    angles = np.array([math.atan2(*strip.direction[::-1]) for strip in strips])
    weights = np.array([(strip.length / strip.height) ** 2 for strip in strips])
    angle = angles[np.argmin([weights @ np.abs(np.sin((angles - each) / 2)) for each in angles])]
    return np.array([math.cos(angle), math.sin(angle)])


def joined(strips: Sequence[Strip]) -> Strip:
    """One through the fragments of a line, which are given from left to right."""
    if len(strips) == 1:
        return strips[0]
    lengths = np.array([strip.length for strip in strips])
    height = float(np.average([strip.height for strip in strips], weights=lengths))
    frame = frame_of(lengths @ np.array([strip.direction for strip in strips]))
    points = [strip.at(np.linspace(0, 1, 2 + int(2 * strip.length / height))) for strip in strips]
    x, y = (np.concatenate(points) @ frame).T
    along = knots(x.min(), x.max(), height)
    return Strip(np.stack([along, curve_through(x, y, height)(along)], axis=1) @ frame.T, height)
