"""``novelty``: what a classifier's training pictures have in common, by which it knows others."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .versions import VERSIONS, damaged

USUAL_SHARE = 0.04
"""Of ordinary pictures, that are flagged. It leaves room below 1 in 20, since a limit is set on few pictures."""

_ARRAYS = {"mean": "<f4", "scale": "<f4", "centres": "<f2", "axes": "<f2", "discounts": "<f4"}


@dataclass(frozen=True)
class Novelty:
    """A Mahalanobis distance to the nearest class, in the features that the last layer takes (Lee et al., 2018).

    It holds only averages over several pictures, and far fewer axes than there were pictures.
    """

    mean: np.ndarray
    scale: np.ndarray
    """[D], as is ``mean``. They standardise the features."""
    centres: np.ndarray
    """[classes, D]"""
    axes: np.ndarray
    """[R, D], of unit length: the directions in which pictures of one class differ most."""
    discounts: np.ndarray
    """[R]: the share of a squared distance along each axis that does not count."""
    unit: float = 1.0
    """The distance of a typical new picture."""
    limit: float = math.inf
    """Above this score, a picture is unfamiliar."""

    def standardised(self, features: np.ndarray) -> np.ndarray:
        """A stack's tuned logits come after its features, and are left out."""
        return (features[:, : len(self.mean)] - self.mean) * self.scale

    def scores(self, features: np.ndarray) -> np.ndarray:
        """About 1 for an ordinary picture, and higher for a stranger one."""
        points, roots = self.standardised(features).astype(np.float64), np.sqrt(self.discounts)
        along = ((each @ self.axes.T) * roots for each in (points, self.centres))
        squares = _squared_distances(points, self.centres) - _squared_distances(*along)
        return np.sqrt(squares.min(axis=1).clip(min=0)) / self.unit

    def describe(self) -> dict[str, Any]:
        arrays = {name: base64.b64encode(getattr(self, name).astype(kind).tobytes()) for name, kind in _ARRAYS.items()}
        numbers = {"version": VERSIONS["novelty"], "unit": self.unit, "limit": self.limit}
        return numbers | {name: packed.decode() for name, packed in arrays.items()}

    @classmethod
    def stored_in(cls, content: Mapping[str, Any], origin: str) -> Novelty | None:
        """None for a file that has none."""
        if (entry := content.get("novelty")) is None:
            return None
        try:
            mean, scale, centres, axes, discounts = (
                np.frombuffer(base64.b64decode(entry[name]), kind).astype(np.float32) for name, kind in _ARRAYS.items()
            )
            shaped = scale.reshape(len(mean)), centres.reshape(-1, len(mean)), axes.reshape(len(discounts), len(mean))
            if not len(centres) or not float(entry["unit"]) > 0:
                raise ValueError
            return cls(mean, *shaped, discounts, float(entry["unit"]), float(entry["limit"]))
        except (KeyError, TypeError, ValueError):
            raise damaged(origin, "novelty") from None


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.square(points).sum(axis=1)[:, None] - 2 * points @ others.T + np.square(others).sum(axis=1)


def limit_for(scores: np.ndarray, share: float) -> float:
    """Which at most that share of other such pictures exceed. With too few to tell, the highest."""
    place = math.ceil(round((len(scores) + 1) * (1 - share), 9))
    return float(np.sort(scores)[min(place, len(scores)) - 1])
