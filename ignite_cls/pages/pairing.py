"""Which scan a page of ground truth belongs to."""

from __future__ import annotations

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError
from ..files.filesystem import is_file
from .ground_truth import FORMATS, MarkedPage

FOLDERS_OF_XML = ("page", "alto", "xml")
"""Where exports keep the ground truth, below the scans or beside their folder."""

_DECORATION = re.compile(r"^gt_|[._](gt|alto|page|jpe?g|png|tiff?)$")
_NUMBERED = re.compile(r"(.+)-(\d{4,})")
_WITH_SEVERAL_PAGES = (".pdf", ".tif", ".tiff")


class Pair(NamedTuple):
    scan: str
    page: MarkedPage


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    """One for each page of a scan that has ground truth, in order."""
    without_scan: list[MarkedPage] = field(default_factory=list)
    passed_over: list[MarkedPage] = field(default_factory=list)
    """Their scans have other ground truth."""
    misnamed: list[MarkedPage] = field(default_factory=list)
    """They went by their file's name, though the name that they hold is another scan's."""


def stem_of(path: str) -> str:
    """Windows and macOS spell one name in several ways."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1]).casefold()
    return os.path.splitext(name)[0]


def own_stems(file: str) -> list[str]:
    """Those of the scans that a ground-truth file may be named after, the likelier first."""
    return [stem_of(file), _DECORATION.sub("", stem_of(file))]


def pair_up(pages: Iterable[MarkedPage], scans: Iterable[str]) -> Pairing:
    """Raises where a file may belong to two scans, or a scan has two files that disagree."""
    by_stem, pairing, claims = defaultdict(list), Pairing(), []
    for scan in scans:
        by_stem[stem_of(scan)].append(scan)
    for page in pages:
        held = stem_of(page.scan_name)
        stems = [held] if page.format == "ppocr" else [*own_stems(page.file), held]
        if stem := next((each for each in stems if each and each in by_stem), None):
            scan = _nearest_scan(by_stem[stem], page)
            claims.append(Pair(scan, _with_its_index(page, scan)))
            if held != stem and held in by_stem:
                pairing.misnamed.append(page)
        else:
            pairing.without_scan.append(page)

    strays, rivals = _strays(claims), defaultdict(list)
    for claim in claims:
        if claim in strays:
            pairing.without_scan.append(claim.page)
        else:
            rivals[claim.scan, claim.page.index].append(claim)
    for _, own in sorted(rivals.items()):
        best, *others = _ranked(own)
        pairing.pairs.append(best)
        pairing.passed_over += [each.page for each in others]
    return pairing


def numbered_stem(file: str) -> tuple[str, int] | None:
    """The scan's stem and the page's index, if it is named as ``read`` names the PAGE files of several pages."""
    path = Path(file)
    if not (found := _NUMBERED.fullmatch(path.stem)):
        return None
    is_a_page_number = found[2].startswith("0") or is_file(path.with_stem(f"{found[1]}-0001"))  # and not a year
    return (stem_of(found[1] + path.suffix), max(0, int(found[2]) - 1)) if is_a_page_number else None


def _with_its_index(page: MarkedPage, scan: str) -> MarkedPage:
    numbered = numbered_stem(page.file)
    if numbered and numbered[0] == stem_of(scan) and scan.lower().endswith(_WITH_SEVERAL_PAGES):
        return replace(page, index=numbered[1])
    return page


def _kinship(scan: str, file: str) -> tuple[int, int]:
    """How many folders their paths begin with in common, and how many names they share after those."""
    own, other = Path(scan).parent.parts, Path(file).parent.parts
    shared = _in_common(own, other)
    return shared, len(set(own[shared:]) & set(other[shared:]))


def _in_common(a: Sequence[str], b: Sequence[str]) -> int:
    """How many entries at their starts."""
    return sum(1 for _ in takewhile(bool, map(operator.eq, a, b)))


def _nearest_scan(scans: list[str], page: MarkedPage) -> str:
    """Manuscripts each have their 0001.jpg, and some tools keep small copies in a folder of their own."""
    held_path = re.split(r"[/\\]", page.scan_name.casefold())

    def likeness(scan: str) -> tuple[int, ...]:
        parts = Path(scan.casefold()).parts
        matching_parts = _in_common(parts[::-1], held_path[::-1])
        nearness = (*_kinship(scan, page.file), -len(parts))
        if page.format == "ppocr":  # one list for many folders, so the paths in it say more than its own place
            return matching_parts, *nearness
        return *nearness, matching_parts, not scan.endswith(".pdf")

    best, *others = sorted(scans, key=likeness, reverse=True)
    if others and likeness(best) == likeness(others[0]):
        raise UserError(f"{page.file} may belong to {best} or to {others[0]}. Move one of them away.")
    return best


def _strays(claims: Sequence[Pair]) -> set[Pair]:
    """Files that lack their own scan, and have found a namesake further away than their neighbours' scans."""
    kinships = {each: _kinship(each.scan, each.page.file) for each in claims if each.page.format != "ppocr"}
    closest: dict[str, tuple[int, int]] = {}
    for claim, kinship in kinships.items():
        folder = os.path.dirname(claim.page.file)
        closest[folder] = max(closest.get(folder, kinship), kinship)
    return {claim for claim, kinship in kinships.items() if kinship < closest[os.path.dirname(claim.page.file)]}


def _distance(pair: Pair) -> int:
    """0 beside the scan, 1 in an export's folder, and 2 anywhere else."""
    folder = Path(pair.page.file).parent
    return 0 if folder == Path(pair.scan).parent else 1 if folder.name.lower() in FOLDERS_OF_XML else 2


def _ranked(rivals: list[Pair]) -> list[Pair]:
    """For one page of one scan, the best first."""

    def standing(pair: Pair) -> tuple[object, ...]:
        return _kinship(pair.scan, pair.page.file), bool(pair.page.words), -_distance(pair)

    by_format = sorted(rivals, key=lambda pair: list(FORMATS).index(pair.page.format))
    best, *others = sorted(by_format, key=standing, reverse=True)
    for other in others:
        # One export's two formats may differ in their hyphens and spaces.
        is_same_export = other.page.format != best.page.format and _distance(best) < 2
        if standing(other) == standing(best) and not is_same_export and other.page.words != best.page.words:
            first, second = (each.page.lines[0].where for each in (best, other))
            raise UserError(f"{first} and {second} give different texts for {best.scan}. Remove the wrong one.")
    return [best, *others]
