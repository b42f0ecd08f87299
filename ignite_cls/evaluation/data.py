"""The data on which a trained model is scored."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..config.schema import Config, resolve
from ..config.section import Section
from ..data.feeds import EvaluationSamples
from ..data.grouping.fingerprints import file_digests
from ..data.grouping.record import PictureRecord
from ..data.grouping.separation import Separator
from ..data.label_signs import LabelKind
from ..data.layouts.choosing import dataset_at
from ..data.layouts.reading import Hints
from ..data.samples import SEEN, Samples
from ..data.sources.databases import databases_below
from ..errors import UserError
from ..experiment.feeds import FeedBuilder
from ..experiment.separating import (
    compare,
    find_held_out,
    hold_out,
    holding_out_settings,
    separate_as_first_released,
    separator_for,
)
from ..experiment.splits import Split, Splits, read_splits
from ..experiment.trained_model import TrainedModel
from ..support.console import without_notices
from ..support.text_files import user_path

_MOST_PICTURES_READ_AGAIN = 10_000  # a record has two digests for each


@dataclass(frozen=True)
class EvaluationData:
    sets: dict[str, EvaluationSamples]
    splits: Splits
    with_copies: EvaluationSamples | None = None
    """The whole of the main set, where its pictures that are not new to the model were left out."""

    @property
    def main_set(self) -> EvaluationSamples:
        return next(iter(self.sets.values()))


def read_evaluation_data(
    trained: TrainedModel,
    data: str | Sequence[str] | None = None,
    split: str = "eval",
    only_new: bool = False,
    **layout: Any,
) -> EvaluationData:
    """The labelled images at ``data``, or else the Eval or Test data of the model's config.

    A list of places gives a set for each, under its own name. ``layout`` has the fields of ``Hints`` that the user
    gave. The pictures that are not new to the model are marked ``SEEN``. They are left out of its own Eval data, as
    in training, and with ``only_new`` out of any.
    """
    classes = frozenset(trained.task.labels if trained.task.is_stratified else ())
    kind: LabelKind | None = "tags" if trained.task.tag_reader else None
    hints = Hints(trained.config.settings.encoding, classes=classes, kind=kind, **layout)
    config = _with_evaluation_of(trained.config, data, hints, split)
    splits = read_splits(config, trained.task, with_training=config.eval.batch_norm == "recalibrate")
    if config.eval.holds_out:
        _hold_out_again(splits, trained)
    if splits.validation is None:
        settings = config.test if split == "test" else config.eval
        raise settings.error("there is no dataset to score. Name a folder or a label file after the model.")
    own_title = None if data is not None else "Test" if split == "test" else splits.validation.title
    _mark_seen(list(splits.evaluation.values())[config.eval.holds_out :], trained, own_title)
    if only_new and len(splits.validation.samples) and (splits.validation.samples.group_ids() == SEEN).all():
        raise UserError("The model has learnt from all these pictures, or from copies of them. Name others as DATA.")
    if only_new or (data is None and split != "test"):
        splits.validation.keep_only_new()
    builder = FeedBuilder(trained.task, trained.model, trained.runtime)
    for each in splits.scored:
        builder.screen(each, trained.pipeline, is_training=False)
    trained.task.findings.raise_errors()
    if config.eval.holds_out and trained.pictures is None:
        _refuse_another_split(builder.digests["Eval"], trained)
    sets = {name: builder.evaluation_feed(each, trained.pipeline) for name, each in splits.evaluation.items()}
    with_copies = builder.whole_feed(splits.validation, trained.pipeline) if splits.validation.whole else None
    return EvaluationData(sets, splits, with_copies)


def _hold_out_again(splits: Splits, trained: TrainedModel) -> None:
    task, record = trained.task, trained.pictures
    if record is None and (trained.data_digests or trained.scores):
        separate_as_first_released(splits, task)
        return
    training = splits.to_hold_out_of(task.config.eval).samples
    stored = record.sets.get("Eval") if record else None
    is_same = stored is not None and stored.holding_out == holding_out_settings(task.config)
    chosen = find_held_out(training, stored) if stored and is_same else None
    if chosen is None or not len(chosen.positions):
        chosen = hold_out(training, task, separator_for(training, task, record or PictureRecord()))
    splits.hold_out(chosen, task.config.eval)


def _refuse_another_split(digests: Mapping[str, Any], trained: TrainedModel) -> None:
    """A file of release 0.1.0 has a digest of its split, but cannot tell which pictures it learnt from."""
    if trained.data_digests.get("Eval", digests)["labels"] != digests["labels"]:
        raise UserError(
            "The data or the split has changed since this model was trained, so the held-out part would now have "
            "pictures that it learnt from. Name others as DATA."
        )


def _mark_seen(splits: Sequence[Split], trained: TrainedModel, own_title: str | None) -> None:
    """``own_title`` is that under which the model's file may have the first of them."""
    record = trained.pictures or PictureRecord()

    @cache
    def separator() -> Separator:
        found = separator_for(_training_data(trained, record), trained.task, record)
        found.keep_only_seen()
        return found

    for split in splits:
        stored = record.sets.get(own_title or "") if split is splits[0] else None
        if stored is None or stored.holding_out or not np.array_equal(file_digests(split.samples), stored.files):
            stored = compare(split, trained.task, separator())
        split.samples = split.samples.with_group_ids(stored.group_ids)


