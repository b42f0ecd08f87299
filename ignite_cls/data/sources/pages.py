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
from typing import NamedTuple

from PIL import Image

from ...errors import listed, one_line
from ...files.filesystem import exists, file_size, is_folder
from ...files.folders import walk_files
from ...files.string_table import StringTable
from ...images.decoding import UnreadableImage
from ...pages.finding import ground_truth_files, marked_pages_in
from ...pages.ground_truth import MarkedPage
from ...pages.outlines import strips_of
from ...pages.pairing import Pair, pair_up
from ...pages.scans import is_scan_file, scan_at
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


_unpacked = lru_cache(4)(pickle.loads)


class _StoredPage(NamedTuple):
    scan: str
    packed: bytes
    """Its ground truth, in little space."""
    digest: str
    """Of both, so that sources with the same page share its cut lines."""

    @classmethod
    def of(cls, scan: str, page: MarkedPage) -> _StoredPage:
        packed = pickle.dumps(page.without_elements())
        changed = os.stat(scan).st_mtime_ns if os.path.isfile(scan) else None
        digest = hashlib.blake2b(repr((scan, file_size(scan), changed)).encode() + packed, digest_size=16)
        return cls(scan, packed, digest.hexdigest())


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
        self.notes: list[str] = []
        self._pages: list[_StoredPage] = []
        self._rows: list[tuple[int, int]] = []
        """Each sample's page, and its line there."""
        self._labels, self._places = StringTable(), StringTable()
        blank = 0
        for scan, page in self._paired([*map(user_path, label_files or [data_dir])]):
            for number, line in enumerate(page.lines):
                if line.is_transcribed:
                    self._rows.append((len(self._pages), number))
                    self._labels.append(line.text)
                    self._places.append(line.where)
                else:
                    blank += 1
            self._pages.append(_StoredPage.of(scan, page))
        self.has_groups = len({page for page, _ in self._rows}) > 1  # of a single page, lines must be held out
        if blank:
            self.notes.append(f"{blank:,} lines in {root} are empty or marked ###, and are left out.")
        for note in self.notes:
            logger.info("%s", one_line(note))

    def _paired(self, places: Sequence[Path]) -> list[Pair]:
        """Notes all that finds no partner."""
        if absent := [each for each in places if not exists(each)]:
            raise ValueError(missing_path(absent[0], "The label file"))
        scans = list(filter(is_scan_file, walk_files(self._root)))
        files = [file for place in places for file in ground_truth_files(place)]
        pairing = pair_up((page for file in files for page in marked_pages_in(file, self._encoding)), scans)
        for page in pairing.without_scan:
            lost = (line for line in page.lines if line.is_transcribed)
            self.malformed += [(one_line(line.where), f"its scan is not in {self._root}") for line in lost]
        for pages, note in (
            (pairing.passed_over, "These files are passed over, as their scans have other ground truth"),
            (pairing.misnamed, "These files name another scan inside, but go with the scan of their own name"),
        ):
            if pages:
                self.notes.append(f"{note}: {listed(page.file for page in pages)}.")
        used = {pair.scan for pair in pairing.pairs}
        folders = {os.path.dirname(scan) for scan in used}
        bare = [scan for scan in scans if scan not in used and os.path.dirname(scan) in folders]
        if bare and all(map(is_folder, places)):  # a list may well name only some of them
            self.notes.append(f"{len(bare):,} scans have no ground truth that can be read: {listed(bare)}.")
        return pairing.pairs

    def __len__(self) -> int:
        return len(self._rows)

    def label(self, row: int) -> str:
        return self._labels[row]

    def page(self, row: int) -> tuple[str, MarkedPage]:
        """The scan that the line is on, and all its ground truth."""
        stored = self._pages[self._rows[row][0]]
        return stored.scan, _unpacked(stored.packed)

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
        page, number = self._rows[row]
        folder = Path(self._cuts, self._pages[page].digest)
        if not folder.exists():
            _cut_page(*self.page(row), folder)
        if not (file := folder / f"{number}.{suffix}").exists():
            fault = folder / "fault"
            raise UnreadableImage(fault.read_text("utf-8") if fault.exists() else "its outline is not on the scan")
        return file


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
