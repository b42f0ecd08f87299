"""Write a config that suits some data."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.label_signs import LabelKind
from ...data.layouts.reading import Hints, Reading
from ...data.layouts.splits import FoundSplits, splits_at
from ...data.synthetic.fonts import is_right_to_left
from ...errors import UserError
from ...experiment.model_file import open_model
from ...experiment.trained_model import TrainedModel
from ...models.networks import network_of
from ...models.recognition.pp_ocr import is_pp_ocr
from ...tasks.recognition.scripts import characters_of
from .classifier import classifier_recipe
from .data_sections import StarterData
from .own_model import own_model_recipe
from .recipe import indented, setting
from .recogniser import recogniser_recipe

LABELS_OF: dict[str, LabelKind] = {"classification": "classes", "multi_label": "tags", "recognition": "text"}
_LIBRARIES = ("hf:", "timm:", "torchvision:")
_START_SECONDS = 8


@dataclass(frozen=True)
class Starter:
    config: str
    dictionary: str | None
    description: str
    understanding: list[str]


def starter_for(data: Path, run_name: str, dictionary_path: Path, hints: Hints, pretrained: str | None) -> Starter:
    """``pretrained`` is a model's name, a file, a folder, 'none', or None for the best that can be had."""
    pretrained, own = named_start(pretrained)
    implied = own.task.kind if own else _task_of(pretrained)
    if implied and hints.kind and (implied == "recognition") != (hints.kind == "text"):
        raise UserError(f"{pretrained} is a model for {implied}, but --task says otherwise. Remove one of the two.")
    found = _splits_for(data, hints, None if hints.kind or not implied else LABELS_OF[implied])
    train, sections = found.train, StarterData(found)
    task, job = next(task for task, kind in LABELS_OF.items() if kind == train.kind), sections.job()
    turned = sum(map(is_right_to_left, train.labels)) if task == "recognition" else 0
    if task != "recognition":
        classes, characters = sorted(train.class_counts), None
        what = f"{len(classes):,} {train.kind}"
    else:
        characters = sorted(characters_of(train.labels, turned > 0) - {" "})
        what = f"{len(characters):,} characters"
    if own and not (characters is not None and network_of(own.model)):
        recipe = own_model_recipe(job, str(pretrained), own, characters)
    elif characters is None:
        recipe = classifier_recipe(job, classes, pretrained)
    else:
        recipe = recogniser_recipe(job, characters, pretrained)

    settings = [
        *(setting(*entry) for entry in job.task_settings.items()),
        setting("output_dir", f"output/{run_name}"),
        setting("save_epoch_step", None, "keep only the best and the latest model"),
        *([setting("encoding", hints.encoding)] if hints.encoding else []),
        *([setting("class_list_path", str(found.class_list), "a name for each number")] if found.class_list else []),
    ]
    direction = []
    if turned:
        settings.append(setting("right_to_left", True, "false if the labels are stored in the order of the page"))
        direction = [f"Direction: {turned:,} labels run from right to left, taken in reading order (right_to_left)."]
    dictionary = None
    if recipe.dictionary is not None:
        dictionary = "".join(f"{character}\n" for character in recipe.dictionary)
        settings.append(setting("character_dict_path", str(dictionary_path), "has each character of the labels"))
    description = f"{task}, {len(train.labels):,} samples, {what}"
    lines = [
        f"# {description.capitalize()}. Every other setting has a default.",
        *("Global:", *indented(settings + recipe.settings), ""),
        *(*recipe.sections, ""),
        *sections.sections(recipe),
    ]
    reason = "as --pretrained implies" if implied == task and not hints.kind else _reason_for(train)
    understanding = [
        *sections.account(f"{task}, {reason}"),
        *direction,
        f"Start: {recipe.start}.",
        f"Expected time: {_roughly(_START_SECONDS + recipe.seconds)} on this machine.",
    ]
    return Starter("\n".join(lines) + "\n", dictionary, description, understanding)


def _splits_for(data: Path, hints: Hints, implied: LabelKind | None) -> FoundSplits:
    """A pretrained classifier rules out text, but suits tags as well as classes."""
    if implied == "classes":
        with suppress(UserError):
            if (found := splits_at(data, hints)).train.kind != "text":
                return found
    return splits_at(data, replace(hints, kind=implied or hints.kind))


def named_start(name: str | None) -> tuple[str | None, TrainedModel | None]:
    """As a config spells it, from any working directory. A model file of ours is also opened."""
    if name is None or name == "none":
        return name, None
    path = os.path.abspath(os.path.expanduser(name.removeprefix("hf:")))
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
