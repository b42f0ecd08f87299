"""The data sections of a new config, and an account of them for its user."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ...config.schema import Global
from ...data.holding_out import has_groups, in_named_fold, in_share_of_groups, split
from ...data.layouts.label_choice import as_column
from ...data.layouts.reading import Reading
from ...data.layouts.splits import FoundSplits
from ...data.layouts.table_splits import fold_column, group_column
from ...data.screening import LabelCheck, screen
from ...errors import UserError, listed, one_line
from .recipe import Job, Recipe, indented, setting

_HELD_OUT_SHARE = 0.1


class StarterData:
    def __init__(self, found: FoundSplits) -> None:
        self._found, self._train = found, found.train
        self._readings = {"Train": found.train} | {role.title(): each for role, each in found.others.items()}
        self._notes = list(found.notes)
        self._holding_out: list[str] = []
        self._held_out, self._held_out_count = "", 0
        self._add_groups()
        if "Eval" not in self._readings:
            self._hold_out()

    def _set(self, title: str, **keys: Any) -> None:
        self._readings[title] = self._readings[title].with_keys(keys)

    def _add_groups(self) -> None:
        wanted = self._train.hints.group_column
        for title, reading in self._readings.items():
            if wanted and reading.table and (title == "Train" or wanted in reading.table.headings):
                reading.table.position_of(as_column(wanted, reading.table), "--group-column")
                self._set(title, group_column=as_column(wanted, reading.table))
        if not wanted and "Eval" not in self._readings and (column := group_column(self._train)):
            self._set("Train", group_column=column)

    def _hold_out(self) -> None:
        train, strata = self._readings["Train"], self._train.tag_reader or self._train.kind == "classes"
        if folds := fold_column(train):
            column, names = folds
            self._set("Train", fold_column=column)
            first = int(names[0]) if names[0].isdecimal() and str(int(names[0])) == names[0] else names[0]
            self._holding_out = [
                setting("fold", first, f"held out to choose the best model; one of {listed(names, 10)}")
            ]
            count = in_named_fold(self._readings["Train"].samples, None, first).sum()
            self._held_out = f"{count:,} of those, fold {first} of column {column}"
            self._held_out_count = int(count)
            return
        if has_groups(train.samples):
            groups = f"value of column {train.dataset['group_column']}" if train.table else "outer folder"
            try:
                count = in_share_of_groups(train.samples, _HELD_OUT_SHARE, strata).sum()
            except ValueError:
                count = 0
            if not count:
                way_out = "pass --group-column with the images' column" if train.table else "name one of them"
                raise UserError(f"No {groups} can be held out: each class needs two. Add data, or {way_out}.")
            self._held_out = f"{count:,} of those, with each {groups} on one side"
        else:
            count = len(split(train.samples, _HELD_OUT_SHARE, strata)[1])
            self._held_out = f"{count:,} of those" if count else "none, as no class has two images"
        self._held_out_count = int(count)
        if count:
            self._holding_out = [setting("split", _HELD_OUT_SHARE, "this share of Train chooses the best model")]

    def job(self) -> Job:
        counts = {title: len(reading.samples) for title, reading in self._readings.items()}
        validation = counts.get("Eval", self._held_out_count)
        return Job(self._train, max(1, counts["Train"] - self._held_out_count), validation, counts.get("Test", 0))

    def sections(self, recipe: Recipe) -> list[str]:
        loader, evaluation = f"loader: {{batch_size_per_card: {recipe.batch_size}}}", recipe.evaluation_transforms
        lines = ["Train:", *indented([*self._dataset("Train", recipe.training_transforms, recipe.dataset), loader]), ""]
        if scored := [*self._holding_out, *self._dataset("Eval", evaluation)]:
            lines += ["Eval:" if evaluation else "Eval:  # with those of Train's transforms that are not random"]
            lines += indented(scored)
        if "Test" in self._readings:
            lines += ["", "Test:  # scored once, with the best model", *indented(self._dataset("Test", ()))]
        return lines

    def _dataset(self, title: str, transforms: Sequence[str], more: Sequence[str] = ()) -> list[str]:
        lines = []
        if reading := self._readings.get(title):
            lines = [f"# Labels: {one_line(reading.evidence)}", *(setting(*entry) for entry in reading.dataset.items())]
        lines += more
        lines += ["transforms:", *indented(transforms)] if transforms else []
        return ["dataset:", *indented(lines)] if lines else []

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
            lines.append(f"{title}: {_count_of(reading)}" + ("." if title == "Train" else f", by {reading.evidence}."))
            lines += [f"Eval: {self._held_out}."] if title == "Train" and self._held_out else []
        lines.append("For example:")
        for sample in train.samples.spread(4):
            name = os.path.join(*train.samples.name(sample).split(os.sep)[-2:])
            lines.append(f"  {name} -> {train.samples.label(sample)[:60]!r}")
        return lines + self._notes


def _count_of(reading: Reading) -> str:
    screened = screen(reading.samples, LabelCheck(), is_training=True)
    examples = [example for each in screened.examples.values() for example in each]
    lost = f", and {screened.counts.total():,} entries without an image or a label ({examples[0]})" if examples else ""
    if screened.counts.total() > Global.max_lost_share * screened.read:
        lost += ". That is too many to train: mend them, or raise Global.max_lost_share"
    return f"{len(screened.samples):,} samples{lost}"
