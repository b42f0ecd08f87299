"""The data on which a trained model is scored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..config.schema import Config, resolve
from ..config.section import Section
from ..data.feeds import EvaluationSamples
from ..data.layouts.choosing import dataset_at
from ..data.layouts.reading import Hints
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
    trained: TrainedModel, data: str | None = None, split: str = "eval", **layout: Any
) -> EvaluationData:
    """The labelled images at ``data``, or else the Eval or Test data of the model's config.

    ``layout`` has the fields of ``Hints`` that the user gave.
    """
    classes = frozenset(trained.task.labels if trained.task.is_stratified else ())
    hints = Hints(trained.config.settings.encoding, classes=classes, **layout)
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


def _with_evaluation_of(config: Config, data: str | None, hints: Hints, split: str) -> Config:
    """The config with the data to score under ``Eval``, and no ``Test``."""
    draft = config.copy()
    evaluation, test = draft["Eval"], draft["Test"]
    if data is not None:
        dataset = dataset_at(user_path(data), hints, "test" if split == "test" else None)
        evaluation.update(split=None, folds=None, fold=None, sets=None, dataset=Section.of(dataset, data, "DATA"))
    elif split == "test":
        evaluation.update(split=None, folds=None, fold=None, sets=None, dataset=test["dataset"], loader=test["loader"])
    test["dataset"] = None
    return resolve(draft)
