"""Fonts that know which characters they have, and draw a line of text as a mask."""

from __future__ import annotations

import io
import logging
import random
import re
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from fontTools import agl
from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw, ImageFont

from ...errors import UserError, listed
from ...inference.text.direction import is_right_to_left
from ...support.text_files import user_path

logger = logging.getLogger(__name__)

FONT_SUFFIXES = {".ttf", ".otf", ".ttc"}
# Scripts whose glyphs neither join nor reorder: Latin, Greek, Cyrillic, kana, Han and Hangul syllables.
_UNSHAPED = re.compile("[\x20-\u02ff\u0370-\u0482\u1e00-\u1fff\u3041-\u3096\u30a1-\u9fff\uac00-\ud7a3]*")


class Font:
    """One font at one size. Without a path it is the one built into Pillow."""

    def __init__(self, path: Path | None, size: int) -> None:
        self.path = path
        self.size = size
        self._face = self._open_face()
        self.family = (self._face.getname()[0] or "").split(" ")[0]
        self.characters = _characters_of(path or io.BytesIO(self._face.font_bytes))
        self._glyphs: dict[str, tuple[np.ndarray, int, int, float]] = {}

    def _open_face(self) -> ImageFont.FreeTypeFont:
        if self.path is None:
            return cast(ImageFont.FreeTypeFont, ImageFont.load_default(self.size))
        return ImageFont.truetype(self.path, self.size)

    def __reduce__(self) -> tuple[type[Font], tuple[Path | None, int]]:
        return Font, (self.path, self.size)

    def draw(self, text: str, spacing: float = 0.0) -> np.ndarray:
        """A uint8 mask of the text, cropped to its ink. ``spacing`` adds pixels between letters."""
        if not _UNSHAPED.fullmatch(text):
            return self._render(text)[0]
        # Pasting cached glyphs is many times faster than FreeType's layout of the whole line.
        placed, pen = [], 0.0
        for character in text:
            if character not in self._glyphs:
                self._glyphs[character] = self._render(character)
            mask, left, top, advance = self._glyphs[character]
            placed.append((mask, round(pen) + left, top))
            pen += advance + spacing
        x0, y0 = min(x for _, x, _ in placed), min(y for _, _, y in placed)
        x1, y1 = max(x + m.shape[1] for m, x, _ in placed), max(y + m.shape[0] for m, _, y in placed)
        line = np.zeros((y1 - y0, x1 - x0), np.uint8)
        for mask, x, y in placed:
            area = line[y - y0 : y - y0 + mask.shape[0], x - x0 : x - x0 + mask.shape[1]]
            np.maximum(area, mask, out=area)
        return line

    def _render(self, text: str) -> tuple[np.ndarray, int, int, float]:
        # Left to itself, Pillow would go by the first letter.
        is_turned = is_right_to_left(text) and self._face.layout_engine == ImageFont.Layout.RAQM
        options: dict[str, Any] = {"anchor": "ls", "direction": "rtl" if is_turned else None}
        left, top, right, bottom = (int(edge) for edge in self._face.getbbox(text, **options))
        canvas = Image.new("L", (max(1, right - left), max(1, bottom - top)))
        ImageDraw.Draw(canvas).text((-left, -top), text, fill=255, font=self._face, **options)
        return np.asarray(canvas), left, top, self._face.getlength(text)


def _characters_of(file: Path | io.BytesIO) -> frozenset[str]:
    with TTFont(file, fontNumber=0, lazy=True) as font:
        glyph_names = font.getBestCmap() or {}
    # Symbol fonts file dingbats or Greek under the Latin letters; only the glyph names give them away.
    name = glyph_names.get(ord("b"), "b")
    is_symbol_font = re.fullmatch(r"a\d+", name) or agl.toUnicode(name) not in ("", "b", "B")
    return frozenset(map(chr, glyph_names)) - frozenset(string.printable if is_symbol_font else "")


class FontSet:
    """The fonts under some files and folders, drawn evenly by family so that one with 40 weights does not dominate."""

    def __init__(self, locations: Sequence[str], size: int) -> None:
        fonts = _load_fonts(locations, size) if locations else [Font(None, size)]
        self._families: dict[str, list[Font]] = {}
        for font in fonts:
            self._families.setdefault(font.family, []).append(font)
        self._family_names = sorted(self._families)
        self._fonts = sorted(fonts, key=lambda font: -len(font.characters))
        self.names = sorted(font.path.name if font.path else "built-in" for font in fonts)

    def can_draw(self, text: str) -> bool:
        return any(font.characters.issuperset(text) for font in self._fonts)

    def choose(self, text: str) -> Font:
        """A random font that has every character of the text."""
        for _ in range(8):
            font = random.choice(self._families[random.choice(self._family_names)])
            if font.characters.issuperset(text):
                return font
        return random.choice([font for font in self._fonts if font.characters.issuperset(text)])


def _load_fonts(locations: Sequence[str], size: int) -> list[Font]:
    paths: list[Path] = []
    for location in (user_path(name) for name in locations):
        if not location.exists():
            raise UserError(f"{location} does not exist. Set 'fonts' to font files or folders of them.")
        paths += [location] if location.is_file() else sorted(location.rglob("*"))
    fonts, unreadable = [], []
    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it remarks on every harmless oddity of a table
    for path in paths:
        if path.suffix.lower() in FONT_SUFFIXES:
            try:
                fonts.append(Font(path, size))
            except Exception:  # FreeType and fontTools raise many types for a damaged or bitmap-only font
                unreadable.append(path)
    if unreadable:
        logger.warning("Passing over fonts that cannot be read: %s", listed(unreadable))
    if not fonts:
        raise UserError(f"No .ttf, .otf or .ttc font was found in {listed(locations)}. Correct 'fonts'.")
    return fonts
