"""Read whole pages into text, JSON, ALTO, PAGE XML, hOCR or searchable PDF."""

from __future__ import annotations

import argparse
import glob
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError, one_line
from ..support.text_files import missing_path, user_path
from .options import add_constraints, add_force, add_overrides, add_trust, constraint_options, new_file

if TYPE_CHECKING:
    from ..pages.ground_truth import MarkedPage
    from ..pages.results import Page
    from ..pages.scans import Scan

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a recogniser's .onnx or .pth file")
    parser.add_argument("pages", nargs="+", metavar="PAGES", help="images, multi-page TIFFs, PDFs, or folders of them")
    lines = parser.add_mutually_exclusive_group(required=True)
    lines.add_argument("--detector", metavar="FILE", help="a PP-OCR detector's .onnx file, to find the lines")
    lines.add_argument("--lines", action="store_true", help="take the lines from the ALTO or PAGE file of each scan")
    formats = ("text", "json", "alto", "page", "hocr", "pdf")
    parser.add_argument("--format", choices=formats, help="default: text, or with --lines the file's own")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a file for each input")
    parser.add_argument("--allowed-characters", metavar="TEXT", help="write only these")
    parser.add_argument("--min-confidence", type=float, metavar="P", help="give no text under this")
    add_constraints(parser)
    add_force(parser)
    add_trust(parser)
    add_overrides(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..images.decoding import UnreadableImage
    from ..pages.writing import SUFFIXES

    suffix = SUFFIXES[arguments.format or ("alto" if arguments.lines else "text")]
    outputs = _outputs(arguments.pages, user_path(arguments.out), suffix, arguments.force)
    with tqdm(desc="read", unit="page", leave=False, disable=not sys.stderr.isatty()) as bar:
        reading, failed = _Reading(arguments, bar), 0
        for file, output in outputs.items():
            try:
                reading.write(file, output)
            except (UnreadableImage, UserError) as fault:
                message = f"{file}: {fault}." if isinstance(fault, UnreadableImage) else str(fault)
                if len(outputs) == 1:
                    raise UserError(message) from None
                logger.warning("%s", one_line(message))
                failed += 1
    logger.info("Read %d lines on %d pages into %s.", reading.lines, reading.pages, one_line(arguments.out))
    if failed:
        raise UserError(f"{failed} of {len(outputs)} files could not be read. The others are written.")
    return 0


def _scans(entry: str, out: Path) -> dict[str, Path]:
    """Each with its name from the folder on."""
    from ..files.filesystem import is_file, is_folder
    from ..files.folders import walk_files
    from ..pages.scans import is_scan_file

    if is_folder(place := user_path(entry)):
        files = [Path(file) for file in walk_files(place) if is_scan_file(file)]
        if place.resolve() in out.resolve().parents:  # PDF files that an earlier run wrote are no inputs
            files = [file for file in files if out.resolve() not in file.resolve().parents]
        return {str(file): file.relative_to(place) for file in files}
    names = [str(place)] if is_file(place) else sorted(filter(is_scan_file, glob.glob(str(place), recursive=True)))
    if not names:
        raise UserError(missing_path(place, "The page"))
    return {name: Path(Path(name).name) for name in names}


def _outputs(entries: Sequence[str], out: Path, suffix: str, force: bool) -> dict[str, Path]:
    """All are checked before the first is written."""
    scans = {file: name for entry in entries for file, name in _scans(entry, out).items()}
    if not scans:
        raise UserError(f"There is no image or PDF in {', '.join(entries)}.")
    outputs, writers = {file: out / name.with_suffix(suffix) for file, name in scans.items()}, dict[str, str]()
    inputs = {os.path.realpath(file) for file in scans}
    for file, output in outputs.items():
        if (other := writers.setdefault(str(output).casefold(), file)) != file:
            raise UserError(f"{other} and {file} would both be written to {output}. Read them into two folders.")
        if os.path.realpath(output) in inputs:
            raise UserError(f"{output} is an input, and would be replaced. Choose another --out.")
    return {file: new_file(output, force) for file, output in outputs.items()}


class _Reading:
    def __init__(self, arguments: argparse.Namespace, bar: Any) -> None:
        from ..api.predictor import Predictor
        from ..pages.detection import TextDetector
        from ..pages.reader import PageReader

        names = ("allowed_characters", "min_confidence", "trust_code", "overrides")
        options = {name: getattr(arguments, name) for name in names} | constraint_options(arguments)
        self._reader = PageReader(Predictor(arguments.model, **options))
        self._detector = TextDetector(arguments.detector) if arguments.detector else None
        self._arguments, self._bar, self.pages, self.lines = arguments, bar, 0, 0

    def write(self, file: str, output: Path) -> None:
        """A file that fails half way leaves nothing behind."""
        from ..pages.finding import lines_beside
        from ..pages.writing import write

        given = [] if self._detector else lines_beside(file)
        if not self._detector and not given:
            raise UserError(f"{file} has no ALTO or PAGE file of its name beside it. Add one, or use --detector.")
        if given and os.path.realpath(given[0].file) == os.path.realpath(output):
            raise UserError(f"{output} is an input, and would be replaced. Choose another --out.")
        format = self._arguments.format or (given[0].format if given else "text")
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder:
            write(self._read(file, given), format, Path(folder, output.name), given)
            moves = {x: new_file(output.with_name(x.name), self._arguments.force) for x in Path(folder).iterdir()}
            for written, target in moves.items():
                written.replace(target)

    def _read(self, file: str, given: Sequence[MarkedPage]) -> Iterator[tuple[Page, Scan]]:
        from ..pages.scans import scans_in

        count = 0
        for count, scan in enumerate(scans_in(file), 1):
            if self._detector:
                page = self._reader.with_detector(self._detector, scan, file)
            elif count <= len(given):
                page = self._reader.along(given[scan.index], scan, file)
            else:
                break
            self.pages, self.lines = self.pages + 1, self.lines + len(page.lines)
            self._bar.update()
            yield page, scan
        if not count or (given and count != len(given)):
            fault = f"has another number of pages than {given[0].file}" if given else "has no page"
            raise UserError(f"{file} {fault}. Check that it is the right file.")
