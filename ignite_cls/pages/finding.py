"""Find ground-truth files, and the scan that each belongs to."""

from __future__ import annotations

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ..errors import UserError
from ..files.filesystem import is_folder, read_bytes, read_start, text_lines
from ..files.folders import walk_files
from ..files.xml_input import parse_xml
from . import alto, page_xml, quadrilaterals
from .ground_truth import MarkedPage
from .scans import is_scan_file

FORMATS = {"page": "PAGE XML", "alto": "ALTO", "ppocr": "PPOCRLabel", "icdar": "ICDAR quadrilaterals"}
"""Where a scan has several, the earlier is used."""

_ROOT_TAG = re.compile(r"<(?:[\w.-]+:)?(alto|PcGts)[\s>]")
_NUMBERED = re.compile(r"(.+)-(\d{4,})")
_FOLDERS_OF_XML = ("", "page", "PAGE", "alto", "ALTO", "xml")


def format_of(file: str) -> str | None:
    """By its start, so that a damaged file is still known for what it is."""
    if not file.lower().endswith((".xml", ".txt")):
        return None
    # All that is looked for is ASCII, whatever the encoding.
    start = read_start(file, 4096).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    if file.lower().endswith(".txt"):
        return quadrilaterals.kind_of(next(iter(start.splitlines()), ""))
    return {"alto": "alto", "PcGts": "page"}[found[1]] if (found := _ROOT_TAG.search(start)) else None


def marked_pages_in(file: str, encoding: str | None = None) -> list[MarkedPage]:
    """None in a file of another kind."""
    kind = format_of(file)
    if kind in ("alto", "page"):
        return (alto if kind == "alto" else page_xml).read(parse_xml(read_bytes(file), file), file)
    lines = list(text_lines(file, encoding, "The label file")) if kind else []
    if kind == "icdar":
        return [quadrilaterals.read_icdar(lines, file)]
    return list(quadrilaterals.read_ppocr(lines, file))


def ground_truth_files(place: Path) -> list[str]:
    """The file itself, or those at any depth in a folder."""
    return [file for file in (walk_files(place) if is_folder(place) else [str(place)]) if format_of(file)]


def _stem(path: str) -> str:
    """Windows and macOS spell one name in several ways."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1]).casefold()
    return os.path.splitext(name)[0]


class ScanFinder:
    def __init__(self, scans: Iterable[str]) -> None:
        self._by_stem = defaultdict(list)
        for scan in scans:
            self._by_stem[_stem(scan)].append(scan)

    @classmethod
    def below(cls, folder: Path) -> ScanFinder:
        return cls(filter(is_scan_file, walk_files(folder)))

    def pair(self, page: MarkedPage) -> tuple[str, MarkedPage] | None:
        """Its scan, and the page with its index in that. A file's own name outranks the one that it holds."""
        own = "" if page.format == "ppocr" else _stem(page.file)
        named = _stem(page.scan_name)
        shorter = re.sub(r"^gt_|[._](gt|alto|page|jpe?g|png|tiff?)$", "", own)
        for stem in filter(None, (own, shorter, named)):
            if scans := self._by_stem.get(stem):
                numbered = _NUMBERED.fullmatch(own)  # as 'read' names the PAGE files of a scan with several pages
                is_one_of_many = numbered and numbered[1] == stem and scans[0].lower().endswith(("pdf", "tif", "tiff"))
                index = max(0, int(numbered[2]) - 1) if numbered and is_one_of_many else page.index
                return _nearest(scans, page), replace(page, index=index)
        return None


def _nearest(scans: list[str], page: MarkedPage) -> str:
    """Manuscripts each have their 0001.jpg, and some tools keep small copies in a folder of their own."""
    folders, named = Path(page.file).parent.parts, re.split(r"[/\\]", page.scan_name.casefold())

    def likeness(scan: str) -> tuple[int, ...]:
        parts = Path(scan).parts
        shared = _in_common(parts[:-1], folders)
        spelt = _in_common([part.casefold() for part in parts[::-1]], named[::-1])
        nearness = (shared, len(set(parts[shared:-1]) & set(folders[shared:])), -len(parts))
        return (spelt, *nearness) if page.format == "ppocr" else (*nearness, spelt, not scan.endswith(".pdf"))

    best, *others = sorted(scans, key=likeness, reverse=True)
    if others and likeness(best) == likeness(others[0]):
        raise UserError(f"{page.file} may belong to {best} or to {others[0]}. Move one of them away.")
    return best


def _in_common(a: Sequence[str], b: Sequence[str]) -> int:
    """How many entries at their starts."""
    return sum(1 for _ in takewhile(bool, map(operator.eq, a, b)))


def lines_beside(scan: str) -> list[MarkedPage]:
    """For each of its pages, from the ALTO or PAGE file of its name: beside it, or in a folder such as ``page``."""
    path = Path(scan)
    names = (
        f"{path.stem}.xml",
        f"{path.stem}.XML",
        f"{path.name}.xml",
        f"{path.stem}.page.xml",
        f"{path.stem}.alto.xml",
    )
    files = (str(path.parent / folder / name) for folder in _FOLDERS_OF_XML for name in names)
    return next((marked_pages_in(file) for file in files if format_of(file)), [])