def _training_data(trained: TrainedModel, record: PictureRecord) -> Samples:
    """Digests tell only exact copies. Near ones take the training pictures, where those are few and still there."""
    if 0 < len(record.seen) <= 2 * _MOST_PICTURES_READ_AGAIN:
        with suppress(UserError), without_notices():
            config = _with_evaluation_of(trained.config, [], Hints(), "eval")
            training = read_splits(config, trained.task).training
            if training and len(training.samples) <= 2 * _MOST_PICTURES_READ_AGAIN:
                return training.samples
    return Samples([])


def _with_evaluation_of(config: Config, data: str | Sequence[str] | None, hints: Hints, split: str) -> Config:
    """The config with the data to score under ``Eval``, and no ``Test``."""
    draft = config.copy()
    evaluation, test = draft["Eval"], draft["Test"]

    def section(place: str) -> Section:
        return Section.of(dataset_at(user_path(place), hints, "test" if split == "test" else None), place, "DATA")

    if isinstance(data, str):
        evaluation.update(split=None, folds=None, fold=None, sets=None, dataset=section(data))
    elif data is not None:
        sets = Section()
        sets.update((name, section(place)) for name, place in zip(_names_of(data), data, strict=True))
        evaluation.update(split=None, folds=None, fold=None, sets=sets, dataset=None)
    elif split == "test":
        evaluation.update(split=None, folds=None, fold=None, sets=None, dataset=test["dataset"], loader=test["loader"])
    test["dataset"] = None
    return resolve(draft)


def _names_of(places: Sequence[str]) -> list[str]:
    """What tells their paths apart."""
    paths = [os.path.abspath(user_path(place)) for place in places]
    if repeated := [place for place, path in zip(places, paths, strict=True) if paths.count(path) > 1]:
        raise UserError(f"{repeated[0]} is named twice. Name it once.")
    common = os.path.commonpath([os.path.dirname(path) for path in paths] or [""])
    names = [os.path.relpath(path, common) for path in paths]
    return [f"./{name}" if name in ("eval", "mean") else name for name in names]


def each_database(places: Sequence[str]) -> list[str]:
    """The LMDBs at or below each place."""
    found = {place: databases_below(user_path(place)) for place in places}
    if without := [place for place, folders in found.items() if not folders]:
        raise UserError(f"--each: there is no LMDB in {without[0]}. Name the sets one by one.")
    return [str(folder) for folders in found.values() for folder in folders]
