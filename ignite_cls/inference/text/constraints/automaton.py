"""A set of strings, as a deterministic automaton over a model's classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Automaton:
    """State 0 is the start. Edges are sorted by their source, and then by their class."""

    sources: np.ndarray
    classes: np.ndarray
    targets: np.ndarray
    accepts: np.ndarray
    first_edge: np.ndarray
    """For each state, and one more for the end."""

    @classmethod
    def of(
        cls, sources: Sequence[int], classes: Sequence[int], targets: Sequence[int], accepts: Sequence[bool]
    ) -> Automaton:
        edges = np.array([sources, classes, targets], np.int64)
        by_source, labels, ends = edges[:, np.lexsort((edges[1], edges[0]))]
        return cls(
            by_source, labels, ends, np.array(accepts, bool), np.searchsorted(by_source, np.arange(len(accepts) + 1))
        )

    @classmethod
    def trie(cls, words: Iterable[Sequence[int]]) -> Automaton:
        edges: dict[tuple[int, int], int] = {}
        ends = []
        for word in words:
            state = 0
            for symbol in word:
                state = edges.setdefault((state, symbol), len(edges) + 1)
            ends.append(state)
        accepts = np.zeros(len(edges) + 1, bool)
        accepts[ends] = True
        return cls.of([s for s, _ in edges], [c for _, c in edges], list(edges.values()), accepts.tolist())

    def allows(self, word: Sequence[int]) -> bool:
        state = 0
        for symbol in word:
            first, end = self.first_edge[state : state + 2]
            edge = first + np.searchsorted(self.classes[first:end], symbol)
            if edge == end or self.classes[edge] != symbol:
                return False
            state = self.targets[edge]
        return bool(self.accepts[state])

    def edges_from(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each edge that leaves one of the states: that state's position in ``states``, and the edge."""
        first, counts = self.first_edge[states], self.first_edge[states + 1] - self.first_edge[states]
        positions = np.repeat(np.arange(len(states)), counts)
        return positions, np.arange(len(positions)) + (first - (np.cumsum(counts) - counts))[positions]
