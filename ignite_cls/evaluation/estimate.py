"""What to expect of a model on new data, from samples that neither trained nor chose it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.samples import SEEN
from ..errors import listed
from ..tasks.base import Task
from .intervals import with_interval

Estimate = dict[str, dict[str, Any]]
"""By score, or by class: what ``with_interval`` gives."""

RARE_SHARE = 1 / 4
"""A class is rare if it has at most this share of the largest one's samples."""
_WEAK_RECALL, _CLASSES_SHOWN = 0.8, 12


@dataclass(frozen=True)
class Outcomes:
    """Of each sample: its row, as the task's ``Headlines`` make it, and its group."""

    rows: np.ndarray
    group_ids: np.ndarray
    ids: np.ndarray | None = None
    """The samples' own, where they have any."""

    def keeping(self, is_kept: np.ndarray) -> Outcomes:
        return Outcomes(self.rows[is_kept], self.group_ids[is_kept])

    def new(self) -> Outcomes:
        return self.keeping(self.group_ids != SEEN)

    def decided_by(self, task: Task) -> Outcomes:
        """By the thresholds that it has now."""
        headlines = task.scoring.headlines()
        return Outcomes(headlines.decided(self.rows), self.group_ids) if headlines and len(self.rows) else self


def estimate_of(task: Task, decided: Outcomes, is_out_of_fold: bool = False) -> Estimate:
    """Empty if no sample is new to the model, or if the task has no headline scores."""
    headlines, new = task.scoring.headlines(), decided.new()
    if headlines is None or not len(new.rows):
        return {}
    scores = headlines.scores(new.rows)
    found = {name: with_interval(score, new.group_ids, is_out_of_fold) for name, score in scores.items()}
    return {name: each for name, each in found.items() if each}


def weak_classes(task: Task, decided: Outcomes) -> Estimate:
    """The recall of each class that is often missed or is rare, the lowest first. Unscored ones have a count of 0."""
    headlines, new, sizes = task.scoring.headlines(), decided.new(), task.class_counts.get("Train", {})
    if headlines is None or not task.is_stratified or not len(new.rows):
        return {}
    found, largest = {}, max(sizes.values(), default=0)
    for index, label in enumerate(task.labels):
        recall = headlines.recall_of(new.rows, index)
        if not recall.value >= _WEAK_RECALL or sizes.get(label, math.inf) <= RARE_SHARE * largest:
            unknown = {"value": None, "low": 0.0, "high": 1.0, "count": 0, "groups": 0}
            found[label] = with_interval(recall, new.group_ids) or unknown
    return dict(sorted(found.items(), key=lambda entry: (not entry[1]["count"], entry[1]["value"] or 0)))


def shown_scores(task: Task) -> list[str]:
    headlines = task.scoring.headlines()
    return list(dict.fromkeys([task.config.metric.main_indicator, *(headlines.shown if headlines else ())]))


def counted(figure: Mapping[str, Any], noun: str = "picture") -> str:
    groups = f" in {figure['groups']:,} group{'s' * (figure['groups'] > 1)}" * (figure["groups"] < figure["count"])
    return f"{figure['count']:,} {noun}{'s' * (figure['count'] != 1)}{groups}"


def estimate_lines(estimate: Estimate, names: Sequence[str]) -> Iterator[str]:
    for name in filter(estimate.__contains__, names):
        figure = estimate[name]
        yield "{} {value:.4f}, 95% interval {low:.4f} to {high:.4f}, from {}".format(name, counted(figure), **figure)


def class_lines(weak: Estimate) -> Iterator[str]:
    scored = {label: figure for label, figure in weak.items() if figure["count"]}
    for label, figure in list(scored.items())[:_CLASSES_SHOWN]:
        found = f"{round(figure['value'] * figure['count']):,} of {counted(figure)}"
        yield "{}: recall {value:.2f}, 95% interval {low:.2f} to {high:.2f}, found {}".format(label, found, **figure)
    if len(scored) > _CLASSES_SHOWN:
        yield f"and {len(scored) - _CLASSES_SHOWN:,} more, under weak_classes in summary.json"
    if unscored := [label for label in weak if label not in scored]:
        yield f"recall unknown, with no new picture to score: {listed(unscored, _CLASSES_SHOWN)}"
