"""Find ground-truth files, and read them whatever their format."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ..files.filesystem import is_folder, read_bytes, read_start, text_lines
from ..files.folders import files_in, subfolders, walk_files
from ..files.xml_input import parse_xml
from . import alto, page_xml, quadrilaterals
from .ground_truth import MarkedPage
from .pairing import FOLDERS_OF_XML, numbered_stem, own_stems, pair_up, stem_of
from .scans import is_scan_file

_ROOT_TAG = re.compile(r"<(?:[\w.-]+:)?(alto|PcGts)[\s>]")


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


class LineFiles:
    """The ALTO and PAGE files for the scans in one folder: beside them, or in a folder such as ``page``."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder = folder.absolute()
        exports = [x for x in (*subfolders(folder), *subfolders(folder.parent)) if x.name.lower() in FOLDERS_OF_XML]
        files = {str(file) for place in (folder, *exports) for file in files_in(place)}
        self._files = sorted(file for file in files if file.lower().endswith(".xml"))
        self._by_own_name = defaultdict[str, list[str]](list)
        for file in self._files:
            numbered = numbered_stem(file)
            for stem in {*own_stems(file), *(numbered[:1] if numbered else ())}:
                self._by_own_name[stem].append(file)
        self._scan_stems = {stem_of(str(file)) for file in files_in(folder) if is_scan_file(str(file))}

    @cached_property
    def _by_held_name(self) -> dict[str, list[str]]:
        """Of the files that are named after no scan. This reads them all."""
        found = defaultdict(list)
        for file in self._without_a_namesake(self._files):
            for stem in {stem_of(page.scan_name) for page in marked_pages_in(file)}:
                found[stem].append(file)
        return found

    def _without_a_namesake(self, files: Iterable[str]) -> list[str]:
        return [file for file in files if self._scan_stems.isdisjoint(own_stems(file))]

    def pages_of(self, scan: Path, format: str | None = None) -> list[MarkedPage]:
        """One for each of its pages, or none. Files of that ``format`` come before any others."""
        stem = stem_of(scan.name)
        named = self._by_own_name[stem]
        # book-0001.xml is a page of book.tif only if there is no book-0001.png.
        files = [file for file in named if stem in own_stems(file)] or self._without_a_namesake(named)
        pages = [page for file in files or self._by_held_name.get(stem, []) for page in marked_pages_in(file)]
        pages = [page for page in pages if page.format == format] or pages
        return [pair.page for pair in pair_up(pages, [str(self._folder / scan.name)]).pairs]
