"""The parts of a page, and their HTML. Jinja escapes every string, so labels and paths stay text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import jinja2


@dataclass
class Chart:
    kind: ClassVar[str] = "chart"
    title: str
    image: str
    """A data URI."""


@dataclass
class Table:
    kind: ClassVar[str] = "table"
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    is_wide: bool = False


@dataclass
class Tile:
    image: str
    truth: str
    answer: str
    detail: str
    other_image: str = ""
    """Shown beside the first."""


@dataclass
class Gallery:
    kind: ClassVar[str] = "gallery"
    title: str
    tiles: Sequence[Tile]


@dataclass
class Chapter:
    title: str
    note: str = ""
    parts: list[Chart | Table | Gallery] = field(default_factory=list)


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == value else "–"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def render(title: str, chapters: Sequence[Chapter]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = cell_text
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(title=title, chapters=chapters)


def is_our_page(path: Path) -> bool:
    """Such a file can be made again, so it may be replaced."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'<meta name="generator" content="ignite_cls">' in file.read(300)
