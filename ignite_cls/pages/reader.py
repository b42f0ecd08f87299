"""Read a page with a recogniser, along the lines that a detector finds or that a file gives."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, Protocol

import numpy as np

from ..errors import UserError
from ..images.decoding import Stored
from ..inference.ensemble import Model
from ..inference.results import Prediction
from ..inference.text.direction import is_right_to_left
from ..inference.text.postprocessing import TextPostprocessor
from ..inference.text.views import View
from .detection import TextDetector
from .ground_truth import MarkedPage
from .order import Row, are_mostly_right_to_left, blocks_of
from .outlines import strips_of
from .results import Line, Page, Word
from .scans import Scan
from .strips import Strip, joined

_WIDEST_GAP, _LARGEST_STEP, _LONGEST = 0.8, 1.5, 60
"""Fragments are read as one if they are at most so many heights apart, their heights differ by at most that factor,
and together they are at most so many heights long."""
_NOISE_BELOW, _MAY_BE_TURNED_BELOW = 0.5, 0.85
_STRIPS_AT_ONCE = 256


class LineReader(Protocol):
    """A ``Predictor``."""

    model: Model

    def prepare(self, image: Stored) -> list[list[View]]: ...

    def answer(self, prepared: Sequence[Any]) -> list[Prediction]: ...


class PageReader:
    def __init__(self, predictor: LineReader) -> None:
        postprocessor = predictor.model.postprocessor
        if not isinstance(postprocessor, TextPostprocessor):
            raise UserError(f"{predictor.model.name} is a classifier. To read pages, name a text recogniser.")
        self._predictor, self._is_constrained = predictor, bool(postprocessor.allowed)

    def along(self, marked: MarkedPage, scan: Scan, path: str | None) -> Page:
        """With one line for each of the file's, in its order."""
        strips = strips_of(marked, scan)
        read = iter(self._read([strip for strip in strips if strip], scan))
        lines = [
            (each.block, next(read) if strip else Line("", 0, None))
            for each, strip in zip(marked.lines, strips, strict=True)
        ]
        blocks = [[line for _, line in block] for _, block in groupby(lines, lambda pair: pair[0])]
        return Page(path, scan.index, scan.size, blocks)

    def with_detector(self, detector: TextDetector, scan: Scan, path: str | None) -> Page:
        strips = detector.find(scan.pixels)
        blocks, confidence = self._blocks(strips, scan)
        if confidence < _MAY_BE_TURNED_BELOW and self._is_upside_down(strips, scan):
            blocks, _ = self._blocks([strip.upside_down() for strip in strips], scan)
        return Page(path, scan.index, scan.size, blocks)

    def _blocks(self, strips: list[Strip], scan: Scan) -> tuple[list[list[Line]], float]:
        """Also the mean confidence, with what was taken for noise."""
        blocks = blocks_of(strips)
        runs = {row: _runs(row, strips) for block in blocks for row in block}
        read = self._read([joined([strips[k] for k in run]) for row in runs.values() for run in row], scan)
        in_turn = iter(read)
        pieces = {row: [next(in_turn) for _ in each] for row, each in runs.items()}
        if _is_mostly_right_to_left(read):
            blocks = blocks_of(strips, right_to_left=True)
        lines = [[line for row in block for line in self._lines_of(pieces[row])] for block in blocks]
        return [block for block in lines if block], fmean([*map(_legibility, read)] or [1])

    def _is_upside_down(self, strips: list[Strip], scan: Scan) -> bool:
        longest = sorted(strips, key=lambda strip: -strip.length)[:4]
        starts = [strip.part(0, min(1, 10 * strip.height / strip.length)) for strip in longest]
        upright, turned = (
            sum(_legibility(line) ** 4 * len(line.text) for line in self._read(each, scan))
            for each in (starts, [strip.upside_down() for strip in starts])
        )
        return turned > 1.3 * upright

    def _lines_of(self, pieces: list[Line]) -> list[Line]:
        """One, but a pattern or a lexicon holds for each piece, and would not for their sum."""
        pieces = [each for each in pieces if each.text and (self._is_constrained or _legibility(each) >= _NOISE_BELOW)]
        if len(pieces) < 2:
            return pieces
        strip = joined([each.strip for each in pieces if each.strip])
        if _is_mostly_right_to_left(pieces):
            pieces = pieces[::-1]
        if self._is_constrained:
            return pieces
        confidence = np.average([each.confidence for each in pieces], weights=[len(each.text) for each in pieces])
        words = tuple(word for each in pieces for word in each.words)
        return [Line(" ".join(each.text for each in pieces), float(confidence), strip, words)]

    def _read(self, strips: Sequence[Strip], scan: Scan) -> list[Line]:
        lines: list[Line] = []
        for start in range(0, len(strips), _STRIPS_AT_ONCE):
            some = strips[start : start + _STRIPS_AT_ONCE]
            prepared = (self._predictor.prepare(strip.cut(scan.pixels)) for strip in some)
            answers = self._predictor.answer(
                [[[x.less_padded() for x in turns] for turns in each] for each in prepared]
            )
            lines += map(_line_of, answers, some)
        return lines


def _legibility(line: Line) -> float:
    """The mean of its characters' confidences. Its own may be far lower, for one that a language model dropped."""
    return fmean([word.confidence for word in line.words for _ in word.text] or [0])


def _runs(row: Row, strips: Sequence[Strip]) -> list[list[int]]:
    """The fragments that are read together. A word is read better among its neighbours."""
    runs = [[row[0]]]
    for before, after in pairwise(row):
        a, b, first = strips[before], strips[after], strips[runs[-1][0]]
        low, high = sorted((a.height, b.height))
        gap, length = (b.spine[0] - a.spine[-1]) @ a.direction, (b.spine[-1] - first.spine[0]) @ a.direction
        if gap < 0 or (gap <= _WIDEST_GAP * low and high <= _LARGEST_STEP * low and length <= _LONGEST * high):
            runs[-1].append(after)
        else:
            runs.append([after])
    return runs


def _is_mostly_right_to_left(lines: Sequence[Line]) -> bool:
    return are_mostly_right_to_left(word.text for line in lines for word in line.words)


def _line_of(answer: Prediction, strip: Strip) -> Line:
    confidence = answer.confidence if answer.confidence and math.isfinite(answer.confidence) else 0.0
    if not (text := " ".join(answer.text.split())):
        return Line("", confidence, strip)
    characters = answer.characters or [(character, confidence) for character in answer.text]
    if answer.columns and answer.rotation in (None, 0, 180):
        shares = np.divide(answer.columns, strip.size[0])
    else:  # a model without frames does not say where it saw what
        shares = np.array([*pairwise(np.linspace(0, 1, len(characters) + 1))])
        shares = 1 - shares if is_right_to_left(text) else shares
    words = []
    for is_space, run in groupby(range(len(characters)), lambda k: characters[k][0].isspace()):
        if not is_space:
            places = list(run)
            letters, confidences = zip(*(characters[k] for k in places), strict=True)
            own = strip.part(shares[places].min(), shares[places].max())
            words.append(Word(unicodedata.normalize("NFC", "".join(letters)), fmean(confidences), own))
    return Line(text, confidence, strip, tuple(words))
