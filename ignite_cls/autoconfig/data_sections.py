"""The data sections of a new config, and an account of them for its user."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data.grouping.groups import EVIDENCE
from ..data.grouping.record import PictureRecord
from ..data.grouping.separation import Novelty, Separator
from ..data.holding_out import Strata, has_groups, in_named_fold, in_share
from ..data.layouts.label_choice import as_column
from ..data.layouts.reading import Reading
from ..data.layouts.splits import FoundSplits
from ..data.layouts.table_splits import fold_column, group_column
from ..data.readers.table import Column
from ..data.samples import SEEN
from ..data.screening import LabelCheck, Rejection, malformed, screen
from ..data.sources.base import Source
from ..errors import UserError, listed
from .training_data import Project, TrainingData

_HELD_OUT_SHARES, _FEWEST_GROUPS = (0.1, 0.2), 3  # one or two groups say next to nothing of the others


def with_groups(found: FoundSplits) -> Reading:
    """The training data, with the column of groups that the user has named or that holding out needs."""
    train, wanted = found.train, found.train.hints.group_column
    if wanted and train.table:
        train.table.position_of(as_column(wanted, train.table), "--group-column")
        return train.with_keys({"group_column": as_column(wanted, train.table)})
    column = None if wanted or "eval" in found.others else group_column(train)
    return train.with_keys({"group_column": column}) if column else train


class DataSections:
    """It divides and counts the data as training will, so that training takes what it writes.

    Args:
        earlier: What the model that the run starts from has seen.
        holds_out: Whether a part of the training data becomes ``Eval``, where there is none.
    """

    def __init__(
        self, found: FoundSplits, project: Project, earlier: PictureRecord, max_lost_share: float, holds_out: bool
    ) -> None:
        self._found, self._train, self._project = found, found.train, project
        self._readings = {"Train": with_groups(found)} | {role.title(): each for role, each in found.others.items()}
        self._notes = list(found.notes)
        self._holding_out: dict[str, Any] = {}
        self.reasons: dict[str, str] = {}
        """For the config's comments, by dotted key."""
        self._held_out, self._held_out_count = "", 0
        self._group_the_others()
        self._strata: Strata = self._train.tag_reader or self._train.kind == "classes"
        self.separator = Separator(self._readings["Train"].samples, self._strata, earlier)
        self._counts = {"Train": self._count_of("Train", self.separator.unreadable, max_lost_share)}
        if not holds_out:
            self._note_groups()
        elif "Eval" not in self._readings:
            self._hold_out()
        for title in [title for title in self._readings if title != "Train"]:
            novelty = self.separator.compare(self._readings[title].samples)
            self._counts[title] = self._count_of(title, novelty.unreadable, max_lost_share)
            self._note_copies(title, novelty)
        self.reasons |= {
            f"{title}.dataset": f"labels: {project.shortened(each.evidence)}" for title, each in self._readings.items()
        }

    def _set(self, title: str, **keys: Any) -> None:
        self._readings[title] = self._readings[title].with_keys(keys)

    def _group_the_others(self) -> None:
        wanted = self._train.hints.group_column
        for title, reading in self._readings.items():
            if title != "Train" and wanted and reading.table and wanted in reading.table.headings:
                self._set(title, group_column=as_column(wanted, reading.table))

    def _note_groups(self) -> None:
        groups = self.separator.groups
        self._notes += f"Groups: {groups.account()}".splitlines() if groups.reasons else []

    def _hold_out(self) -> None:
        if folds := fold_column(self._readings["Train"]):
            self._hold_out_fold(*folds)
            return
        train, groups = self._readings["Train"], self.separator.groups
        self._note_groups()
        for share in _HELD_OUT_SHARES:
            is_held_out, novelty = self.separator.hold_out(partial(in_share, train.samples, share, self._strata))
            group_count = len(set(groups.ids[is_held_out]))
            if group_count >= min(_FEWEST_GROUPS, is_held_out.sum()):
                break
        count = self._held_out_count = int(is_held_out.sum())
        if has_groups(train.samples) and not count:
            what = f"value of column {train.dataset['group_column']}" if train.table else "outer folder"
            way_out = "pass --group-column with the images' column" if train.table else "name one of them"
            raise UserError(f"No {what} can be held out: each class needs two. Add data, or {way_out}.")
        if not count:
            self._held_out = "none, as no class has two images"
            return
        self._held_out = f"{count:,} of those" + f", in {group_count:,} whole groups" * bool(groups.reasons)
        self._holding_out = {"split": share, "group_by": list(EVIDENCE)}
        self._note_copies("Eval", novelty)

    def _hold_out_fold(self, column: Column, names: list[str]) -> None:
        self._set("Train", fold_column=column)
        first = int(names[0]) if names[0].isdecimal() and str(int(names[0])) == names[0] else names[0]
        self.reasons["Eval.fold"] = f"held out to choose the best model; one of {listed(names, 10)}"
        self._holding_out = {"fold": first, "group_by": list(EVIDENCE)}
        self._held_out_count = int(in_named_fold(self._readings["Train"].samples, None, first).sum())
        self._held_out = f"{self._held_out_count:,} of those, fold {first} of column {column}"

    def _note_copies(self, title: str, novelty: Novelty) -> None:
        if count := int((novelty.group_ids == SEEN).sum()):
            self._notes.append(
                f"{count:,} of the {len(novelty.group_ids):,} pictures of {title} are copies of training pictures, or "
                "of their groups. No estimate will rest on them."
            )

    def _count_of(self, title: str, is_unreadable: np.ndarray, max_lost_share: float) -> str:
        """For the user. Raises if training would refuse so many losses."""
        samples = self._readings[title].samples
        needs_label = self._train.kind == "classes" or (self._train.kind == "text" and title == "Train")
        undecodable = {(id(source), row) for source, row in samples.keeping(is_unreadable)}
        screened = screen(samples, _Soundness(undecodable, needs_label), is_training=True)
        if not (lost := screened.counts.total()):
            return f"{len(screened.samples):,} samples"
        example = next(example for each in screened.examples.values() for example in each)
        if lost == screened.read or lost > max_lost_share * screened.read:
            way_out = f", or pass --max-lost-share {math.ceil(100 * lost / screened.read) / 100:g} to do without them"
            raise UserError(
                f"{title}: {lost:,} of {screened.read:,} entries have no image or no label, such as {example}. "
                f"That is too many to pass over. Mend them{way_out * (lost < screened.read)}."
            )
        return f"{len(screened.samples):,} samples, and {lost:,} entries without an image or a label ({example})"

    def training_data(self) -> TrainingData:
        counts = {title: len(reading.samples) for title, reading in self._readings.items()}
        validation = counts.get("Eval", self._held_out_count)
        training = max(1, counts["Train"] - self._held_out_count)
        return TrainingData(self._train, training, validation, counts.get("Test", 0), self._project)

    @property
    def holds_out(self) -> bool:
        """Whether ``Eval`` is a part of the training data."""
        return bool(self._holding_out)

    def sections(self, recipe: Mapping[str, Any], trains_on_all: bool) -> dict[str, Any]:
        """``Train``, ``Eval`` and ``Test``: a recipe's own, with the data in them."""
        sections = {}
        for title in ("Train", "Eval", "Test"):
            own, reading = dict(recipe.get(title, {})), self._readings.get(title)
            if reading:
                own["dataset"] = {**reading.dataset, **own.get("dataset", {})}
            sections[title] = (self._holding_out if title == "Eval" and not trains_on_all else {}) | own
        return {title: section for title, section in sections.items() if section}

    def account(self, task: str) -> list[str]:
        train = self._train
        lines = [f"Task: {task}.", f"Labels: {train.evidence} (--layout {train.layout})."]
        lines += [f"Class names: {self._found.class_list}."] if self._found.class_list else []
        if train.kind != "text":
            counts = listed((f"{name} {count:,}" for name, count in train.class_counts.most_common()), 10)
            lines.append(f"{train.kind.title()}: {counts}.")
        if train.tag_separator:
            lines.append("Spaces part the tags, since the words recombine (tag_separator).")
        for title, reading in self._readings.items():
            lines.append(f"{title}: {self._counts[title]}" + ("." if title == "Train" else f", by {reading.evidence}."))
            lines += [f"Eval: {self._held_out}."] if title == "Train" and self._held_out else []
        lines.append("For example:")
        for sample in train.samples.spread(4):
            lines.append(f"  {train.samples.short_name(sample)} -> {train.samples.label(sample)[:60]!r}")
        return lines + self._notes


@dataclass
class _Soundness(LabelCheck):
    undecodable: set[tuple[int, int]]
    needs_label: bool

    def __call__(self, source: Source, row: int, label: str) -> Rejection | None:
        if (id(source), row) in self.undecodable:
            return malformed("it cannot be decoded")
        return malformed("its label is empty") if self.needs_label and not label.strip() else None
