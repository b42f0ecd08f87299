"""From the ``Train``, ``Eval`` and ``Test`` sections to their samples."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..config.schema import Config, Eval, Train, names_data
from ..config.section import Section, to_plain
from ..data import holding_out
from ..data.samples import Samples
from ..data.sources.catalogue import read_samples
from ..errors import UserError
from ..tasks.base import Task


@dataclass
class Split:
    """Samples, with the sections that say how to load them."""

    title: str
    samples: Samples
    settings: Train
    dataset: Section


@dataclass
class Splits:
    training: Split | None = None
    evaluation: dict[str, Split] = field(default_factory=dict)
    test: Split | None = None

    @property
    def training_samples(self) -> Samples | None:
        return self.training.samples if self.training else None

    @property
    def scored(self) -> list[Split]:
        return [*self.evaluation.values(), *([self.test] if self.test else [])]

    @property
    def first_samples(self) -> Samples | None:
        """Those from which labels and image sizes are learnt."""
        return next((split.samples for split in (self.training, *self.scored) if split), None)


def no_dataset(settings: Train) -> UserError:
    return settings.error("there is no dataset. Add one, such as {name: ImageFolder, data_dir: FOLDER}.")


def read_splits(config: Config, task: Task, with_training: bool = True) -> Splits:
    """``Train`` is also read where ``Eval`` is held out of it."""
    train, evaluation = config.train, config.eval

    def read(title: str, settings: Train, dataset: Section) -> Split:
        provided = {"split": "train" if settings is train else "test", "encoding": config.settings.encoding}
        samples = read_samples(dataset, provided | task.source_options())
        if settings is train:
            return Split(title, samples, settings, dataset)
        shared_transforms = (evaluation.dataset or Section()).get("transforms")
        if to_plain(dataset.get("transforms")) not in (None, to_plain(shared_transforms)):
            message = "every set is scored with Eval.dataset.transforms. List them there alone."
            raise dataset.error(message, "transforms")
        return Split(title, samples.subsampled(), settings, dataset)

    splits = Splits()
    holds_out = bool(evaluation.split) or evaluation.uses_folds
    if train.dataset and names_data(train.dataset) and (with_training or holds_out):
        splits.training = read("Train", train, train.dataset)
    if holds_out:
        if splits.training is None:
            raise evaluation.error("there is no Train.dataset to split.", _holding_key(evaluation))
        strata = task.tag_reader or task.is_stratified
        splits.training.samples, held_out = _divided(splits.training.samples, evaluation, strata)
        splits.evaluation["eval"] = Split("Eval", held_out, evaluation, splits.training.dataset)
    elif evaluation.dataset and names_data(evaluation.dataset):
        splits.evaluation["eval"] = read("Eval", evaluation, evaluation.dataset)
    sets = evaluation.sets or Section()
    for name, dataset in sets.items():
        if name in splits.evaluation:
            raise sets.error("that is the name of the main set. Choose another.", name)
        if dataset is not None:
            splits.evaluation[name] = read(f"Eval set '{name}'", evaluation, sets.child(name))
    if config.test.dataset and names_data(config.test.dataset):
        splits.test = read("Test", config.test, config.test.dataset)
    return splits


def _holding_key(evaluation: Eval) -> str:
    return "split" if evaluation.split else "folds" if evaluation.fold is None else "fold"


def _divided(samples: Samples, evaluation: Eval, stratified: holding_out.Strata) -> tuple[Samples, Samples]:
    """Those to train on, and those held out."""
    if not len(samples):
        return samples, samples  # the screening says why
    if evaluation.split and not holding_out.has_groups(samples):
        training, held_out = holding_out.split(samples, evaluation.split, stratified)
    else:
        try:
            training, held_out = samples.divided(_is_held_out(samples, evaluation, stratified))
        except ValueError as error:
            raise evaluation.error(f"{error}.", _holding_key(evaluation)) from None
    if not len(held_out):
        unit = "groups" if holding_out.has_groups(samples) else "samples"
        raise evaluation.error(f"no class has two {unit}, so none can be held out. Add data.", _holding_key(evaluation))
    return training, held_out


def _is_held_out(samples: Samples, evaluation: Eval, stratified: holding_out.Strata) -> np.ndarray:
    folds, fold = evaluation.folds, evaluation.fold
    if evaluation.split:
        return holding_out.in_share_of_groups(samples, evaluation.split, stratified)
    if holding_out.has_folds(samples):
        return holding_out.in_named_fold(samples, folds, fold)
    if folds is None:
        raise ValueError("also give Eval.folds, or the dataset's fold_column")
    if fold is not None and not (str(fold).isdecimal() and int(fold) < folds):
        raise ValueError(f"must be a number from 0 to {folds - 1}, not {fold}")
    return holding_out.in_fold(samples, folds, int(fold or 0), stratified)
