"""The lines of scanned pages that have ground truth."""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
import random
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image

from ...errors import listed, one_line
from ...files.filesystem import file_size, is_folder
from ...files.string_table import StringTable
from ...images.decoding import UnreadableImage
from ...pages.finding import FORMATS, ScanFinder, ground_truth_files, marked_pages_in
from ...pages.ground_truth import MarkedPage
from ...pages.outlines import strips_of
from ...pages.scans import scan_at
from ...support.text_files import missing_path, user_path
from .base import Source, existing_folder

logger = logging.getLogger(__name__)

_AROUND = 0.35
"""How many of its heights are kept on each side of a line, for training to cut from."""
_TOPS, _BOTTOMS, _ENDS, _TILT = (-0.15, 0.15), (-0.08, 0.18), (0.0, 0.3), 0.07
"""How far beyond the drawn line a detector's cut may reach, in heights."""


@cache
def _folder_of_cuts() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the process. Loader workers share it."""
    return tempfile.TemporaryDirectory(prefix="ignite_cls-lines-")


class PageDataSet(Source):
    """Scans with ALTO, PAGE XML, ICDAR's quadrilaterals or PPOCRLabel's file. Each page is a group.

    Args:
        data_dir: The scans, at any depth.
        label_files: Ground-truth files or folders of them. By default, all those in ``data_dir``.
    """

    has_names = True

    def __init__(self, data_dir: str, label_files: Sequence[str] = (), encoding: str | None = None) -> None:
        root = existing_folder(data_dir)
        self.title, self._root, self._encoding, self._cuts = str(root), root, encoding, _folder_of_cuts().name
        self.malformed: list[tuple[str, str]] = []
        self._pages: list[tuple[str, bytes]] = []
        """Each one's scan, and its ground truth in little space."""
        self._rows: list[tuple[int, int]] = []
        self._labels, self._places = StringTable(), StringTable()
        blank = 0
        for scan, page in self._paired(label_files or [data_dir]):
            for number, line in enumerate(page.lines):
                line.element, blank = None, blank + (not line.is_transcribed)
                if line.is_transcribed:
                    self._rows.append((len(self._pages), number))
                    self._labels.append(line.text)
                    self._places.append(line.where)
            self._pages.append((scan, pickle.dumps(page)))
        self.has_groups = len({page for page, _ in self._rows}) > 1  # of a single page, lines must be held out
        if blank:
            logger.info("%d lines in %s are empty or marked ###, and are left out.", blank, one_line(root))

    def _paired(self, places: Sequence[str]) -> list[tuple[str, MarkedPage]]:
        if absent := [each for each in map(user_path, places) if not is_folder(each) and file_size(each) is None]:
            raise ValueError(missing_path(absent[0], "The label file"))
        finder, found, repeated = ScanFinder.below(self._root), dict[tuple[str, int], MarkedPage](), []
        files = [file for place in places for file in ground_truth_files(user_path(place))]
        pages = [page for file in files for page in marked_pages_in(file, self._encoding)]
        for page in sorted(pages, key=lambda page: list(FORMATS).index(page.format)):
            if not (pair := finder.pair(page)):
                lost = (line for line in page.lines if line.is_transcribed)
                self.malformed += [(one_line(line.where), f"its scan is not in {self._root}") for line in lost]
            elif found.setdefault((pair[0], pair[1].index), pair[1]) is not pair[1]:
                repeated.append(page.file)
        if repeated:
            logger.info("These files are passed over, as their scans have other ground truth: %s", listed(repeated))
        return [(scan, page) for (scan, _), page in sorted(found.items())]

    def __len__(self) -> int:
        return len(self._rows)

    def label(self, row: int) -> str:
        return self._labels[row]

    def page(self, row: int) -> tuple[str, MarkedPage]:
        """The scan that the line is on, and all its ground truth."""
        scan, stored = self._pages[self._rows[row][0]]
        return scan, _unpacked(stored)

    def group(self, row: int) -> str:
        scan, page = self.page(row)
        return Path(scan).relative_to(self._root).as_posix() + (f"[{page.index + 1}]" if page.index else "")

    def key(self, row: int) -> str:
        return f"{self.group(row)}#{self._rows[row][1] + 1}"

    def name(self, row: int) -> str:
        return str(self._root / self.key(row))

    def where(self, row: int) -> str:
        return one_line(self._places[row])

    def recorded_size(self, row: int) -> tuple[int, int]:
        with Image.open(self._cut(row, "png")) as image:
            return image.size

    def read(self, row: int) -> bytes:
        return self._cut(row, "png").read_bytes()

    def read_for_training(self, row: int) -> Image.Image:
        """Cut as a detector might have: looser or tighter, a little askew, and with bits of the lines around."""
        width, height = self.recorded_size(row)
        spare = _AROUND * height
        left, right = (spare + side * height * random.uniform(*_ENDS) for side in (-1, 1))
        top, bottom = spare - height * random.uniform(*_TOPS), spare + height * (1 + random.uniform(*_BOTTOMS))
        tilt, right = height * random.uniform(-_TILT, _TILT), right + width
        corners = (left, top - tilt, left, bottom - tilt, right, bottom + tilt, right, top + tilt)
        with Image.open(self._cut(row, "wide.png")) as around:
            return around.transform((width, height), Image.Transform.QUAD, corners, Image.Resampling.BICUBIC)

    def _cut(self, row: int, suffix: str) -> Path:
        """The first use of a page cuts all its lines, so that it is decoded once."""
        (scan, stored), number = self._pages[self._rows[row][0]], self._rows[row][1]
        folder = Path(self._cuts, _digest(scan, stored, file_size(scan)))
        if not folder.exists():
            _cut_page(scan, _unpacked(stored), folder)
        if not (file := folder / f"{number}.{suffix}").exists():
            fault = folder / "fault"
            raise UnreadableImage(fault.read_text("utf-8") if fault.exists() else "its outline is not on the scan")
        return file


_unpacked = lru_cache(4)(pickle.loads)


def _digest(scan: str, stored: bytes, size: int | None) -> str:
    changed = os.stat(scan).st_mtime_ns if os.path.isfile(scan) else None
    return hashlib.blake2b(repr((scan, size, changed)).encode() + stored, digest_size=16).hexdigest()


def _cut_page(file: str, page: MarkedPage, folder: Path) -> None:
    partial = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        scan = scan_at(file, page.index)
        for number, strip in enumerate(strips_of(page, scan)):
            if strip and page.lines[number].is_transcribed:
                wide = strip.lengthened(_AROUND).between(-0.5 - _AROUND, 0.5 + _AROUND)
                size = tuple(round(side + 2 * _AROUND * strip.size[1]) for side in strip.size)
                strip.cut(scan.pixels).save(partial / f"{number}.png", compress_level=1)
                wide.cut(scan.pixels, (size[0], size[1])).save(partial / f"{number}.wide.png", compress_level=1)
    except UnreadableImage as fault:
        (partial / "fault").write_text(f"its scan {one_line(file)} cannot be read, as {fault}", "utf-8")
    with suppress(OSError):  # another worker was quicker
        partial.rename(folder)
