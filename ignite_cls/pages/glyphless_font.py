"""A PDF font in which any character is the same box, so that invisible text needs no font of its script."""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..errors import import_extra

EM, ADVANCE, ASCENT, DESCENT = 1000, 500, 750, -250
_NAME = "Glyphless"
_ENTRIES_A_SECTION = 100  # the most that a CMap may have


def font_for(pdf: Any, characters: Sequence[str]) -> Any:
    """Each character's code is its position from 1, in two bytes."""
    pikepdf = import_extra("pikepdf", "pages")
    name, table = pikepdf.Name, pikepdf.Dictionary
    descriptor = table(
        Type=name.FontDescriptor,
        FontName=name(f"/{_NAME}"),
        Flags=5,
        FontBBox=[0, DESCENT, ADVANCE, ASCENT],
        ItalicAngle=0,
        Ascent=ASCENT,
        Descent=DESCENT,
        CapHeight=ASCENT,
        StemV=80,
        FontFile2=pdf.make_stream(_font_file(), Length1=len(_font_file())),
    )
    glyphs = table(
        Type=name.Font,
        Subtype=name.CIDFontType2,
        BaseFont=descriptor.FontName,
        CIDSystemInfo=table(Registry="Adobe", Ordering="Identity", Supplement=0),
        FontDescriptor=pdf.make_indirect(descriptor),
        DW=ADVANCE,
        CIDToGIDMap=pdf.make_stream(b"\0\1" * (len(characters) + 1)),
    )
    font = table(
        Type=name.Font,
        Subtype=name.Type0,
        BaseFont=descriptor.FontName,
        Encoding=name("/Identity-H"),
        DescendantFonts=[pdf.make_indirect(glyphs)],
        ToUnicode=pdf.make_stream(_meanings(characters)),
    )
    return pdf.make_indirect(font)


@cache
def _font_file() -> bytes:
    builder = import_extra("fontTools.fontBuilder", "pages").FontBuilder(EM)
    pen, names = import_extra("fontTools.pens.ttGlyphPen", "pages").TTGlyphPen(None), [".notdef", "box"]
    # PDFium passes over a one-letter word whose glyph has no extent.
    pen.moveTo((0, DESCENT))
    for corner in ((0, ASCENT), (ADVANCE, ASCENT), (ADVANCE, DESCENT)):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({})
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (ADVANCE, 0)))
    builder.setupHorizontalHeader(ascent=ASCENT, descent=DESCENT)
    builder.setupNameTable({"familyName": _NAME, "styleName": "Regular"})
    builder.setupPost()
    builder.save(file := io.BytesIO())
    return file.getvalue()


def _meanings(characters: Sequence[str]) -> bytes:
    """The map from codes to Unicode, as ISO 32000 defines it."""
    entries = [f"<{code:04X}> <{each.encode('utf-16-be').hex()}>" for code, each in enumerate(characters, 1)]
    sections = (entries[start : start + _ENTRIES_A_SECTION] for start in range(0, len(entries), _ENTRIES_A_SECTION))
    lines = [
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap",
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def",
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def",
        "1 begincodespacerange <0000> <FFFF> endcodespacerange",
        *(line for each in sections for line in (f"{len(each)} beginbfchar", *each, "endbfchar")),
        "endcmap CMapName currentdict /CMap defineresource pop end end",
    ]
    return "\n".join(lines).encode()
