"""From a scan's file to the file of what was read on it."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from ..errors import UserError
from .destinations import Destinations
from .detection import TextDetector
from .finding import LineFiles
from .ground_truth import MarkedPage
from .reader import PageReader
from .results import Page
from .scans import Scan, scans_in
from .writing import write


class Converter:
    """Without a ``detector``, each scan's lines come from its ALTO or PAGE file, whose format is then the default."""

    def __init__(
        self,
        reader: PageReader,
        detector: TextDetector | None,
        format: str | None,
        destinations: Destinations,
        on_page: Callable[[], object],
    ) -> None:
        self._reader, self._detector, self._format = reader, detector, format
        self._destinations, self._on_page, self._line_files = destinations, on_page, cache(LineFiles)
        self.pages = self.lines = 0
        """Read so far."""

    def convert(self, file: str) -> None:
        """A file that fails half way leaves nothing behind."""
        given = [] if self._detector else self._given_for(file)
        self._destinations.protect(page.file for page in given)
        output = self._destinations.claim(self._destinations.of_scan[file], file)
        format = self._format or (given[0].format if given else "text")
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder:
            write(self._read(file, given), format, Path(folder, output.name), given)
            moves = {x: self._destinations.claim(output.with_name(x.name), file) for x in Path(folder).iterdir()}
            for written, target in moves.items():
                written.replace(target)

    def _given_for(self, file: str) -> list[MarkedPage]:
        if not (given := self._line_files(Path(file).parent).pages_of(Path(file), self._format)):
            raise UserError(f"{file} has no ALTO or PAGE file of its name beside it. Add one, or use --detector.")
        if [page.index for page in given] != list(range(len(given))):
            raise _other_page_count(file, given)
        return given

    def _read(self, file: str, given: Sequence[MarkedPage]) -> Iterator[tuple[Page, Scan]]:
        count = 0
        for scan in scans_in(file):
            count += 1
            if self._detector:
                page = self._reader.with_detector(self._detector, scan, file)
            elif count <= len(given):
                page = self._reader.along(given[scan.index], scan, file)
            else:
                break
            self.pages += 1
            self.lines += len(page.lines)
            self._on_page()
            yield page, scan
        if given and count != len(given):
            raise _other_page_count(file, given)
        if not count:
            raise UserError(f"{file} has no page. Check that it is the right file.")


def _other_page_count(file: str, given: Sequence[MarkedPage]) -> UserError:
    return UserError(f"{file} has another number of pages than {given[0].file}. Check that it is the right file.")
