"""A searchable PDF: the untouched pictures, under invisible text."""

from __future__ import annotations

import logging
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError, first_line, import_extra, one_line
from ..files.filesystem import is_in_archive, read_bytes
from ..inference.text.direction import is_right_to_left, mirrored, page_order
from .glyphless_font import ADVANCE, DESCENT, EM, font_for
from .results import Page, Word
from .scans import POINTS_AN_INCH, Scan
from .strips import Strip, frame_of

logger = logging.getLogger(__name__)

_USUAL_DPI, _LONGEST_SIDE = 300, 14_400
_INVISIBLE = 3
_FONT_SIZE, _LEAST_SPACE = 0.75, 0.2
"""As shares of the line's height. Without such a gap, readers take two words for one."""

Instruction = tuple[list[Any], str]


def write(pages: Iterable[tuple[Page, Scan]], path: Path) -> None:
    """Each page waits in a file of its own, so that memory does not grow with their number."""
    pikepdf = import_extra("pikepdf", "pages")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as name:
        folder, files, original, searchable = Path(name).absolute(), [], None, 0
        for page, scan in pages:
            original = None if scan.own_characters is None else page.path
            has_text = 2 * (scan.own_characters or 0) > len(page.text)
            searchable += has_text
            files.append(folder / f"{page.index}.pdf")
            _single_page(pikepdf, page, scan, with_text=not has_text).save(files[-1])
        whole = folder / "layers.pdf" if original else path.absolute()
        pikepdf.Job(["qpdf", "--empty", "--pages", *map(str, files), "--", str(whole)]).run()
        if original:
            _lay_over(pikepdf, original, whole, path)
        if searchable:
            logger.warning("%s: %d pages have text already, and keep that alone.", one_line(original), searchable)


def _lay_over(pikepdf: Any, original: str, layers: Path, path: Path) -> None:
    """The document keeps all else that it has, such as its bookmarks."""
    if is_in_archive(original):
        (copy := layers.with_name("original.pdf")).write_bytes(read_bytes(original))
    try:
        with pikepdf.open(copy if is_in_archive(original) else original) as document, pikepdf.open(layers) as texts:
            for page, text in zip(document.pages, texts.pages, strict=True):
                page.add_overlay(text, pikepdf.Rectangle(page.cropbox))
            document.save(path, encryption=document.is_encrypted or None)
    except (pikepdf.PdfError, ValueError) as error:
        raise UserError(f"{original} is damaged ({first_line(error)}). Save it again.") from None


def _single_page(pikepdf: Any, page: Page, scan: Scan, with_text: bool) -> Any:
    """Of a PDF's page, only the text."""
    scale = min(POINTS_AN_INCH / (scan.dpi or _USUAL_DPI), _LONGEST_SIDE / max(page.size))
    (width, height), document = page.size, pikepdf.new()
    own = document.add_blank_page(page_size=(max(3, width * scale), max(3, height * scale)))
    instructions: list[Instruction] = [([scale, 0, 0, scale, 0, 0], "cm")]
    if scan.own_characters is None:
        picture = own.add_resource(_picture(pikepdf, document, scan), pikepdf.Name.XObject, pikepdf.Name.Scan)
        instructions += [([], "q"), ([width, 0, 0, height, 0, 0], "cm"), ([picture], "Do"), ([], "Q")]
    characters = sorted(
        {*page.text, *mirrored(page.text), " "} | {c for x in page.lines for w in x.words for c in w.text}
    )
    font = own.add_resource(font_for(document, characters), pikepdf.Name.Font, pikepdf.Name.Text)
    codes = {character: code.to_bytes(2, "big") for code, character in enumerate(characters, 1)}
    for line in (line for line in page.lines if line.words and with_text):
        instructions += [([], "BT"), ([_INVISIBLE], "Tr"), ([font, 1], "Tf")]
        for text, matrix in _placed(line.words, line.strip or line.words[0].strip, height):
            instructions += [(matrix, "Tm"), ([pikepdf.String(b"".join(codes[each] for each in text))], "Tj")]
        instructions.append(([], "ET"))
    content = [(operands, pikepdf.Operator(name)) for operands, name in instructions]
    own.Contents = document.make_stream(pikepdf.unparse_content_stream(content))
    return document


def _placed(words: Iterable[Word], line: Strip, page_height: int) -> Iterator[tuple[str, list[float]]]:
    """Glyphs from left to right on one baseline, as readers expect them, each stretch with its text matrix."""
    frame, size = frame_of(line.direction), _FONT_SIZE * line.height
    level = (line.spine @ frame)[:, 1].mean() + size * (0.5 + DESCENT / EM)
    spans: list[Any] = sorted((*np.sort((word.strip.spine @ frame)[[0, -1], 0]), word.text) for word in words)
    for (start, end, text), following in zip(spans, [*(span[0] for span in spans[1:]), None], strict=True):
        end = max(start + 1, end if following is None else min(end, following - _LEAST_SPACE * line.height))
        stretches = [(mirrored(page_order(text)) if is_right_to_left(text) else text, start, end)]
        for glyphs, left, right in stretches + ([] if following is None else [(" ", end, max(following, end + 1))]):
            (x, y), (along_x, along_y) = np.array([left, level]) @ frame.T, frame[:, 0]
            stretch = (right - left) / (len(glyphs) * ADVANCE / EM)
            matrix = (stretch * along_x, -stretch * along_y, size * along_y, size * along_x, x, page_height - y)
            yield glyphs, [round(float(value), 3) for value in matrix]


def _picture(pikepdf: Any, document: Any, scan: Scan) -> Any:
    """A JPEG file goes in as it is, and any other picture without loss."""
    name, (width, height) = pikepdf.Name, scan.size
    return document.make_stream(
        scan.jpeg or zlib.compress(scan.pixels.tobytes()),
        Type=name.XObject,
        Subtype=name.Image,
        Width=width,
        Height=height,
        BitsPerComponent=8,
        ColorSpace=name.DeviceGray if scan.pixels.ndim == 2 else name.DeviceRGB,
        Filter=name.DCTDecode if scan.jpeg else name.FlateDecode,
    )
