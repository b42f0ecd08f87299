"""What a model's thresholds and abstentions aim at. A model that starts from it aims at the same."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..config.schema import Config, resolve
from ..handlers.metrics.detection_scores import ThresholdSweep

CLASS_KEYS = ("positive_class", "negative_class")
RATE_KEYS = ("target_fpr", "target_precision", "target_recall")
TARGET_KEYS = (*CLASS_KEYS, *RATE_KEYS, "target_accuracy")
"""Of the ``Metric`` section."""


@dataclass(frozen=True)
class RateTarget:
    """At most one is set. With none, a threshold gives the best F1."""

    target_fpr: float | None = None
    target_precision: float | None = None
    target_recall: float | None = None

    def __post_init__(self) -> None:
        if len(self.rates) > 1:
            raise ValueError(f"a threshold can keep to one of {' and '.join(self.rates)}. Remove the other")
        for key, rate in self.rates.items():
            if not 0 <= rate <= 1:
                raise ValueError(f"{key} must be between 0 and 1")

    @property
    def rates(self) -> dict[str, float]:
        return {key: getattr(self, key) for key in RATE_KEYS if getattr(self, key) is not None}

    def threshold_of(self, sweep: ThresholdSweep) -> float:
        """In log-odds."""
        return sweep.threshold(self.target_fpr, self.target_precision, self.target_recall)


def targets_in(metric: Mapping[str, Any]) -> dict[str, Any]:
    return {key: metric[key] for key in TARGET_KEYS if metric.get(key) is not None}


def lasting_targets(metric: Mapping[str, Any], old_labels: Collection[str], labels: Collection[str]) -> dict[str, Any]:
    """Those of an earlier model's ``Metric`` section, unless the new labels make this another job."""
    targets = targets_in(metric)
    has_its_class = all(targets[key] in labels for key in CLASS_KEYS if key in targets)
    return targets if has_its_class and not set(labels).isdisjoint(old_labels) else {}


def with_targets(config: Config, targets: Mapping[str, Any]) -> Config:
    """A config that names any target, if only as null, keeps its own."""
    if not targets or config["Metric"].keys() & TARGET_KEYS:
        return config
    draft = config.copy()
    draft["Metric"].update({key: targets[key] for key in TARGET_KEYS if key in targets})
    return resolve(draft)
