"""A searchable PDF: the untouched pictures, under invisible text."""

from __future__ import annotations

import logging
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError, first_line, import_extra, one_line
from ..files.filesystem import is_in_archive, read_bytes
from ..inference.text.direction import is_right_to_left, mirrored, page_order
from .glyphless_font import ADVANCE, DESCENT, EM, font_for
from .results import Line, Page, Word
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
            original = None if scan.own_text is None else page.path
            lines = [line for line in page.lines if line.words]
            new_lines = [line for line in lines if not _is_searchable(line, scan)]
            searchable += len(lines) - len(new_lines)
            files.append(folder / f"{page.index}.pdf")
            _single_page(pikepdf, page, scan, new_lines).save(files[-1])
        whole = folder / "layers.pdf" if original else path.absolute()
        pikepdf.Job(["qpdf", "--empty", "--pages", *map(str, files), "--", str(whole)]).run()
        if original:
            _lay_over(pikepdf, original, whole, path)
        if searchable:
            logger.info("%s: %d lines have text already, and keep that alone.", one_line(original), searchable)


def _is_searchable(line: Line, scan: Scan) -> bool:
    """Whether the page has text of its own on most of the line's words."""
    if scan.own_text is None:
        return False
    middles = np.concatenate([word.strip.at([0.5]) for word in line.words])[:, None]
    margin = line.words[0].strip.height / 3
    starts, ends = scan.own_text[:, :2] - margin, scan.own_text[:, 2:] + margin
    is_covered = ((starts <= middles) & (middles <= ends)).all(axis=2).any(axis=1)
    return bool(is_covered.mean() > 0.5)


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


def _single_page(pikepdf: Any, page: Page, scan: Scan, lines: Iterable[Line]) -> Any:
    """With those of its lines. Of a PDF's page, only the text."""
    scale = POINTS_AN_INCH / np.array(scan.dpi or (_USUAL_DPI, _USUAL_DPI))
    across, down = (scale * min(1, _LONGEST_SIDE / (scale * page.size).max())).tolist()
    (width, height), document = page.size, pikepdf.new()
    own = document.add_blank_page(page_size=(max(3, width * across), max(3, height * down)))
    instructions: list[Instruction] = [([across, 0, 0, down, 0, 0], "cm")]
    if scan.own_text is None:
        picture = own.add_resource(_picture(pikepdf, document, scan), pikepdf.Name.XObject, pikepdf.Name.Scan)
        instructions += [([], "q"), ([width, 0, 0, height, 0, 0], "cm"), ([picture], "Do"), ([], "Q")]
    characters = sorted(
        {*page.text, *mirrored(page.text), " "} | {c for x in page.lines for w in x.words for c in w.text}
    )
    font = own.add_resource(font_for(document, characters), pikepdf.Name.Font, pikepdf.Name.Text)
    codes = {character: code.to_bytes(2, "big") for code, character in enumerate(characters, 1)}
    for line in lines:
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
    along_x, along_y = frame[:, 0]
    for left, right, glyphs in _stretches(words, frame, _LEAST_SPACE * line.height):
        x, y = np.array([left, level]) @ frame.T
        glyph_width = (right - left) / (len(glyphs) * ADVANCE / EM)
        # A glyph's own two axes, and its origin. In a PDF, y runs upwards.
        matrix = (glyph_width * along_x, -glyph_width * along_y, size * along_y, size * along_x, x, page_height - y)
        yield glyphs, [round(float(value), 3) for value in matrix]


def _stretches(words: Iterable[Word], frame: np.ndarray, least_space: float) -> Iterator[tuple[float, float, str]]:
    """The words and the spaces between them: where each begins and ends along the line, and its glyphs."""
    spans = []
    for word in words:
        ends = (word.strip.spine @ frame)[[0, -1], 0]
        glyphs = mirrored(page_order(word.text)) if is_right_to_left(word.text) else word.text
        spans.append((ends.min(), ends.max(), glyphs))
    spans.sort()
    for (left, right, glyphs), (following, _, _) in pairwise(spans):
        right = max(left + 1, min(right, following - least_space))
        yield left, right, glyphs
        yield right, max(following, right + 1), " "
    left, right, glyphs = spans[-1]
    yield left, max(left + 1, right), glyphs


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
