"""``POST /read``."""

from __future__ import annotations

from typing import Any

from ..api.predictor import Predictor
from ..errors import UserError
from ..images.decoding import UnreadableImage
from ..pages.detection import TextDetector
from ..pages.reader import PageReader
from ..pages.scans import scans_in
from . import limits


class PageService:
    def __init__(self, predictor: Predictor, detector: str) -> None:
        self._reader, self._detector = PageReader(predictor), TextDetector(detector)

    def __call__(self, content: bytes, name: str | None) -> list[dict[str, Any]]:
        """A record for each page of one file, or a single one with the ``error``."""
        try:
            if next(scans_in(content, limits.PAGES_A_FILE, limits.PIXELS), None):
                raise UnreadableImage(f"it has more than {limits.PAGES_A_FILE} pages; send it in parts")
            scans = scans_in(content, most_pixels=limits.PIXELS)
            return [self._reader.with_detector(self._detector, scan, name).record() for scan in scans]
        except (UnreadableImage, UserError) as fault:
            return [{"path": name, "error": str(fault)}]
