"""ALTO, versions 1 to 4: read its lines, fill them in, and write it afresh."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from ..errors import UserError, listed
from .ground_truth import MarkedLine, MarkedPage, numbers_in, points_in, size_in
from .results import BASELINE, Line, Page
from .xml_output import XSI, child, etree, legal, remove, root, schema_location, spelt_points

_NAMESPACE = "http://www.loc.gov/standards/alto/ns-v4#"
_SCHEMA = "http://www.loc.gov/standards/alto/v4/alto-4-2.xsd"
_UNITS_AN_INCH = {"pixel": None, "mm10": 254, "inch1200": 1200}
_SOFT_HYPHEN = "\u00ad"
_BOX = ("HPOS", "VPOS", "WIDTH", "HEIGHT")
_TEXT_PARTS = ("{*}String", "{*}SP", "{*}HYP")


def read(document: Any, file: str) -> list[MarkedPage]:
    unit = (document.findtext("{*}Description/{*}MeasurementUnit") or "pixel").strip()
    if unit not in _UNITS_AN_INCH:
        raise UserError(f"{file}: its MeasurementUnit is '{unit}'. Make it one of {listed(_UNITS_AN_INCH)}.")
    scan_name = (document.findtext("{*}Description/{*}sourceImageInformation/{*}fileName") or "").strip()
    pages = []
    for index, page in enumerate(document.iterfind("{*}Layout/{*}Page")):
        size = size_in(page.get("WIDTH"), page.get("HEIGHT"), f"{file}:{page.sourceline}")
        blocks = enumerate(page.iter("{*}TextBlock"))
        lines = [_line(line, file, number) for number, block in blocks for line in block.iterfind("{*}TextLine")]
        pages.append(MarkedPage(file, "alto", scan_name, lines, size, _UNITS_AN_INCH[unit], index, page))
    return pages


def _line(element: Any, file: str, block: int) -> MarkedLine:
    where, shape = f"{file}:{element.sourceline}", element.find("{*}Shape/{*}Polygon")
    polygon = points_in(None if shape is None else shape.get("POINTS"), where)
    if len(polygon) < 3:
        polygon = _corners([element], where)
    if not len(polygon):
        polygon = _corners(element.findall("{*}String"), where)
    # Before version 4.2 a baseline is one height, which says nothing of a slope.
    is_drawn = len(numbers_in(element.get("BASELINE"), where)) > 1
    baseline = points_in(element.get("BASELINE") if is_drawn else None, where)
    return MarkedLine(_text(element), polygon, baseline, where, block, element)


def _corners(elements: Sequence[Any], where: str) -> np.ndarray:
    """Of the box round them."""
    boxes = [numbers_in(" ".join(element.get(key, "") for key in _BOX), where) for element in elements]
    if not (whole := [box for box in boxes if len(box) == 4 and box[2:].min() > 0]):
        return np.zeros((0, 2))
    starts, sizes = np.hsplit(np.array(whole), 2)
    (left, top), (right, bottom) = starts.min(axis=0), (starts + sizes).max(axis=0)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def _text(line: Any) -> str:
    """Some writers mark each space, and others none."""
    marks_spaces, text = line.find("{*}SP") is not None, ""
    for part in line.iterchildren(*_TEXT_PARTS):
        kind, content = etree().QName(part).localname, part.get("CONTENT", "")
        if kind == "HYP":
            sign = "-" if content.isdecimal() or content in ("", _SOFT_HYPHEN) else content  # or its code, 173
            text = text.removesuffix(sign) + sign
        elif kind == "SP" or not marks_spaces:
            text = f"{text.rstrip()} {content}"
        else:
            text += content
    return text


def fill(element: Any, line: Line, page: Page, scale: np.ndarray) -> None:
    """A line that is one ``String`` stays one. Old words give way to the new ones, whose boxes differ."""
    strings = element.findall("{*}String")
    if len(strings) > 1 and line.words:
        remove(element.iterchildren(*_TEXT_PARTS))
        _add_words(element, line, page, scale)
        return
    string = strings[0] if strings else child(element, "String", **{key: element.get(key) for key in _BOX})
    remove(part for part in element.iterchildren(*_TEXT_PARTS) if part is not string)
    remove(string.iterchildren("{*}Glyph", "{*}ALTERNATIVE"))
    if len(line.words) > 1:  # the box may have been a single word's
        string.attrib.update({key: element.get(key) for key in _BOX if key in element.attrib and key in string.attrib})
    for stale in ("CC", "SUBS_CONTENT", "SUBS_TYPE"):
        string.attrib.pop(stale, None)
    string.attrib.update({"CONTENT": legal(line.text), "WC": legal(float(line.confidence))})


def _add_words(element: Any, line: Line, page: Page, scale: np.ndarray | float = 1.0) -> None:
    for number, word in enumerate(line.words):
        if number:
            child(element, "SP")
        child(element, "String", CONTENT=word.text, **_position(page.box(word.strip), scale), WC=word.confidence)


def _position(box: Sequence[int], scale: np.ndarray | float = 1.0) -> dict[str, int]:
    start, end = np.rint(np.reshape(box, (2, 2)) / scale).astype(int)
    return dict(zip(_BOX, [*start.tolist(), *(end - start).tolist()], strict=True))


def write(pages: Iterable[Page], file: BinaryIO) -> None:
    """Version 4. There must be a page."""
    first = next(pages := iter(pages))
    description = root(_NAMESPACE, "Description")
    child(description, "MeasurementUnit", "pixel")
    child(child(description, "sourceImageInformation"), "fileName", os.path.basename(first.path or ""))
    software = child(child(description, "Processing", ID="reading"), "processingSoftware")
    child(software, "softwareName", "ignite_cls")
    with etree().xmlfile(file, encoding="UTF-8") as xml:
        xml.write_declaration()
        with xml.element(f"{{{_NAMESPACE}}}alto", schema_location(_NAMESPACE, _SCHEMA), {None: _NAMESPACE, "xsi": XSI}):
            xml.write("\n", description, pretty_print=True)
            with xml.element(f"{{{_NAMESPACE}}}Layout"):
                for page in chain([first], pages):
                    xml.write("\n", _page(page), pretty_print=True)


def _page(page: Page) -> Any:
    name, (width, height) = f"page{page.index + 1}", page.size
    element = root(_NAMESPACE, "Page", ID=name, PHYSICAL_IMG_NR=page.index + 1, WIDTH=width, HEIGHT=height)
    space = child(element, "PrintSpace", **_position([0, 0, width, height]))
    for number, lines in enumerate(page.placed_blocks(), 1):
        box = page.box(*(strip for _, strip in lines))
        block = child(space, "TextBlock", ID=f"{name}_block{number}", **_position(box))
        for count, (line, strip) in enumerate(lines, 1):
            place = _position(page.box(strip)) | {"BASELINE": spelt_points(page.points(strip.edge(BASELINE)), " ")}
            own = child(block, "TextLine", ID=f"{name}_block{number}_line{count}", **place)
            child(child(own, "Shape"), "Polygon", POINTS=spelt_points(page.points(strip.outline), " "))
            _add_words(own, line, page)
            if not line.words:
                child(own, "String", CONTENT="")
    return element
