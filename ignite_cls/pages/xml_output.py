"""Build XML. Text is escaped by the library."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import import_extra

XSI = "http://www.w3.org/2001/XMLSchema-instance"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def etree() -> Any:
    return import_extra("lxml.etree", "pages")


def legal(value: object) -> str:
    """XML cannot hold control characters, not even escaped."""
    return _NOT_IN_XML.sub("\ufffd", f"{value:.4f}" if isinstance(value, float) else str(value))


def schema_location(namespace: str, schema: str) -> dict[str, str]:
    """The attribute by which importers choose the schema to validate with."""
    return {f"{{{XSI}}}schemaLocation": f"{namespace} {schema}"}


def root(namespace: str, tag: str, /, **attributes: object) -> Any:
    values = {key: legal(value) for key, value in attributes.items()}
    return etree().Element(f"{{{namespace}}}{tag}", values, nsmap={None: namespace})


def child(parent: Any, tag: str, text: object = None, /, **attributes: object) -> Any:
    """In its parent's namespace, and without the attributes that are None."""
    values = {key: legal(value) for key, value in attributes.items() if value is not None}
    element = etree().SubElement(parent, etree().QName(etree().QName(parent).namespace, tag), values)
    element.text = None if text is None else legal(text)
    return element


def remove(elements: Iterable[Any]) -> None:
    for element in list(elements):
        element.getparent().remove(element)


def spelt_points(points: Sequence[Sequence[int]], between: str = ",") -> str:
    return " ".join(f"{x}{between}{y}" for x, y in points)


def as_bytes(element: Any) -> bytes:
    """The whole document that it belongs to, with its comments and its spacing."""
    return etree().tostring(element.getroottree(), encoding="UTF-8", xml_declaration=True) + b"\n"
