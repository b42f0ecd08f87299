"""Find the pictures of one label that show the same thing, in about linear time.

Every rule is relative to how alike the data's other pictures are. A fixed limit would chain the pictures of a
production line, which all look alike, into a few huge groups.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...handlers.core.randomness import generator
from ..samples import ids_by_value
from .likeness import aligned_distance, colour_distances, shape_descriptors, shape_distances

_BLOCK, _ROUNDS = 1024, 3
_NEIGHBOUR, _SHARE_OF_NEIGHBOUR = 12, 0.5
"""A copy is under half as far away as the twelfth neighbour."""
_SHARE_OF_USUAL, _PICTURES_FOR_USUAL, _MOST_OF_A_LABEL = 0.25, 256, 1 / 3
"""That cannot see a scene with more than twelve frames. Those are under a quarter as far apart as most pictures."""
_COARSE_SIDE, _COARSE_STRICTNESS = 16, 0.5  # pictures of so few pixels are often alike by chance
_SAME_PICTURE, _LARGEST_TINT_GAP, _LARGEST_ALIGNED = 0.08, 0.2, 0.7
_SMALL_CLASS = range(5, _NEIGHBOUR + 1)
_ALWAYS_ALIGNED, _PROBED, _LEAST_PROBE_HITS = 1000, 200, 6


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of ``count`` samples, which those share that ``pairs`` [M, 2] link."""
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def near_copies(prints: np.ndarray, labels: np.ndarray, are_classes: bool, is_asked: np.ndarray) -> np.ndarray:
    """[M, 2]: pairs of positions with one label, of which the first ``is_asked``.

    Args:
        prints: The samples' fingerprints.
        labels: A number for each sample's label.
        are_classes: Whether the pictures of one label may well look alike without being copies.
    """
    usable = np.flatnonzero(prints["file"])
    if len(usable) < 3:
        return np.zeros((0, 2), int)
    usual = shape_descriptors(prints["grey"][generator("usual").permutation(usable)[:_PICTURES_FOR_USUAL]])

    def blocks(round: int) -> Iterator[_Block]:
        for ids in _blocks(prints, labels, usable, round):
            if is_asked[ids].any():
                yield _Block(ids, prints[ids], labels[ids], np.flatnonzero(is_asked[ids]), are_classes)

    aligns = is_asked.sum() <= _ALWAYS_ALIGNED or _has_moved_copies(blocks(0), int(is_asked.sum()))
    close, aligned, scenes = ([np.zeros((0, 2), int)] for _ in range(3))
    for round in range(_ROUNDS if np.bincount(labels[usable]).max() > _BLOCK else 1):
        # Aligning is slow, so a later round spares the pictures whose copy it has found.
        is_open = ~np.isin(np.arange(len(prints)), np.concatenate(aligned))
        for block in blocks(round):
            close.append(block.close_pairs())
            aligned += [block.aligned_pairs(is_open[block.ids[block.rows]])] if aligns else []
            scenes.append(block.scene_pairs(usual))
    return np.concatenate([*close, *aligned, _without_sprawling(np.concatenate(scenes), labels)])


def _has_moved_copies(blocks: Iterator[_Block], asked: int) -> bool:
    """Aligning takes milliseconds a picture. So it is tried on a few first, and used if it finds more."""
    stride = asked // _PROBED
    found = (block.aligned_pairs(np.arange(len(block.rows)) % stride == 0) for block in blocks)
    return sum(len(set(pairs[:, 0])) for pairs in found) >= _LEAST_PROBE_HITS


