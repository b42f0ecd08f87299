"""What a ground-truth file says of a page, whatever its format."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import UserError

FORMATS = {"page": "PAGE XML", "alto": "ALTO", "ppocr": "PPOCRLabel", "icdar": "ICDAR quadrilaterals"}
"""Where a scan has several that are equally near, the earlier is used."""

_ILLEGIBLE = "###"
_MOST_POINTS, _LARGEST_COORDINATE = 100_000, 1e7
_LEAST_LIKENESS = 0.95
"""Of two scales. A scan that was only resized has the same one in both directions."""


@dataclass(eq=False)
class MarkedLine:
    text: str
    polygon: np.ndarray
    """[N, 2], in the file's own units. It may be empty, like the baseline."""
    baseline: np.ndarray
    where: str
    """The file and its line, for messages."""
    block: int = 0
    element: Any = None
    """In an XML file."""

    def __post_init__(self) -> None:
        self.text = unicodedata.normalize("NFC", " ".join(self.text.splitlines()).strip())

    @property
    def is_transcribed(self) -> bool:
        return self.text not in ("", _ILLEGIBLE)


@dataclass(eq=False)
class MarkedPage:
    file: str
    format: str
    scan_name: str
    """As the file has it. Empty if it has none."""
    lines: list[MarkedLine] = field(default_factory=list)
    size: tuple[float, float] | None = None
    """The width and height that the coordinates were made for."""
    units_an_inch: float | None = None
    """None for pixels."""
    index: int = 0
    """Among the pages of its scan."""
    element: Any = None
    """In an XML file."""

    @property
    def words(self) -> list[str]:
        """Of its transcribed lines."""
        return [word for line in self.lines if line.is_transcribed for word in line.text.split()]

    def without_elements(self) -> MarkedPage:
        """A copy that does not keep the XML document alive."""
        return replace(self, element=None, lines=[replace(line, element=None) for line in self.lines])

    def scale_to(self, width: int, height: int, dpi: tuple[float, float] | None) -> np.ndarray:
        """Pixels of the scan for each unit, along x and y."""
        if self.size is None:
            if self.units_an_inch and not dpi:
                raise UserError(f"{self.file} is not in pixels, and has no page size. Give Page a WIDTH and a HEIGHT.")
            return np.divide(dpi, self.units_an_inch) if self.units_an_inch and dpi else np.ones(2)
        scale = np.divide((width, height), self.size)
        if scale.min() < _LEAST_LIKENESS * scale.max():
            raise UserError(
                f"{self.file} is for a page of {self.size[0]:g} x {self.size[1]:g}, but its scan has another shape: "
                f"{width} x {height}. Was it cropped, or turned, if only by its EXIF tag? "
                "Use the scan as it was when the lines were drawn."
            )
        return scale


def numbers_in(text: str | None, where: str) -> np.ndarray:
    """Parted by commas or spaces."""
    try:
        numbers = np.array((text or "").replace(",", " ").split(), float)
    except ValueError:
        numbers = np.array([np.nan])
    if len(numbers) > 2 * _MOST_POINTS or not (np.abs(numbers) < _LARGEST_COORDINATE).all():
        raise UserError(f"{where}: '{(text or '')[:40]}' are no coordinates. Correct them.")
    return numbers


def points_in(text: str | None, where: str) -> np.ndarray:
    """[N, 2]."""
    if len(numbers := numbers_in(text, where)) % 2:
        raise UserError(f"{where}: its {len(numbers)} coordinates do not make pairs. Correct them.")
    return numbers.reshape(-1, 2)


def size_in(width: str | None, height: str | None, where: str) -> tuple[float, float] | None:
    """None if one is missing or 0."""
    size = numbers_in(f"{width or 0} {height or 0}", where)
    return (float(size[0]), float(size[1])) if len(size) == 2 and size.min() > 0 else None
