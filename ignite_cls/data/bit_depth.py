"""Find the range of a sensor whose values fill only part of a 16-bit file."""

from __future__ import annotations

from .images import Stored, UnreadableImage, deep_values, opened
from .samples import Samples

_SENSOR_BITS = range(8, 16)


def peak_of(stored: Stored) -> int | None:
    """The highest value of a 16-bit file. None for any other."""
    if not isinstance(stored, bytes):
        return None
    with opened(stored) as image:
        values = deep_values(image, stored)
    return None if values is None else int(values.max())


def white_level_of(samples: Samples) -> int | None:
    """The top of the fewest bits that hold the values of the 16-bit files tried. None if that is all 16."""
    real = samples.without_generated()
    peaks = _peaks(real, 200) if _peaks(real, 16) else []
    return next((2**bits - 1 for bits in _SENSOR_BITS if peaks and max(peaks) < 2**bits), None)


def _peaks(samples: Samples, count: int) -> list[int]:
    peaks = []
    for part, row in map(samples.locate, samples.spread(count)):
        try:
            peaks.append(peak_of(part.source.read(row)))
        except UnreadableImage:
            continue
    return [peak for peak in peaks if peak is not None]
