"""The pages of an image, a multi-page TIFF or a PDF, one at a time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ..errors import import_extra
from ..files.filesystem import is_in_archive, read_start
from ..files.folders import is_image_file
from ..files.image_input import read_file
from ..images.decoding import MAX_PIXELS, UnreadableImage, as_array, decode, opened

POINTS_AN_INCH = 72
_TYPED_PAGE_DPI, _MOST_RENDERED_PIXELS = 200, 40_000_000
_PAGES_AN_OPENING = 4  # PDFium keeps every picture that it has read until the document is closed
_IS_THUMBNAIL, _SUBFILE_TYPE = 1, 254


@dataclass(frozen=True, eq=False)
class Scan:
    pixels: np.ndarray
    """Upright, in RGB or grey."""
    index: int = 0
    dpi: tuple[float, float] | None = None
    """Across and down. A fax has two that differ."""
    jpeg: bytes | None = None
    """The file itself, if a PDF can show it as it is."""
    own_text: np.ndarray | None = None
    """Where a PDF's page has text already: [N, 4], with left, top, right and bottom in pixels. None for an image."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


def is_scan_file(path: str) -> bool:
    return path.lower().endswith(".pdf") or is_image_file(path)


def is_pdf(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"%PDF-")


def scans_in(file: str | bytes, first: int = 0, most_pixels: int = MAX_PIXELS) -> Iterator[Scan]:
    """From a path or a file's content. Raises ``UnreadableImage``."""
    if isinstance(file, str) and is_in_archive(file):
        file = read_file(file)
    start = file[:16] if isinstance(file, bytes) else read_start(file, 16)
    if is_pdf(start):
        yield from _rendered(file, first, min(most_pixels, _MOST_RENDERED_PIXELS))
    elif _has_more_pages(file, start):
        yield from _tiff_pages(file, first, most_pixels)
    elif first == 0:
        yield _only_page(file if isinstance(file, bytes) else read_file(file), most_pixels)


def _only_page(content: bytes, most_pixels: int) -> Scan:
    with opened(content) as image:
        _check_size(image, most_pixels)
        suits_a_pdf = image.format == "JPEG" and image.mode in ("L", "RGB") and not _is_turned(image)
        return Scan(_pixels(content, image.mode), 0, _dpi(image), content if suits_a_pdf else None)


def _tiff_pages(file: str | bytes, first: int, most_pixels: int) -> Iterator[Scan]:
    with opened(file) as image:
        for index, _ in enumerate(_frames(image)):
            if index >= first:
                _check_size(image, most_pixels)
                yield Scan(_pixels(image, image.mode), index, _dpi(image))


def scan_at(file: str, index: int) -> Scan:
    """Raises ``UnreadableImage``."""
    for scan in scans_in(file, index):
        return scan
    raise UnreadableImage(f"it has no page {index + 1}")


def _has_more_pages(file: str | bytes, start: bytes) -> bool:
    if not start.startswith((b"II", b"MM")):  # the frames of other formats are no pages
        return False
    with opened(file) as image:
        return getattr(image, "n_frames", 1) > 1


def _frames(image: Any) -> Iterator[None]:
    """Moves the image to each page in turn."""
    for number in range(image.n_frames):
        image.seek(number)
        if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _IS_THUMBNAIL:
            yield


def _check_size(image: Image.Image, most_pixels: int) -> None:
    if image.width * image.height > most_pixels:
        raise UnreadableImage(f"it has more than {most_pixels:,} pixels; scale it down")


def _pixels(stored: bytes | Image.Image, mode: str) -> np.ndarray:
    pixels = as_array(decode(stored))
    return np.ascontiguousarray(pixels[..., 0]) if mode == "1" and pixels.ndim == 3 else pixels


def _is_turned(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation, 1) != 1


def _dpi(image: Image.Image) -> tuple[float, float] | None:
    across, down = map(float, image.info.get("dpi", (0, 0)))
    return (across, down) if 10 < across < 10_000 and 10 < down < 10_000 else None


def _rendered(file: str | bytes, first: int, most_pixels: int) -> Iterator[Scan]:
    pdfium = import_extra("pypdfium2", "pages")
    try:
        for start in count(first, _PAGES_AN_OPENING):
            with closing(pdfium.PdfDocument(file)) as document:
                if start >= len(document):
                    return
                for index in range(start, min(len(document), start + _PAGES_AN_OPENING)):
                    with closing(document[index]) as page:
                        scale = _scale_of(page, pdfium.raw.FPDF_PAGEOBJ_IMAGE, most_pixels)
                        bitmap = page.render(scale, rev_byteorder=True)
                        pixels, own_text = np.asarray(bitmap.to_pil().convert("RGB")), _text_boxes(page, bitmap)
                    yield Scan(pixels, index, (scale * POINTS_AN_INCH,) * 2, own_text=own_text)
    except pdfium.PdfiumError as error:
        cause = "needs a password; save it without one" if "password" in str(error) else f"is damaged ({error})"
        raise UnreadableImage(f"it {cause}") from None


def _text_boxes(page: Any, bitmap: Any) -> np.ndarray:
    text, to_pixels = page.get_textpage(), bitmap.get_posconv(page).to_bitmap
    boxes = [text.get_rect(number) for number in range(text.count_rects())]
    corners = np.reshape([(to_pixels(*box[:2]), to_pixels(*box[2:])) for box in boxes], (-1, 2, 2))
    return np.sort(corners, axis=1).reshape(-1, 4)


def _scale_of(page: Any, image_type: int, most_pixels: int) -> float:
    """Pixels a point: those of the scan on the page, if there is one."""
    area = max(1.0, math.prod(page.get_size()))
    by_width = Counter[int]()  # some scanners store a page in bands
    for width, height in (image.get_px_size() for image in page.get_objects([image_type])):
        by_width[width] += width * height
    largest = max(by_width.values(), default=0)
    is_scanned = largest / area >= 0.8 and not page.get_textpage().count_chars()
    squared = largest / area if is_scanned else max(largest / area, (_TYPED_PAGE_DPI / POINTS_AN_INCH) ** 2)
    return math.sqrt(min(squared, most_pixels / area)) * (1 - 1e-6)  # the size is rounded up
