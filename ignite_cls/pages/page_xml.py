"""PAGE XML, from 2010 to 2019: read its lines, fill them in, and write it afresh."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np

from ..inference.text.direction import is_right_to_left
from .ground_truth import MarkedLine, MarkedPage, numbers_in, points_in, size_in
from .results import BASELINE, Line, Page
from .xml_output import as_bytes, child, etree, legal, remove, root, schema_location, spelt_points

_NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_NUMBER, _CUSTOM_NUMBER = re.compile(r"(\d{1,9})"), re.compile(r"readingOrder\s*\{\s*index:\s*(\d{1,9})")
_AFTER_THE_TEXT = ("{*}TextStyle", "{*}UserDefined", "{*}Labels")


def read(document: Any, file: str) -> list[MarkedPage]:
    pages = []
    for page in document.iterfind("{*}Page"):
        size = size_in(page.get("imageWidth"), page.get("imageHeight"), f"{file}:{page.sourceline}")
        ranks = {name: rank for rank, name in enumerate(_references(page.find("{*}ReadingOrder"), file))}
        regions = sorted(
            (each for each in page.iter("{*}*") if each.find("{*}TextLine") is not None),
            key=lambda each: next(
                (ranks[x.get("id")] for x in (each, *each.iterancestors()) if x.get("id") in ranks), len(ranks)
            ),
        )
        lines = [_line(line, file, k) for k, region in enumerate(regions) for line in _in_reading_order(region)]
        pages.append(MarkedPage(file, "page", page.get("imageFilename", ""), lines, size, element=page))
    return pages


def _in_reading_order(region: Any) -> list[Any]:
    """Its lines, by their numbers if all have one. Transkribus keeps those in ``custom``."""
    lines, numbers = region.findall("{*}TextLine"), {}
    for line in lines:
        found = _NUMBER.fullmatch(line.get("index", "")) or _CUSTOM_NUMBER.search(line.get("custom", ""))
        if not found:
            return lines
        numbers[line] = int(found[1])
    return sorted(lines, key=numbers.__getitem__)


def _by_index(elements: Sequence[Any], file: str) -> list[Any]:
    return sorted(elements, key=lambda each: numbers_in(each.get("index"), f"{file}:{each.sourceline}").sum())


def _references(group: Any, file: str) -> Iterator[str]:
    for member in () if group is None else _by_index(group.findall("{*}*"), file):
        yield from filter(None, [member.get("regionRef")])
        yield from _references(member, file)


def _line(element: Any, file: str, block: int) -> MarkedLine:
    where = f"{file}:{element.sourceline}"
    polygon, baseline = (_points(element.find(tag), where) for tag in ("{*}Coords", "{*}Baseline"))
    text = _text(element, file) or " ".join(filter(None, (_text(word, file) for word in element.iterfind("{*}Word"))))
    return MarkedLine(text, polygon, baseline, where, block, element)


def _points(element: Any, where: str) -> np.ndarray:
    """Until 2013, each point was an element."""
    if element is None:
        return np.zeros((0, 2))
    each = " ".join(f"{point.get('x')},{point.get('y')}" for point in element.iterfind("{*}Point"))
    return points_in(element.get("points", each), where)


def _text(element: Any, file: str) -> str:
    """Of several readings, that with the lowest index is the main one."""
    readings = _by_index(element.findall("{*}TextEquiv"), file)
    return (readings[0].findtext("{*}Unicode") or readings[0].findtext("{*}PlainText") or "") if readings else ""


def fill(element: Any, line: Line, page: Page, scale: np.ndarray) -> None:
    """Old words give way to the new ones, and the region's own copy of the text follows."""
    had_words = element.find("{*}Word") is not None
    remove(element.iterchildren("{*}Word"))
    _set_text(element, line.text, line.confidence)
    for word in _add_words(element, line, page, scale) if had_words else ():
        element.find("{*}TextEquiv").addprevious(word)
    if (region := element.getparent()).find("{*}TextEquiv") is not None:
        _set_text(region, "\n".join(_text(each, "") for each in region.iterfind("{*}TextLine")))


def _set_text(element: Any, text: str, confidence: float | None = None) -> None:
    """Other readings than the main one stay."""
    if readings := _by_index(element.findall("{*}TextEquiv"), ""):
        remove((main := readings[0]).iterchildren())
    else:
        main = child(element, "TextEquiv")
        if (later := next(element.iterchildren(*_AFTER_THE_TEXT), None)) is not None:
            later.addprevious(main)
    main.attrib.update({} if confidence is None else {"conf": legal(float(confidence))})
    child(main, "Unicode", text)


def _add_words(element: Any, line: Line, page: Page, scale: np.ndarray | float = 1.0) -> list[Any]:
    added = []
    for number, word in enumerate(line.words, 1):
        added.append(own := child(element, "Word", id=f"{element.get('id')}_word{number}"))
        corners = np.rint(np.divide(page.points(word.strip.outline), scale)).astype(int).tolist()
        if element.find("{*}Coords/{*}Point") is None:
            child(own, "Coords", points=spelt_points(corners))
        else:  # as until 2013
            coordinates = child(own, "Coords")
            for x, y in corners:
                child(coordinates, "Point", x=x, y=y)
        _set_text(own, word.text, word.confidence)
    return added


def document_of(page: Page) -> bytes:
    """The version of 2019."""
    document = root(_NAMESPACE, "PcGts", **schema_location(_NAMESPACE, f"{_NAMESPACE}/pagecontent.xsd"))
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    metadata = child(document, "Metadata")
    for tag, text in (("Creator", "ignite_cls"), ("Created", now), ("LastChange", now)):
        child(metadata, tag, text)
    name, (width, height), blocks = os.path.basename(page.path or ""), page.size, page.placed_blocks()
    element = child(document, "Page", imageFilename=name, imageWidth=width, imageHeight=height)
    order = child(child(element, "ReadingOrder"), "OrderedGroup", id="order") if blocks else None
    for number, lines in enumerate(blocks, 1):
        child(order, "RegionRefIndexed", index=number - 1, regionRef=f"block{number}")
        region = child(element, "TextRegion", id=f"block{number}")
        left, top, right, bottom = page.box(*(strip for _, strip in lines))
        child(region, "Coords", points=spelt_points([(left, top), (right, top), (right, bottom), (left, bottom)]))
        for count, (line, strip) in enumerate(lines, 1):
            direction = "right-to-left" if is_right_to_left(line.text) else None
            own = child(region, "TextLine", id=f"block{number}_line{count}", readingDirection=direction)
            child(own, "Coords", points=spelt_points(page.points(strip.outline)))
            child(own, "Baseline", points=spelt_points(page.points(strip.edge(BASELINE))))
            _add_words(own, line, page)
            _set_text(own, line.text, line.confidence)
        _set_text(region, "\n".join(line.text for line, _ in lines))
    etree().indent(document)
    return as_bytes(document)
