"""Turn a regular expression into an automaton. Python's own parser reads it, so it means what it means in ``re``."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import Any

import regex

from ....errors import UserError
from ..direction import mirrored
from .automaton import Automaton

_parser, _compiler = map(
    importlib.import_module,
    ("re._parser", "re._compiler") if sys.version_info >= (3, 11) else ("sre_parse", "sre_compile"),
)

_MOST_STATES = 2000
_MOST_EDGES = 2_000_000
_MOST_PARTS = 10_000
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
_ANCHORS = {"AT_BEGINNING": 0, "AT_BEGINNING_STRING": 0, "AT_END": -1, "AT_END_STRING": -1}
_UNSUPPORTED = {"GROUPREF": "a back-reference", "GROUPREF_EXISTS": "a condition", "AT": "an anchor inside it"}
_RIGHT_TO_LEFT = regex.compile(r"[\p{bc=R}\p{bc=AL}]")
_KINDS = {
    "letter": regex.compile(r"\p{bc=L}"),
    "digit": regex.compile(r"[\p{bc=EN}\p{bc=AN}]"),
    "turned": _RIGHT_TO_LEFT,
}

Item = tuple[Any, Any]
"""Of a parsed pattern: an operation and its argument."""


class _Refused(Exception):
    pass


def pattern_automaton(pattern: str, index_of: Mapping[str, int], right_to_left: bool, ignore_case: bool) -> Automaton:
    """Of the strings that match as a whole, spelt with the dictionary, in the order of the page."""
    try:
        parsed = _parser.parse(pattern, re.IGNORECASE if ignore_case else 0)
        builder = _Builder(index_of, parsed.state.flags)
        end = builder.add_line(list(parsed), right_to_left)
        automaton = builder.determinised(end)
    except (re.error, OverflowError, RecursionError) as error:
        raise UserError(f"The pattern {pattern!r} is no regular expression: {error}. Correct it.") from None
    except _Refused as refusal:
        raise UserError(f"The pattern {pattern!r} {refusal}") from None
    if not automaton.accepts.any():
        raise UserError(f"The pattern {pattern!r} matches nothing that the model's dictionary can spell. Change it.")
    return automaton


class _Builder:
    """Thompson's construction, and then the subset construction."""

    def __init__(self, index_of: Mapping[str, int], flags: int) -> None:
        self._index_of, self._flags = index_of, flags
        self._free_moves: list[list[int]] = [[]]
        self._moves: list[list[tuple[frozenset[int], int]]] = [[]]
        self._matched: dict[tuple[str, int], str] = {}
        self._used: set[str] = set()

    def _after(self, *states: int) -> int:
        """A new state, which these reach without a character."""
        if len(self._moves) >= _MOST_PARTS:
            raise _Refused("is too large. Use smaller counts, or a lexicon.")
        self._moves.append([])
        self._free_moves.append([])
        for state in states:
            self._free_moves[state].append(len(self._moves) - 1)
        return len(self._moves) - 1

    def _characters(self, item: Item, flags: int) -> str:
        key = repr(item), flags
        if key not in self._matched:
            matcher = _compiler.compile(_parser.SubPattern(_parser.State(), [item]), flags)
            self._matched[key] = "".join(filter(matcher.fullmatch, self._index_of))
        self._used.update(self._matched[key])
        return self._matched[key]

    def add_line(self, items: list[Item], right_to_left: bool) -> int:
        if not right_to_left or "turned" not in self._kinds_in(items):
            return self._sequence(items, 0, self._flags, False, {0, -1})
        items = [item for k, item in enumerate(items) if not _is_anchor(items, k, {0, -1})]
        kinds = [self._kinds_in([item]) for item in items]
        if any("letter" in each or len(each) > 1 for each in kinds):
            raise _Refused(
                "mixes directions in a way that cannot be searched. Write right-to-left letters and digits as "
                "parts of their own, with no left-to-right letters, or use a lexicon."
            )
        # A number keeps its order on the page, with the signs that stand between its digits.
        is_digit = [False, *("digit" in each for each in kinds), False]
        in_number = [
            is_digit[k + 1] or (is_digit[k] and is_digit[k + 2] and self._is_separator(item))
            for k, item in enumerate(items)
        ]
        parts = [
            (key, [item for _, item in run])
            for key, run in groupby(zip(in_number, items, strict=True), lambda pair: pair[0])
        ]
        state = 0
        for is_number, part in reversed(parts):
            state = self._sequence(part, state, self._flags, not is_number, set())
        return state

    def _used_by(self, items: list[Item]) -> str:
        trial = _Builder(self._index_of, self._flags)
        trial._sequence(items, 0, self._flags, False, {0, -1})
        return "".join(trial._used)

    def _kinds_in(self, items: list[Item]) -> set[str]:
        used = self._used_by(items)
        return {kind for kind, expression in _KINDS.items() if expression.search(used)}

    def _is_separator(self, item: Item) -> bool:
        return set(self._used_by([item])) <= set(".,:/\u060c")

    def _sequence(self, items: list[Item], state: int, flags: int, backwards: bool, line_ends: set[int]) -> int:
        """Gives the state after it. ``line_ends`` has 0 if it begins the line, and -1 if it ends it."""
        for k in sorted(range(len(items)), reverse=backwards):
            if not _is_anchor(items, k, line_ends):
                own_ends = {end for end in line_ends if k == end % len(items)}
                state = self._item(items[k], state, flags, backwards, own_ends)
        return state

    def _item(self, item: Item, state: int, flags: int, backwards: bool, line_ends: set[int]) -> int:
        name, argument = item[0].name, item[1]
        if name in _ONE_CHARACTER:
            characters, end = self._characters(item, flags), self._after()
            glyphs = mirrored(characters) if backwards else characters
            classes = (
                self._index_of.get(glyph, self._index_of[own]) for glyph, own in zip(glyphs, characters, strict=True)
            )
            self._moves[state].append((frozenset(classes), end))
            return end
        if name == "SUBPATTERN":
            _, added, removed, inner = argument
            return self._sequence(list(inner), state, (flags | added) & ~removed, backwards, line_ends)
        if name == "BRANCH":
            return self._after(
                *(self._sequence(list(each), self._after(state), flags, backwards, line_ends) for each in argument[1])
            )
        if name in ("MAX_REPEAT", "MIN_REPEAT"):
            least, most, inner = argument
            return self._repeat(
                lambda s: self._sequence(list(inner), self._after(s), flags, backwards, set()), state, least, most
            )
        what = _UNSUPPORTED.get(name, "a look-around or an atomic group")
        raise _Refused(f"has {what}, which is not supported. Use classes, groups, | and counts.")

    def _repeat(self, add: Callable[[int], int], state: int, least: int, most: int) -> int:
        for _ in range(least):
            state = add(state)
        if most == _parser.MAXREPEAT:
            loop = self._after(state)
            self._free_moves[add(loop)].append(loop)
            return self._after(loop)
        ends = [state]
        for _ in range(most - least):
            ends.append(add(ends[-1]))
        return self._after(*ends)

    def _closure(self, states: Iterable[int]) -> frozenset[int]:
        reached = set(states)
        waiting = list(reached)
        while waiting:
            new = set(self._free_moves[waiting.pop()]) - reached
            reached |= new
            waiting += new
        return frozenset(reached)

    def _alike_classes(self) -> list[list[int]]:
        """Those that no part of the pattern tells apart."""
        sets = list({classes for moves in self._moves for classes, _ in moves})
        groups: dict[tuple[bool, ...], list[int]] = {}
        for index in sorted(frozenset[int]().union(*sets)):
            groups.setdefault(tuple(index in each for each in sets), []).append(index)
        return list(groups.values())

    def determinised(self, end: int) -> Automaton:
        groups, subsets = self._alike_classes(), [self._closure([0])]
        numbers, work = {subsets[0]: 0}, 0
        sources: list[int] = []
        classes: list[int] = []
        targets: list[int] = []
        for source, subset in enumerate(subsets):  # which grows meanwhile
            moves = [move for state in subset for move in self._moves[state]]
            for group in groups:
                if not (target := self._closure(state for allowed, state in moves if group[0] in allowed)):
                    continue
                if numbers.setdefault(target, len(subsets)) == len(subsets):
                    subsets.append(target)
                sources += [source] * len(group)
                classes += group
                targets += [numbers[target]] * len(group)
                work += len(group) + len(target)
            if len(subsets) > _MOST_STATES or work > _MOST_EDGES:
                raise _Refused("is too large. Use smaller counts and classes, or a lexicon.")
        return Automaton.of(sources, classes, targets, [end in subset for subset in subsets])


def _is_anchor(items: list[Item], position: int, line_ends: set[int]) -> bool:
    """Whether it is a ^ or a $ that says nothing, as the whole line must match."""
    operation, argument = items[position]
    end = _ANCHORS.get(argument.name) if operation.name == "AT" else None
    return end is not None and end in line_ends and position == end % len(items)
