"""From the ``Train``, ``Eval`` and ``Test`` sections to their samples."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..config.schema import Config, Train, names_data
from ..config.section import Section, to_plain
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
    """``Train`` is also read where ``Eval.split`` needs it."""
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
    if train.dataset and names_data(train.dataset) and (with_training or evaluation.split):
        splits.training = read("Train", train, train.dataset)
    if evaluation.split:
        if splits.training is None:
            raise evaluation.error("there is no Train.dataset to split.", "split")
        splits.training.samples, held_out = splits.training.samples.split(evaluation.split, task.is_stratified)
        if not len(held_out) and len(splits.training.samples):
            raise evaluation.error("no class has two samples, so none can be held out. Add data.", "split")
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
