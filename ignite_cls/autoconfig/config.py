"""Write a config that suits some data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config.schema import Global
from ..data.bit_depth import band_count_of
from ..data.grouping.record import PictureRecord
from ..data.label_signs import LabelKind
from ..data.layouts.reading import Dataset, Hints, Reading
from ..data.layouts.splits import FoundSplits, splits_at
from ..data.samples import Samples
from ..errors import UserError, listed
from ..experiment.loading import open_model
from ..experiment.trained_model import TrainedModel
from ..formats.pp_ocr import published_file
from ..inference.text.direction import is_right_to_left
from ..models.networks import network_of
from ..models.recognition.pp_ocr import is_pp_ocr
from ..runtime.device import choose_device
from ..tasks.classification.review import changed_by_flip
from ..tasks.recognition.scripts import characters_of
from .aims import with_aims
from .classifier import classifier_recipe
from .config_text import config_text
from .data_sections import DataSections, with_groups
from .own_model import own_model_recipe
from .recipe import Recipe
from .recogniser import recogniser_recipe
from .training_data import Project

LABELS_OF: dict[str, LabelKind] = {"classification": "classes", "multi_label": "tags", "recognition": "text"}
_LIBRARIES = ("hf:", "timm:", "torchvision:")
_START_SECONDS = 8


@dataclass(frozen=True)
class Starter:
    config: str
    dictionary: str | None
    description: str
    understanding: list[str]


def hints_of(task: str | None = None, **options: Any) -> Hints:
    """From the options that say how to read the data."""
    if task is not None and task not in LABELS_OF:
        raise UserError(f"There is no task '{task}'. Choose among {listed(LABELS_OF)}.")
    return Hints(kind=LABELS_OF.get(task or ""), **options)


def starter_for(
    place: Path, project: Project, run_name: str, dictionary_path: Path, hints: Hints, pretrained: Sequence[str]
) -> Starter:
    planner = Planner(place, project, hints, pretrained)
    return planner.starter(planner.usual_recipe(), f"output/{run_name}", dictionary_path)


class Planner:
    """Reads the data once, and then makes a config of any recipe.

    Args:
        starts: A model's name, a file, a folder or 'none'. Among several published recognisers, the labels' letters
            decide. Without any, it is the best that can be had.
        cross_validates: Whether a classifier can do without held-out data.
        extend: Given the training data that is found, a ``MixedDataSet`` of it and more, if there is more.
    """

    def __init__(
        self,
        place: Path,
        project: Project,
        hints: Hints,
        starts: Sequence[str] = (),
        cross_validates: bool = False,
        extend: Callable[[Reading], Dataset | None] | None = None,
    ) -> None:
        named = [*map(named_start, starts)]
        self._starts = [name for name, _ in named]
        pretrained, own = named[0] if named else (None, None)
        if len(named) > 1 and (others := [name for name in self._starts if not reads_text(name)]):
            raise UserError(f"{others[0]} cannot be combined with other starts. Name it alone.")
        if own and hints.bands:
            raise UserError(f"{pretrained} brings its own way of reading images. Leave out --bands.")
        implied = own.task.kind if own else _task_of(pretrained)
        if implied and hints.kind and (implied == "recognition") != (hints.kind == "text"):
            raise UserError(f"{pretrained} is a model for {implied}, but --task says otherwise. Remove one of the two.")
        found = _splits_for(place, hints, None if hints.kind or not implied else LABELS_OF[implied])
        as_found = found.train
        if extend and (mixed := extend(with_groups(found))):
            settled = replace(found.train.hints, kind=found.train.kind)
            found = replace(found, train=replace(found.train, dataset=mixed, hints=settled, table=None))
        train = found.train
        if not own:  # which brings its own choice
            _check_bands(train)
        self._found, self._hints, self._pretrained, self._own = found, hints, pretrained, own
        self.task = next(task for task, kind in LABELS_OF.items() if kind == train.kind)
        self._reason = "as --pretrained implies" if implied == self.task and not hints.kind else _reason_for(as_found)
        is_text, earlier = self.task == "recognition", (own.pictures if own else None) or PictureRecord()
        self.sections = DataSections(found, project, earlier, hints.max_lost_share, is_text or not cross_validates)
        self.data = self.sections.training_data()
        self._turned = sum(map(is_right_to_left, train.labels)) if is_text else 0
        self.classes = [] if is_text else sorted(train.class_counts)
        self._characters = sorted(characters_of(train.labels, self._turned > 0) - {" "}) if is_text else None

    @property
    def description(self) -> str:
        train, characters = self._found.train, self._characters
        what = f"{len(self.classes):,} {train.kind}" if characters is None else f"{len(characters):,} characters"
        return f"{self.task}, {len(train.labels):,} samples, {what}"

    @property
    def all_samples(self) -> list[Samples]:
        """Of each split."""
        return [reading.samples for reading in (self._found.train, *self._found.others.values())]

    def account(self) -> list[str]:
        """For the user: how the data was understood."""
        lines = self.sections.account(f"{self.task}, {self._reason}")
        direction = f"{self._turned:,} labels run from right to left, taken in reading order (right_to_left)"
        return lines + [f"Direction: {direction}."] * bool(self._turned)

    def usual_recipe(self, seconds: float | None = None) -> Recipe:
        """Chosen by rule, for about so much time."""
        data, own, characters = replace(self.data, seconds=seconds), self._own, self._characters
        if own and not (characters is not None and network_of(own.model)):
            recipe = own_model_recipe(data, str(self._pretrained), own, characters)
        elif characters is None:
            recipe = classifier_recipe(data, self.classes, self._pretrained)
        else:
            recipe = recogniser_recipe(data, characters, self._starts)
        return with_aims(recipe.for_gpu(data.training) if choose_device("auto").type == "cuda" else recipe, data, own)

    def config(self, recipe: Recipe, output_dir: str, dictionary_path: Path | None = None) -> dict[str, Any]:
        hints, class_list = self._hints, self._found.class_list
        settings = {**self.data.task_settings, "output_dir": output_dir, "save_epoch_step": None}
        needed = {
            "encoding": hints.encoding,
            "max_lost_share": None if hints.max_lost_share == Global.max_lost_share else hints.max_lost_share,
            "trust_labels": bool(self._found.train.signs) or None,
            "class_list_path": class_list and str(class_list),
            "right_to_left": bool(self._turned) or None,
            "character_dict_path": None if recipe.dictionary is None else str(dictionary_path),
        }
        settings |= {key: value for key, value in needed.items() if value is not None}
        own = recipe.sections()
        config = {key: each for key, each in own.items() if key not in ("Train", "Eval")} | self.sections.sections(
            own, recipe.trains_on_all
        )
        return config | {"Global": settings | config["Global"]}

    def starter(self, recipe: Recipe, output_dir: str, dictionary_path: Path | None = None) -> Starter:
        signs = "; ".join(self._found.train.signs)
        reasons = self.sections.reasons | {"Global.trust_labels": f"as --layout and --task say, though {signs}"}
        if directed := changed_by_flip(self.classes):
            reasons["Train.dataset.transforms"] = (
                f"no RandomHorizontalFlip: a mirror image would change {listed(directed, 3)}"
            )
        config = self.data.project.spelt(self.config(recipe, output_dir, dictionary_path))
        understanding = [
            *self.account(),
            *recipe.notes,
            f"Start: {recipe.start}.",
            f"Expected time: {_roughly(_START_SECONDS + recipe.seconds)} on this machine.",
        ]
        dictionary = None if recipe.dictionary is None else "".join(f"{each}\n" for each in recipe.dictionary)
        text = config_text(self.description.capitalize(), config, reasons)
        return Starter(text, dictionary, self.description, understanding)


def _check_bands(train: Reading) -> None:
    (count, example), wanted = band_count_of(train.samples), train.hints.bands
    if wanted and not count:
        raise UserError("--bands is for TIFF files with more than three bands, and these are ordinary pictures.")
    if max(wanted or [0]) > count or (count > 3 and not wanted):
        raise UserError(
            f"{example} has {count} bands, and a model takes three. Choose them with --bands, counting from 1: "
            f"--bands 1,2,3 for the first three, --bands {count},1,2 to include the last, or one alone."
        )


def _splits_for(data: Path, hints: Hints, implied: LabelKind | None) -> FoundSplits:
    """A pretrained classifier rules out text, but suits tags as well as classes."""
    if implied == "classes":
        with suppress(UserError):
            if (found := splits_at(data, hints)).train.kind != "text":
                return found
    return splits_at(data, replace(hints, kind=implied or hints.kind))


def named_start(name: str) -> tuple[str, TrainedModel | None]:
    """As a config spells it, from any working directory. A model file of ours is also opened."""
    if name == "none":
        return name, None
    path = os.path.abspath(os.path.expanduser(name.removeprefix("hf:")))
    if (file := published_file(Path(path))) != Path(path):
        return str(file), None
    if os.path.isdir(path):
        return f"hf:{path}", None
    if name.startswith(_LIBRARIES):
        return name, None
    if name.endswith(".onnx"):
        return path, None
    if os.path.isfile(path) or name.endswith((".pth", ".pt", ".safetensors")):
        return path, open_model(path, [], False)
    if "/" not in name:
        raise UserError(
            f"--pretrained: '{name}' is no file. Name a model as hf:OWNER/NAME, timm:NAME or torchvision:NAME."
        )
    return f"hf:{name}", None


def reads_text(pretrained: str) -> bool:
    """Of a published model."""
    return _task_of(pretrained) == "recognition"


def _task_of(pretrained: str | None) -> str | None:
    if pretrained is None or pretrained == "none":
        return None
    return "recognition" if is_pp_ocr(pretrained) else "classification"


def _roughly(seconds: float) -> str:
    if seconds < 100:
        return f"about {max(10, round(seconds, -1)):.0f} seconds"
    return f"about {seconds / 60:.0f} minutes" if seconds < 6000 else f"about {seconds / 3600:.0f} hours"


def _reason_for(train: Reading) -> str:
    if train.hints.kind:
        return "as --task says"
    if train.kind == "tags":
        return "as images have several labels, or none; --task changes that"
    width, height = np.median(train.sizes, axis=0)
    seen = f"{len(set(train.labels)):,} different labels on images of about {width:.0f} x {height:.0f}"
    return f"going by {seen}; --task changes that"
