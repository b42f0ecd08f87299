"""The data on which a trained model is scored."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..config.schema import Config, resolve
from ..config.section import Section
from ..data.feeds import EvaluationSamples
from ..data.label_signs import LabelKind
from ..data.layouts.choosing import dataset_at
from ..data.layouts.reading import Hints
from ..data.sources.databases import databases_below
from ..errors import UserError
from ..experiment.feeds import FeedBuilder
from ..experiment.splits import Splits, read_splits
from ..experiment.trained_model import TrainedModel
from ..support.text_files import user_path


@dataclass(frozen=True)
class EvaluationData:
    sets: dict[str, EvaluationSamples]
    splits: Splits

    @property
    def main_set(self) -> EvaluationSamples:
        return next(iter(self.sets.values()))


def read_evaluation_data(
    trained: TrainedModel, data: str | Sequence[str] | None = None, split: str = "eval", **layout: Any
) -> EvaluationData:
    """The labelled images at ``data``, or else the Eval or Test data of the model's config.

    A list of places gives a set for each, under its own name.
    ``layout`` has the fields of ``Hints`` that the user gave.
    """
    classes = frozenset(trained.task.labels if trained.task.is_stratified else ())
    kind: LabelKind | None = "tags" if trained.task.tag_reader else None
    hints = Hints(trained.config.settings.encoding, classes=classes, kind=kind, **layout)
    config = _with_evaluation_of(trained.config, data, hints, split)
    splits = read_splits(config, trained.task, with_training=config.eval.batch_norm == "recalibrate")
    if not splits.evaluation:
        settings = config.test if split == "test" else config.eval
        raise settings.error("there is no dataset to score. Name a folder or a label file after the model.")
    builder = FeedBuilder(trained.task, trained.model, trained.runtime)
    for each in splits.scored:
        builder.screen(each, trained.pipeline, is_training=False)
    trained.task.findings.raise_errors()
    sets = {name: builder.evaluation_feed(each, trained.pipeline) for name, each in splits.evaluation.items()}
    return EvaluationData(sets, splits)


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
    common = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = [os.path.relpath(path, common) for path in paths]
    return [f"./{name}" if name in ("eval", "mean") else name for name in names]


def each_database(places: Sequence[str]) -> list[str]:
    """The LMDBs at or below each place."""
    found = {place: databases_below(user_path(place)) for place in places}
    if without := [place for place, folders in found.items() if not folders]:
        raise UserError(f"--each: there is no LMDB in {without[0]}. Name the sets one by one.")
    return [str(folder) for folders in found.values() for folder in folders]
