"""95% confidence intervals: how far a score would move on another sample of this size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

Interval = tuple[float, float]

_Z = 1.959963984540054
_RESAMPLES = 200


def wilson(share: float, count: int) -> Interval:
    centre = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    return (centre - reach) / (1 + _Z**2 / count), (centre + reach) / (1 + _Z**2 / count)


def bootstrap(score: Callable[[np.ndarray], Mapping[str, float]], count: int) -> dict[str, Interval]:
    """Percentile intervals. ``score`` takes the positions of a resample."""
    rng = np.random.default_rng(0)
    resamples = [score(rng.integers(count, size=count)) for _ in range(_RESAMPLES)]
    values = {name: [scores[name] for scores in resamples if not math.isnan(scores[name])] for name in resamples[0]}
    return {name: (float(np.percentile(v, 2.5)), float(np.percentile(v, 97.5))) for name, v in values.items() if v}
