"""95% confidence intervals: how far a score would move on another sample of this size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

Interval = tuple[float, float]

_RESAMPLES = 200


def wilson(share: float, count: int) -> Interval:
    """Wilson's interval of a share of ``count`` samples."""
    from scipy.stats import binomtest  # its import takes half a second

    low, high = binomtest(round(share * count), count).proportion_ci(method="wilson")
    return float(low), float(high)


def bootstrap(score: Callable[[np.ndarray], Mapping[str, float]], count: int) -> dict[str, Interval]:
    """Percentile intervals. ``score`` takes the positions of a resample."""
    rng = np.random.default_rng(0)
    resamples = [score(rng.integers(count, size=count)) for _ in range(_RESAMPLES)]
    values = {name: [scores[name] for scores in resamples if not math.isnan(scores[name])] for name in resamples[0]}
    return {name: (float(np.percentile(v, 2.5)), float(np.percentile(v, 97.5))) for name, v in values.items() if v}
