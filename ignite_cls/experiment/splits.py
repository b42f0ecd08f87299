"""From the ``Train``, ``Eval`` and ``Test`` sections to their samples."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..config.schema import Config, Eval, Train, names_data
from ..config.section import Section, to_plain
from ..data.grouping.record import ScoredSet
from ..data.holding_out import has_groups
from ..data.samples import SEEN, Samples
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
    whole: Samples | None = None
    """With the samples that were held out of it, or left out as not new."""

    @property
    def set_aside(self) -> int:
        return len(self.whole) - len(self.samples) if self.whole else 0

    def keep_only_new(self) -> None:
        """Unless none is."""
        is_new = self.samples.group_ids() != SEEN
        if is_new.any() and not is_new.all():
            self.whole, self.samples = self.samples, self.samples.keeping(is_new)


@dataclass
class Splits:
    training: Split | None = None
    evaluation: dict[str, Split] = field(default_factory=dict)
    test: Split | None = None

    @property
    def training_samples(self) -> Samples | None:
        return self.training.samples if self.training else None

    @property
    def validation(self) -> Split | None:
        """The set that chooses the best model."""
        return next(iter(self.evaluation.values()), None)

    def to_hold_out_of(self, evaluation: Eval) -> Split:
        if self.training is None:
            raise evaluation.error("there is no Train.dataset to split.", evaluation.holding_key)
        return self.training

    def hold_out(self, chosen: ScoredSet, evaluation: Eval) -> None:
        """Move those samples from ``training`` to the first evaluation set."""
        training = self.to_hold_out_of(evaluation)
        whole = training.whole = training.samples
        if len(whole) and not len(chosen.positions):
            unit = "groups" if has_groups(whole) else "samples"
            raise evaluation.error(
                f"no class has two {unit}, so none can be held out. Add data.", evaluation.holding_key
            )
        training.samples, held_out = whole.divided(np.isin(np.arange(len(whole)), chosen.positions))
        split = Split("Eval", held_out.with_group_ids(chosen.group_ids), evaluation, training.dataset)
        self.evaluation = {"eval": split, **self.evaluation}

    @property
    def scored(self) -> list[Split]:
        return [*self.evaluation.values(), *([self.test] if self.test else [])]

    @property
    def samples_to_try(self) -> Samples | None:
        """Those that a new model is best shown on."""
        return self.validation.samples if self.validation else self.training_samples

    @property
    def first_samples(self) -> Samples | None:
        """Those from which labels and image sizes are learnt."""
        return next((split.samples for split in (self.training, *self.scored) if split), None)


def no_dataset(settings: Train) -> UserError:
    return settings.error("there is no dataset. Add one, such as {name: ImageFolder, data_dir: FOLDER}.")


def read_splits(config: Config, task: Task, with_training: bool = True) -> Splits:
    """As the config names them, with nothing held out yet. ``Train`` is also read where ``Eval`` is a part of it."""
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
    if train.dataset and names_data(train.dataset) and (with_training or evaluation.holds_out):
        splits.training = read("Train", train, train.dataset)
    if evaluation.dataset and names_data(evaluation.dataset):
        splits.evaluation["eval"] = read("Eval", evaluation, evaluation.dataset)
    sets = evaluation.sets or Section()
    for name, dataset in sets.items():
        if name in splits.evaluation or (name == "eval" and evaluation.holds_out):
            raise sets.error("that is the name of the main set. Choose another.", name)
        if dataset is not None:
            splits.evaluation[name] = read(f"Eval set '{name}'", evaluation, sets.child(name))
    if config.test.dataset and names_data(config.test.dataset):
        splits.test = read("Test", config.test, config.test.dataset)
    return splits
