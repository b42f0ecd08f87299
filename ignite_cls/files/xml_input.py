"""Parse XML that comes from outside."""

from __future__ import annotations

from typing import Any

from ..errors import UserError, import_extra


def parse_xml(content: bytes, name: object) -> Any:
    """The root, as an element of lxml's. No entity is expanded, and nothing is fetched."""
    etree = import_extra("lxml.etree", "pages")
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False))
    except etree.XMLSyntaxError as error:
        raise UserError(f"{name}:{error.lineno}: this is not sound XML ({error.msg}). Save it again.") from None
    if (declared := root.getroottree().docinfo.internalDTD) is not None and declared.entities():
        raise UserError(f"{name} declares entities, which are not read. Save it without its DOCTYPE.")
    return root
