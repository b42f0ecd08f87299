"""A task's headline scores, worked out sample by sample, so that they can be given intervals."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Ratio:
    """The sum of the samples' numerators over the sum of their ``weights``."""

    numerators: np.ndarray
    weights: np.ndarray
    trials: Literal["weights", "samples", "groups"] = "samples"
    """The most that can count as independent tries: the characters of a text, its samples, or only their groups."""

    @classmethod
    def share(cls, are_hits: np.ndarray, are_counted: np.ndarray | None = None) -> Ratio:
        weights = np.ones(len(are_hits)) if are_counted is None else are_counted.astype(float)
        return cls(are_hits * weights, weights)

    @property
    def value(self) -> float:
        return float(self.numerators.sum() / self.weights.sum()) if self.weights.any() else math.nan


@dataclass(frozen=True)
class Statistic:
    """Any other score from 0 to 1. ``of`` works it out for the samples that a mask keeps."""

    of: Callable[[np.ndarray], float]
    weights: np.ndarray
    """About how much each sample counts in it."""
    trials: Literal["groups"] = "groups"

    @property
    def value(self) -> float:
        return self.of(np.ones(len(self.weights), bool))


Headline = Ratio | Statistic


class Headlines(ABC):
    shown: tuple[str, ...]
    """Those that are printed."""

    @abstractmethod
    def rows(self, part: Any) -> np.ndarray:
        """[N, K]: what the scores need of each sample, given the summary of a batch that the task's metric keeps."""

    def decided(self, rows: np.ndarray, chosen_on: np.ndarray | None = None) -> np.ndarray:
        """With the model's thresholds applied, or with those that the rows ``chosen_on`` would give it."""
        return rows

    @abstractmethod
    def scores(self, decided: np.ndarray) -> dict[str, Headline]: ...

    def are_right(self, decided: np.ndarray) -> np.ndarray:
        """Whether each sample's answer is its label."""
        scores = self.scores(decided)
        exact = scores.get("strict_acc") or scores["acc"]
        assert isinstance(exact, Ratio)
        return exact.numerators > 0

    def recall_of(self, decided: np.ndarray, label: int) -> Ratio:
        """For a task with classes."""
        raise NotImplementedError
