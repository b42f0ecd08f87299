"""Find the likeliest allowed string in a CTC lattice, by the sum over all of its alignments.

Prefixes grow a character at a time. The probability of all that a prefix may become bounds each string under it, so a
prefix is dropped only when it cannot beat the best string so far, or when there are too many to keep.
"""

from __future__ import annotations

import numpy as np

from .automaton import Automaton

_SCOUTS = 8
_MOST_PREFIXES = 4000
_MOST_VALUES = 4_000_000
_FAINT, _MOST_FAINT_PREFIXES = 0.1, 100

Found = tuple[list[int], float]
"""Classes, and their probability."""


class Search:
    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton
        self._classes, self._column_of_edge = np.unique(automaton.classes, return_inverse=True)
        # For each edge, the one that would repeat its class, or -1.
        base = int(automaton.classes.max(initial=0)) + 1
        keys, wanted = (states * base + automaton.classes for states in (automaton.sources, automaton.targets))
        nearest = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        self._repeating_edge = np.where(keys[nearest] == wanted, nearest, -1)
        self._looks_ahead = len(automaton.accepts) < len(keys) or len(keys) < 5000  # a large trie is quicker without

    def best(self, probabilities: np.ndarray, greedy: list[int]) -> Found | None:
        """Given [frames, classes]. None if no allowed string fits the frames."""
        for precision in (np.float64, np.longdouble):  # the second where every probability underflows
            frames = probabilities.astype(precision)
            found = (greedy, string_probability(frames, greedy)) if self._automaton.allows(greedy) else ([], 0.0)
            if found[1] <= 0.5:
                gains, columns = self._gains(frames)
                # Where no frame favours any character, as early in training, all strings are about as unlikely.
                most = _MOST_PREFIXES if frames[:, 1:].max(initial=0) >= _FAINT else _MOST_FAINT_PREFIXES
                for width in (_SCOUTS, min(most, max(_SCOUTS, _MOST_VALUES // max(gains.shape)))):
                    found = self._improved(found, frames, gains, columns, width)
            if found[1] > 0:
                return found[0], float(found[1])
        return None

    def _gains(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[frames, columns] and each edge's column: a bound on all that follows if the edge is taken at that frame."""
        graph = self._automaton
        if not self._looks_ahead or len(frames) * len(graph.classes) > _MOST_VALUES:
            return frames[:, self._classes] * _mass_after(frames)[:, None], self._column_of_edge
        gains = np.empty((len(frames), len(graph.classes)), frames.dtype)
        after_blank = graph.accepts.astype(frames.dtype)
        after_edge = after_blank[graph.targets]
        has_edges = np.flatnonzero(np.diff(graph.first_edge))
        for t in reversed(range(len(frames))):
            gain = gains[t] = frames[t, graph.classes] * after_edge
            onward = np.zeros_like(after_blank)
            onward[has_edges] = np.add.reduceat(gain, graph.first_edge[has_edges])
            waiting = frames[t, 0] * after_blank
            repeated = np.where(self._repeating_edge < 0, 0, gain[self._repeating_edge])
            # The margin keeps this a bound where the subtraction cancels.
            after_edge = gain + waiting[graph.targets] + onward[graph.targets] * (1 + 1e-12) - repeated
            after_blank = waiting + onward
        return gains, np.arange(len(graph.classes))

    def _improved(self, found: Found, frames: np.ndarray, gains: np.ndarray, columns: np.ndarray, width: int) -> Found:
        graph, count = self._automaton, len(frames)
        states, prefixes = np.zeros(1, int), np.zeros((1, 0), int)
        # [frames + 1, prefixes]: that so many frames spell the prefix, and end in a blank or in its last character.
        in_blank = np.cumprod(np.concatenate([[1], frames[:, 0]]))[:, None]
        in_last = np.zeros_like(in_blank)
        while len(states):
            in_either = in_blank + in_last
            totals = in_either[count] * graph.accepts[states]
            if totals.max() > found[1]:
                found = prefixes[totals.argmax()].tolist(), totals.max()
            parents, edges = graph.edges_from(states)
            classes = graph.classes[edges]
            bounds = (in_either[:count].T @ gains)[parents, columns[edges]]
            repeats = classes == prefixes[parents, -1] if prefixes.size else np.zeros(len(edges), bool)
            bounds[repeats] = (in_blank[:count, parents[repeats]] * gains[:, columns[edges[repeats]]]).sum(axis=0)
            kept = np.flatnonzero(bounds > found[1])
            if len(kept) > width:
                kept = kept[np.argpartition(-bounds[kept], width)[:width]]
            parents, classes, states = parents[kept], classes[kept], graph.targets[edges[kept]]
            prefixes = np.column_stack([prefixes[parents], classes])
            if len(kept):
                ready = np.where(repeats[kept], in_blank[:, parents], in_either[:, parents])
                in_blank, in_last = _extended(ready, frames[:, classes], frames[:, 0], prefixes.shape[1] - 1)
        return found


def _mass_after(frames: np.ndarray) -> np.ndarray:
    """For each frame, of all paths through the later ones. It is below 1 where characters are forbidden."""
    return np.cumprod(np.concatenate([[1], frames.sum(axis=1)[:0:-1]]))[::-1]


def _extended(ready: np.ndarray, emitted: np.ndarray, blanks: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    in_blank, in_last = np.zeros(ready.shape, ready.dtype), np.zeros(ready.shape, ready.dtype)
    for t in range(first, len(blanks)):
        in_blank[t + 1] = (in_blank[t] + in_last[t]) * blanks[t]
        in_last[t + 1] = (in_last[t] + ready[t]) * emitted[t]
    return in_blank, in_last


def _states_of(word: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The word with blanks round each character, and which of these states may be reached past a blank."""
    states = np.zeros(2 * len(word) + 1, int)
    states[1::2] = word
    return states, states != np.concatenate([states[:2], states])[: len(states)]


def string_probability(frames: np.ndarray, word: list[int]) -> float:
    states, may_skip = _states_of(word)
    mass = np.zeros(len(states) + 2, frames.dtype)
    mass[2] = 1
    for emitted in frames[:, states]:
        mass[2:] = (mass[2:] + mass[1:-1] + mass[:-2] * may_skip) * emitted
    return mass[-2:].sum()


def best_alignment(frames: np.ndarray, word: list[int]) -> np.ndarray:
    """Each frame's class on the likeliest path that spells the word."""
    states, may_skip = _states_of(word)
    scores, steps = np.full(len(states) + 2, -np.inf), []
    scores[2] = 0
    with np.errstate(divide="ignore"):
        for emitted in np.log(frames[:, states]):
            ways = np.stack([scores[2:], scores[1:-1], np.where(may_skip, scores[:-2], -np.inf)])
            steps.append(ways.argmax(axis=0))
            scores[2:] = ways.max(axis=0) + emitted
    state, path = len(states) - 1 - int(scores[-2] > scores[-1]), []
    for step in reversed(steps):
        path.append(states[state])
        state -= step[state]
    return np.array(path[::-1])
