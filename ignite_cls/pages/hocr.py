"""hOCR 1.2, as XHTML."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from ..inference.text.direction import is_right_to_left
from .results import Page
from .xml_output import child, etree, root

_NAMESPACE = "http://www.w3.org/1999/xhtml"
_CAPABILITIES = "ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_wconf"


def write(pages: Iterable[Page], file: BinaryIO) -> None:
    head = root(_NAMESPACE, "head")
    child(head, "title", "")
    child(head, "meta", **{"http-equiv": "Content-Type", "content": "text/html; charset=utf-8"})
    child(head, "meta", name="ocr-system", content="ignite_cls")
    child(head, "meta", name="ocr-capabilities", content=_CAPABILITIES)
    with etree().xmlfile(file, encoding="UTF-8") as xml:
        xml.write_declaration()
        xml.write_doctype("<!DOCTYPE html>")
        with xml.element(f"{{{_NAMESPACE}}}html", nsmap={None: _NAMESPACE}):
            xml.write("\n", head, "\n")
            with xml.element(f"{{{_NAMESPACE}}}body"):
                for page in pages:
                    xml.write(_page(page), "\n")


def _bbox(box: Sequence[int]) -> str:
    return "bbox {} {} {} {}".format(*box)


def _part(parent: Any, tag: str, kind: str, title: str, text: str = "", **attributes: object) -> Any:
    element = child(parent, tag, text, **{"class": kind}, title=title, **attributes)
    element.tail = " " if kind == "ocrx_word" else "\n"
    return element


def _page(page: Page) -> Any:
    name = os.path.basename(page.path or "").replace("\\", "\\\\").replace('"', '\\"')
    title = f'image "{name}"; {_bbox([0, 0, *page.size])}; ppageno {page.index}'
    element = root(_NAMESPACE, "div", **{"class": "ocr_page"}, id=f"page_{page.index + 1}", title=title)
    element.text = "\n"
    for lines in page.placed_blocks():
        box = _bbox(page.box(*(strip for _, strip in lines)))
        paragraph = _part(_part(element, "div", "ocr_carea", box), "p", "ocr_par", box)
        for line, strip in lines:
            direction = "rtl" if is_right_to_left(line.text) else None
            own = _part(paragraph, "span", "ocr_line", _bbox(page.box(strip)), dir=direction)
            for word in line.words:
                title = f"{_bbox(page.box(word.strip))}; x_wconf {round(100 * word.confidence)}"
                _part(own, "span", "ocrx_word", title, word.text)
    return element
