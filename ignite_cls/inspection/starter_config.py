"""Write a config that suits some data."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config.section import Section
from ..data.bit_depth import white_level_of
from ..data.label_signs import LabelKind
from ..data.layouts.reading import Hints, Reading
from ..data.layouts.splits import splits_at
from ..data.transforms.turning import TURNED_FROM
from ..errors import UserError, listed
from ..models.classifiers import published_weights
from ..tasks.classification.review import ELONGATED, changed_by_flip, elongations
from ..tasks.recognition.screening import frames_needed, share_of_vertical_text
from .starter_data import BATCH_SIZE, StarterData, indented, setting

logger = logging.getLogger(__name__)

LABELS_OF: dict[str, LabelKind] = {"classification": "classes", "recognition": "text"}
_PHOTO_MODELS = ("timm:resnet18.a1_in1k", "torchvision:resnet18")


@dataclass(frozen=True)
class Starter:
    config: str
    dictionary: str | None
    description: str
    understanding: list[str]


@dataclass(frozen=True)
class _Recipe:
    """Lines of the config."""

    settings: list[str]
    sections: list[str]
    training_transforms: list[str]
    evaluation_transforms: list[str]


def starter_for(data: Path, run_name: str, dictionary_path: Path, hints: Hints) -> Starter:
    found = splits_at(data, hints)
    train, sections = found.train, StarterData(found)
    task = next(task for task, kind in LABELS_OF.items() if kind == train.kind)
    settings = [
        setting("output_dir", f"output/{run_name}"),
        setting("save_epoch_step", None, "keep only the best and the latest model"),
        *([setting("encoding", hints.encoding)] if hints.encoding else []),
        *([setting("class_list_path", str(found.class_list), "a name for each number")] if found.class_list else []),
    ]
    if task == "classification":
        classes = sorted({label.strip() for label in train.labels} - {""})
        what, dictionary, recipe = f"{len(classes):,} classes", None, _classifier(train, classes)
    else:
        characters = sorted(set().union(*train.labels) - set(" \r\n"))
        what, dictionary = f"{len(characters):,} characters", "".join(f"{character}\n" for character in characters)
        recipe = _recogniser(train, dictionary_path)
    description = f"{task}, {len(train.labels):,} samples, {what}"
    decoding = _decoding(train, "Gray" if task == "recognition" else "RGB")
    lines = [
        f"# {description.capitalize()}. Every other setting has a default.",
        *("Global:", *indented(settings + recipe.settings), ""),
        *(*recipe.sections, ""),
        *sections.sections(decoding + recipe.training_transforms, recipe.evaluation_transforms),
    ]
    return Starter("\n".join(lines) + "\n", dictionary, description, sections.account(f"{task}, {_reason_for(train)}"))


def _reason_for(train: Reading) -> str:
    if train.hints.kind:
        return "as --task says"
    width, height = np.median(train.sizes, axis=0)
    seen = f"{len(set(train.labels)):,} different labels on images of about {width:.0f} x {height:.0f}"
    return f"going by {seen}; --task changes that"


def _decoding(train: Reading, mode: str) -> list[str]:
    level = white_level_of(train.samples)
    why = "the 16-bit files keep to this range"
    return [setting("- Decode", {"img_mode": mode, "white_level": level}, why)] if level else []


def _epochs(train: Reading, steps_wanted: int, least: int, most: int) -> str:
    steps_per_epoch = math.ceil(len(train.labels) / BATCH_SIZE)
    return setting("epoch_num", min(most, max(least, round(steps_wanted / steps_per_epoch))))


def _classifier(train: Reading, classes: list[str]) -> _Recipe:
    are_photos = np.median(train.sizes.min(axis=1)) > 64
    is_elongated = np.mean(elongations(train.sizes) >= ELONGATED) > 0.2
    flip = "- RandomHorizontalFlip:  # remove it if a mirror image has another class"
    if directed := changed_by_flip(classes):
        flip = f"# No RandomHorizontalFlip: a mirror image would change {listed(directed, 3)}."
    elif not are_photos:
        flip = "# - RandomHorizontalFlip:  # if a mirror image keeps its class"
    whole = "- Resize:  # the whole picture at the model's input size, with no crop"
    if are_photos and not is_elongated:
        transforms = (
            ["- RandomResizedCrop: {scale: [0.35, 1.0]}  # a random part, at the model's input size", flip],
            [whole],
        )
    else:
        transforms = [whole, flip], []
    if are_photos and (name := _photo_model()):
        shape = f", input_size: {_input_size(train.sizes, 224, 32)}" if is_elongated else ""
        sections = [
            f'Architecture: {{name: "{name}", pretrained: true{shape}}}',
            "Optimizer: {name: AdamW, lr: 5e-4, weight_decay: 0.05}",
        ]
        return _Recipe([_epochs(train, 100, 3, 8)], sections, *transforms)
    side = 64 if are_photos else 32
    size = list(
        train.samples.common_small_size() or (_input_size(train.sizes, side, 8) if is_elongated else (side, side))
    )
    sections = [
        f"Architecture: {{name: small_cnn, input_size: {size}}}",
        "Optimizer: {name: ConvMuon, lr: 5e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.3}",
    ]
    return _Recipe([_epochs(train, 1000, 4, 30)], sections, *transforms)


def _input_size(sizes: np.ndarray, side: int, step: int) -> list[int]:
    """The height and width with the pictures' shape, up to 1:4, and about the area of a square of that side."""
    stretch = math.sqrt(np.clip(np.median(sizes[:, 0] / sizes[:, 1]), 1 / 4, 4))
    return [step * round(side * factor / step) for factor in (1 / stretch, stretch)]


def _photo_model() -> str | None:
    for name in _PHOTO_MODELS:
        try:
            published_weights(Section.of({"name": name}, "init"))
            return name
        except UserError as error:
            logger.info("%s cannot be used: %s", name, str(error).splitlines()[0])
    logger.warning("No pretrained model can be had, so the config trains a small one from nothing.")
    return None


def _recogniser(train: Reading, dictionary: Path) -> _Recipe:
    labels, aspects, turning = train.labels, train.sizes[:, 0] / train.sizes[:, 1], []
    if share_of_vertical_text(train.samples) > 0.02:
        turning = ["- TurnTallText: {clockwise: false}  # rotates vertical crops; true if they read from the bottom up"]
        aspects = np.where(aspects <= 1 / TURNED_FROM, 1 / aspects, aspects)
    frames = np.percentile(
        [frames_needed(label) for label in labels[:: 1 + len(labels) // 100_000]], 99.9, method="higher"
    )
    width = 16 * math.ceil(max(96, 4 * frames, min(512, 32 * np.median(aspects))) / 16)
    settings = [
        _epochs(train, 1500, 4, 60),
        setting("character_dict_path", str(dictionary), "every character of the training labels"),
        setting("use_space_char", any(" " in label for label in labels)),
        setting("max_text_length", max(1, *map(len, labels)), "the longest label"),
        setting("grad_clip_val", 10),
        setting("pretrained_model", None, "with few samples, start from a trained recogniser such as scene_text's"),
    ]
    sections = [
        "Architecture:",
        "  in_channels: 1",
        "  Encoder: {name: SmallTextEncoder, widths: [16, 48, 96], depths: [0, 1, 2], out_channels: 160, context: 3}",
        "Optimizer: {name: ConvMuon, lr: 4e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.5}",
    ]
    resize = f"- RecTVResize: {{image_shape: [32, {width}], padding: false}}  # one frame for every 4 columns"
    return _Recipe(settings, sections, [*turning, "- SceneAug:", resize], [])
