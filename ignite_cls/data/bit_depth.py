"""Find what a sensor's files hold: how much of 16 bits their values fill, and how many bands they have."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..images.decoding import Stored, UnreadableImage, band_values, deep_values, opened
from .samples import Samples

_SENSOR_BITS, _MOST_TRIED = range(8, 16), 20_000


def peak_of(stored: Stored) -> int | None:
    """The highest value of a 16-bit file. None for any other."""
    if not isinstance(stored, bytes):
        return None
    if (values := band_values(stored)) is not None:
        return int(np.nan_to_num(values).max()) if values.itemsize > 1 and values.max() > 1 else None
    with opened(stored) as image:
        values = deep_values(image, stored)
    return None if values is None else int(values.max())


def white_level_of(samples: Samples) -> int | None:
    """The top of the fewest bits that hold the values of the 16-bit files tried. None if that is all 16."""
    real = samples.without_generated()
    peaks = _peaks(real, 16)
    if peaks and max(peaks) < 2 ** _SENSOR_BITS[-1]:  # any brighter picture would be cut off
        peaks = _peaks(real, _MOST_TRIED)
    return next((2**bits - 1 for bits in _SENSOR_BITS if peaks and max(peaks) < 2**bits), None)


def band_count_of(samples: Samples) -> tuple[int, str]:
    """The most bands among the TIFF files tried, with that file's name. It is 0 if all are ordinary pictures."""
    real, counts = samples.without_generated(), [(0, "")]
    for part, row in map(real.locate, real.spread(32)):
        with suppress(UnreadableImage):
            if (values := band_values(part.source.read(row))) is not None:
                counts.append((values.shape[2], part.source.name(row)))
    return max(counts)


def _peaks(samples: Samples, count: int) -> list[int]:
    return [peak for peak in samples.examples(count, peak_of) if peak is not None]
