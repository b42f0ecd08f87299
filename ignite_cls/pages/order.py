"""Put a page's fragments of text into lines, and the lines into the order of reading."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ..inference.text.direction import is_right_to_left
from .strips import Strip, frame_of, main_direction

Row = tuple[int, ...]
"""The positions of one line's fragments, from left to right."""

_LEAST_LINES, _LEAST_ASPECT, _LEAST_BALANCE = 3, 5.5, 0.4
"""Each of two columns has so many lines, so long for their height, and the narrower such a share of the other's
width. Anything else is a table or a receipt, which is read across."""
_GUTTER_STEP, _LEAST_GUTTER = 0.2, 0.5
"""In line heights: between the places where a gutter is looked for, and its width."""
_PADDING = 0.3
"""The heights by which a strip reaches past its ink."""


def are_mostly_right_to_left(words: Iterable[str]) -> bool:
    """By their letters. Numbers have no say."""
    lettered = (word for word in words if any(map(str.isalpha, word)))
    return sum(len(word) if is_right_to_left(word) else -len(word) for word in lettered) > 0


def blocks_of(strips: Sequence[Strip], right_to_left: bool = False) -> list[list[Row]]:
    """A block is a column, or what stands above or below columns."""
    if not strips:
        return []
    page, blocks, waiting = _Upright(strips), [], [np.arange(len(strips))]
    while waiting:
        members = waiting.pop()
        if parts := page.columns(members):
            above, left, right, below = parts
            ordered = (above, right, left, below) if right_to_left else parts
            waiting += [part for part in reversed(ordered) if len(part)]
        else:
            blocks.append(page.rows(members))
    return blocks


class _Upright:
    """Where the strips lie once the page's skew is undone."""

    def __init__(self, strips: Sequence[Strip]) -> None:
        direction = main_direction(strips)
        frame = frame_of(direction)
        self._height = np.array([strip.height for strip in strips])
        (first, self._first_y), (last, self._last_y) = (
            (np.array([strip.spine[end] for strip in strips]) @ frame).T for end in (0, -1)
        )
        inset = np.minimum(_PADDING * self._height, np.abs(last - first) / 2)
        self._left, self._right = np.minimum(first, last) + inset, np.maximum(first, last) - inset
        self._y = (self._first_y + self._last_y) / 2
        self._is_across = np.array([strip.direction @ direction < 0.8 for strip in strips])

    def columns(self, members: np.ndarray) -> tuple[np.ndarray, ...] | None:
        """What lies above, left of, right of and below the gutter that parts the most lines."""
        members = members[np.argsort(self._y[members], kind="stable")]
        usual, best, most = float(np.median(self._height[members])), None, _LEAST_LINES - 1
        grid = _GUTTER_STEP * usual
        for x in np.unique(np.floor(self._left[members] / grid) * grid):  # where a right column may begin
            is_left, is_right = self._right[members] <= x - _LEAST_GUTTER * usual, self._left[members] >= x - 1e-6
            if min(is_left.sum(), is_right.sum()) <= most:
                continue
            crossing = np.flatnonzero(~is_left & ~is_right)
            # Each run of fragments between two that cross the gutter, such as headings.
            for start, end in zip([0, *crossing + 1], [*crossing, len(members)], strict=True):
                start += self._level_with(members[start - 1], members[start:end]) if start else 0
                end -= self._level_with(members[end], members[start:end]) if end < len(members) else 0
                left, right = (members[start:end][side[start:end]] for side in (is_left, is_right))
                if min(len(left), len(right)) > most and self._are_columns(left, right):
                    best, most = (members[:start], left, right, members[end:]), min(len(left), len(right))
        return best

    def _level_with(self, one: int, others: np.ndarray) -> int:
        """How many of them share its line. A line that crosses the gutter takes its other fragments along."""
        return int((np.abs(self._y[others] - self._y[one]) < 0.45 * self._height[one]).sum())

    def _are_columns(self, left: np.ndarray, right: np.ndarray) -> bool:
        """Only the lines that face each other count, as a third column may lie beyond them."""
        widths, spans = [], []
        for side, nearness in ((left, self._right), (right, -self._left)):
            ranked = side[np.argsort(-nearness[side])]
            is_level = np.abs(self._y[ranked, None] - self._y[ranked]) < 0.5 * self._height[ranked]
            is_behind_another = np.tril(is_level, -1).any(axis=1)  # one that is nearer the gutter, on its line
            facing = ranked[~is_behind_another]
            lengths = self._right[facing] - self._left[facing]
            if len(facing) < _LEAST_LINES or np.median(lengths / self._height[facing]) < _LEAST_ASPECT:
                return False
            widths.append(np.median(lengths))
            spans.append(np.sort(self._y[facing]))
        are_side_by_side = max(span[0] for span in spans) < min(span[-1] for span in spans)
        return bool(are_side_by_side and min(widths) >= _LEAST_BALANCE * max(widths))

    def rows(self, members: np.ndarray) -> list[Row]:
        """Near fragments are linked first, by their facing ends, so that a line may bend or climb."""
        left, right, height = self._left[members], self._right[members], self._height[members]
        smaller, larger = np.minimum.outer(height, height), np.maximum.outer(height, height)
        gaps = (left - right[:, None]) / smaller
        steps = np.abs(self._first_y[members] - self._last_y[members, None]) / np.sqrt(smaller * larger)
        is_straight = ~self._is_across[members]
        may_follow = (steps < 0.45) & (gaps > -1) & (left > left[:, None]) & (right > right[:, None])
        pairs = np.argwhere(may_follow & is_straight & is_straight[:, None])
        following: dict[int, int] = {}
        preceded = set()
        for a, b in pairs[np.argsort((gaps.clip(0) + 4 * steps)[tuple(pairs.T)], kind="stable")].tolist():
            if a not in following and b not in preceded:
                following[a] = b
                preceded.add(b)
        rows = [[k] for k in range(len(members)) if k not in preceded]
        for row in rows:
            while row[-1] in following:
                row.append(following[row[-1]])
        rows.sort(key=lambda row: np.average(self._y[members[row]], weights=right[row] - left[row] + 1))
        return [tuple(members[row].tolist()) for row in rows]
