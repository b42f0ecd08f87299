"""Write the pages of one input, as they are read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from . import alto, hocr, page_xml, pdf
from .ground_truth import MarkedPage
from .results import Page
from .scans import Scan
from .xml_output import as_bytes


def write(read: Iterator[tuple[Page, Scan]], format: str, path: Path, given: Sequence[MarkedPage] = ()) -> None:
    """``given`` are the pages whose lines were read. In their own format, their file comes back filled in."""
    pages = (page for page, _ in read)
    if given and all(page.format == format for page in given):
        _fill(given, read)
        documents = {page.file: page for page in given}.values()
        for marked in documents:
            (_numbered(path, marked.index) if len(documents) > 1 else path).write_bytes(as_bytes(marked.element))
    elif format == "pdf":
        pdf.write(read, path)
    elif format == "page":
        first = list(islice(pages, 2))
        for page in chain(first, pages):  # the format has one page a file
            (_numbered(path, page.index) if len(first) > 1 else path).write_bytes(page_xml.document_of(page))
    else:
        with path.open("wb") as file:
            _WRITERS[format](pages, file)


def _numbered(path: Path, index: int) -> Path:
    return path.with_stem(f"{path.stem}-{index + 1:04}")


def _fill(given: Sequence[MarkedPage], read: Iterable[tuple[Page, Scan]]) -> None:
    fill = alto.fill if given[0].format == "alto" else page_xml.fill
    for marked, (page, scan) in zip(given, read, strict=True):
        scale = marked.scale_to(*scan.size, scan.dpi)
        for old, line in zip(marked.lines, page.lines, strict=True):
            if line.strip:
                fill(old.element, line, page, scale)


def _write_text(pages: Iterable[Page], file: BinaryIO) -> None:
    """A form feed begins each later page."""
    for number, page in enumerate(pages):
        file.write(("\f" * bool(number) + "".join(f"{line.text}\n" for line in page.lines)).encode())


def _write_json(pages: Iterable[Page], file: BinaryIO) -> None:
    file.write(b"[")
    for number, page in enumerate(pages):
        text = "," * bool(number) + "\n" + json.dumps(page.record(), ensure_ascii=False)
        file.write(text.encode(errors="backslashreplace"))  # which is also JSON's way to spell a name's stray bytes
    file.write(b"\n]\n")


_WRITERS: dict[str, Callable[[Iterable[Page], BinaryIO], None]] = {
    "text": _write_text,
    "json": _write_json,
    "alto": alto.write,
    "hocr": hocr.write,
}