def _without_sprawling(pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What takes up much of a label is rather a kind of product than a scene."""
    found = components(pairs, len(labels))
    is_modest = np.bincount(found)[found] <= _MOST_OF_A_LABEL * np.bincount(labels)[labels]
    return pairs[is_modest[pairs[:, 0]]]


def _blocks(prints: np.ndarray, labels: np.ndarray, ids: np.ndarray, round: int) -> Iterator[np.ndarray]:
    """Sets of at most about ``_BLOCK`` samples. A label stays whole if it fits, and is else parted by its looks."""
    waiting, size = list[np.ndarray](), 0
    for members in ids_by_value(labels[ids]).values():
        if len(members) > _BLOCK:
            yield from _halved(ids[members], _turnless(prints, ids[members]), generator("blocks", round))
            continue
        if size + len(members) > _BLOCK and size > _BLOCK // 4:
            yield np.concatenate(waiting)
            waiting, size = [], 0
        waiting.append(ids[members])
        size += len(members)
    if waiting:  # a few others give a small rest something to be compared with
        yield np.union1d(np.concatenate(waiting), ids[:: 1 + len(ids) // 64])


def _turnless(prints: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """[N, 36]: a coarse description that is the same for a picture's turns and mirror images."""
    chunks = (shape_descriptors(prints["grey"][part]) for part in np.array_split(ids, 1 + len(ids) // _BLOCK))
    sizes = np.concatenate([np.abs(chunk[:, :8, :8]) for chunk in chunks]).astype(np.int32)
    return (sizes + sizes.swapaxes(1, 2))[:, np.tri(8, dtype=bool)]


def _halved(ids: np.ndarray, vectors: np.ndarray, rng: np.random.RandomState) -> Iterator[np.ndarray]:
    """A random projection tree (Dasgupta and Freund, 2008), which seldom parts close neighbours."""
    if len(ids) <= _BLOCK:
        yield ids
        return
    first, second = vectors[rng.choice(len(ids), 2, replace=False)]
    for half in np.array_split(np.argsort(vectors @ (first - second), kind="stable"), 2):
        yield from _halved(ids[half], vectors[half], rng)


@dataclass
class _Block:
    """Samples that are all compared with each other. A row stands for one that is asked about, a column for any."""

    ids: np.ndarray
    prints: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    are_classes: bool

    def __post_init__(self) -> None:
        self._descriptors = shape_descriptors(self.prints["grey"])
        self._distances = self._without_self(shape_distances(self._descriptors[self.rows], self._descriptors))
        self._has_label = self.labels[self.rows, None] == self.labels
        self._rank = min(_NEIGHBOUR, len(self.ids) // 2 + 1) - 1
        self._is_coarse = self.prints["side"][self.rows] <= _COARSE_SIDE
        self._strictness = np.where(self._is_coarse, _COARSE_STRICTNESS, 1)

    def _without_self(self, distances: np.ndarray) -> np.ndarray:
        distances[np.arange(len(self.rows)), self.rows] = np.inf
        return distances

    def _is_in_small_class(self) -> np.ndarray:
        return np.isin(self._has_label.sum(axis=1), _SMALL_CLASS) & self.are_classes

    def _pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Those of one label and one tint, as positions among all samples."""
        tints = self.prints["tint"].astype(np.float32)
        gaps = np.abs(tints[self.rows[rows]] - tints[columns]).max(axis=1, initial=0)
        is_kept = self._has_label[rows, columns] & (gaps <= _LARGEST_TINT_GAP)
        return np.column_stack([self.ids[self.rows[rows]], self.ids[columns]])[is_kept]

    def close_pairs(self) -> np.ndarray:
        """Copies at another size, exposure or quarter turn."""
        limits = _SHARE_OF_NEIGHBOUR * np.partition(self._distances, self._rank, axis=1)[:, self._rank]
        # The twelfth neighbour of a small class's picture is of another class, and says nothing of its own.
        for row in np.flatnonzero(self._is_in_small_class()):
            own = self._distances[row, self._has_label[row]]
            limits[row] = min(limits[row], max(_SAME_PICTURE, _SHARE_OF_NEIGHBOUR * own[np.isfinite(own)].max()))
        return self._pairs(*np.nonzero(self._distances < (limits * self._strictness)[:, None]))

    def scene_pairs(self, usual: np.ndarray) -> np.ndarray:
        """Frames of one scene: each with its nearest and with the first. Look-alikes of another label rule that out."""
        limits = _SHARE_OF_USUAL * np.median(shape_distances(self._descriptors[self.rows], usual), axis=1)
        is_near = self._distances < (limits * self._strictness)[:, None]
        rows = np.flatnonzero(is_near.any(axis=1) & ~(is_near & ~self._has_label).any(axis=1))
        nearest = np.argsort(self._distances[rows], axis=1, kind="stable")[:, :3]
        columns = np.column_stack([is_near[rows].argmax(axis=1), nearest])
        at, slot = np.nonzero(is_near[rows[:, None], columns])
        return self._pairs(rows[at], columns[at, slot])

    def aligned_pairs(self, is_tried: np.ndarray) -> np.ndarray:
        """Cropped, shifted and slightly rotated copies, among the nearest by shape and by colour."""
        rows = np.flatnonzero(is_tried & ~self._is_coarse & (self._has_label.sum(axis=1) > 1))
        grey, colours, found = self.prints["grey"], self.prints["colours"], []
        by_colour = colour_distances(colours[self.rows[rows]], colours)
        is_in_small_class = self._is_in_small_class()
        for row, colour_gaps in zip(rows.tolist(), by_colour, strict=True):
            own, by_shape = int(self.rows[row]), np.argsort(self._distances[row], kind="stable")[:-1]
            colour_gaps[own] = np.inf
            rankings = ((by_shape[:6], 3), (np.argsort(colour_gaps, kind="stable")[:6], 2))
            candidates = {int(k) for order, most in rankings for k in order[self._has_label[row, order]][:most]}
            known = _SHARE_OF_NEIGHBOUR * self._distances[row, by_shape[self._rank]]
            gaps = {
                other: aligned_distance(grey, self._descriptors, own, other)
                for other in sorted(candidates - {own})
                if self._distances[row, other] >= known
            }
            if min(gaps.values(), default=np.inf) < _LARGEST_ALIGNED:
                peers = by_shape[self._has_label[row, by_shape]][-2:] if is_in_small_class[row] else None
                peers = by_shape[self._rank : self._rank + 2] if peers is None else peers
                usual = np.mean([aligned_distance(grey, self._descriptors, own, peer) for peer in peers])
                limit = min(_LARGEST_ALIGNED, _SHARE_OF_NEIGHBOUR * usual)
                found += [(row, other) for other, gap in gaps.items() if gap < limit]
        return self._pairs(*np.array(found, int).reshape(-1, 2).T)
