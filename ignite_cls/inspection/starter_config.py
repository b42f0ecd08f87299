"""Write a config that suits some data."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..config.section import Section
from ..config.yaml_text import dump_yaml
from ..data.images import UnreadableImage
from ..data.layout import Dataset, splits_at
from ..data.samples import Samples
from ..data.sources.catalogue import read_samples
from ..errors import UserError, listed
from ..models.classifiers import published_weights
from ..tasks.recognition.screening import frames_needed

logger = logging.getLogger(__name__)

_PHOTO_MODELS = ("timm:resnet18.a1_in1k", "torchvision:resnet18")
_BATCH_SIZE = 32


@dataclass(frozen=True)
class Starter:
    config: str
    dictionary: str | None
    description: str


def starter_for(data: Path, run_name: str, dictionary_path: Path, task: str | None, encoding: str | None) -> Starter:
    splits = splits_at(data, encoding)
    samples = read_samples(Section.of(splits["train"], str(data), "DATA"), {"encoding": encoding})
    labels, sizes = list(samples.labels()), _sizes(samples, data)
    if task is None:
        task = (
            "classification"
            if splits["train"]["name"] == "ImageFolder" or _are_classes(labels, sizes)
            else "recognition"
        )
    settings: list[tuple[str, Any, str]] = [
        ("output_dir", f"output/{run_name}", ""),
        ("save_epoch_step", None, "keep only the best and the latest model"),
    ]
    if encoding:
        settings.append(("encoding", encoding, ""))
    steps_per_epoch = math.ceil(len(labels) / _BATCH_SIZE)
    if task == "classification":
        what, dictionary, (own_settings, sections, transforms) = (
            f"{len(set(labels)):,} classes",
            None,
            _classifier(samples, sizes, steps_per_epoch),
        )
    else:
        characters = sorted(set().union(*labels) - set(" \r\n"))
        what, dictionary = f"{len(characters):,} characters", "".join(f"{character}\n" for character in characters)
        own_settings, sections, transforms = _recogniser(labels, sizes, steps_per_epoch, dictionary_path)
    description = f"{task}, {len(labels):,} samples, {what}"
    lines = [f"# {description.capitalize()}. Every other setting has a default.", "Global:"]
    lines += [
        f"  {key}: {_inline(value)}" + (f"  # {why}" if why else "") for key, value, why in settings + own_settings
    ]
    lines += [
        "",
        *sections,
        "",
        *_data_sections(splits, transforms, can_split=task != "classification" or len(set(labels)) < len(labels)),
    ]
    return Starter("\n".join(lines) + "\n", dictionary, description)


def _inline(value: Any) -> str:
    return dump_yaml(value, inline=True)


def _sizes(samples: Samples, data: Path) -> np.ndarray:
    """Widths and heights of a few hundred images."""
    sizes, faults = [], []
    for part, row in map(samples.locate, samples.spread(200)):
        try:
            sizes.append(part.source.size(row))
        except UnreadableImage as fault:
            faults.append(f"{part.source.where(row)}: {fault}")
    if not sizes:
        raise UserError(
            f"No image of {data} can be read. {listed(faults, 1) or 'It lists none'}. Put the images beside it."
        )
    return np.array(sizes)


def _are_classes(labels: list[str], sizes: np.ndarray) -> bool:
    """Classes repeat, and text crops are wide and low."""
    distinct, is_wide = len(set(labels)), np.median(sizes[:, 0] / sizes[:, 1]) >= 1.8
    if is_wide:
        return distinct <= min(20, len(labels) / 10)
    return distinct <= len(labels) / 2 or bool(np.median(sizes[:, 1]) >= 150)


def _epochs(steps_per_epoch: int, steps_wanted: int, least: int, most: int) -> int:
    return min(most, max(least, round(steps_wanted / steps_per_epoch)))


def _classifier(
    samples: Samples, sizes: np.ndarray, steps_per_epoch: int
) -> tuple[list[tuple[str, Any, str]], list[str], list[str]]:
    are_photos = np.median(sizes.min(axis=1)) > 64
    if are_photos and (name := _photo_model()):
        sections = [
            f'Architecture: {{name: "{name}", pretrained: true}}',
            "Optimizer: {name: AdamW, lr: 5e-4, weight_decay: 0.05}",
        ]
        return [("epoch_num", _epochs(steps_per_epoch, 100, 3, 8), "")], sections, []
    size = list(samples.common_small_size() or (64, 64) if are_photos or samples.common_small_size() else (32, 32))
    sections = [
        f"Architecture: {{name: small_cnn, input_size: {size}}}",
        "Optimizer: {name: ConvMuon, lr: 5e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.3}",
    ]
    transforms = (
        []
        if are_photos
        else [f"- Resize: {{size: {size}}}", "# - RandomHorizontalFlip:  # if a mirror image keeps its class"]
    )
    return [("epoch_num", _epochs(steps_per_epoch, 1000, 4, 30), "")], sections, transforms


def _photo_model() -> str | None:
    for name in _PHOTO_MODELS:
        try:
            published_weights(Section.of({"name": name}, "init"))
            return name
        except UserError as error:
            logger.info("%s cannot be used: %s", name, str(error).splitlines()[0])
    logger.warning("No pretrained model can be had, so the config trains a small one from nothing.")
    return None


def _recogniser(
    labels: list[str], sizes: np.ndarray, steps_per_epoch: int, dictionary: Path
) -> tuple[list[tuple[str, Any, str]], list[str], list[str]]:
    frames = np.percentile(
        [frames_needed(label) for label in labels[:: 1 + len(labels) // 100_000]], 99.9, method="higher"
    )
    width = 16 * math.ceil(max(96, 4 * frames, min(512, 32 * np.median(sizes[:, 0] / sizes[:, 1]))) / 16)
    settings: list[tuple[str, Any, str]] = [
        ("epoch_num", _epochs(steps_per_epoch, 1500, 4, 60), ""),
        ("character_dict_path", str(dictionary), "every character of the training labels"),
        ("use_space_char", any(" " in label for label in labels), ""),
        ("max_text_length", max(1, *map(len, labels)), "the longest label"),
        ("grad_clip_val", 10, ""),
        ("pretrained_model", None, "with few samples, start from a trained recogniser such as scene_text's"),
    ]
    sections = [
        "Architecture:",
        "  in_channels: 1",
        "  Encoder: {name: SmallTextEncoder, widths: [16, 48, 96], depths: [0, 1, 2], out_channels: 160, context: 3}",
        "Optimizer: {name: ConvMuon, lr: 4e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.5}",
    ]
    resize = f"- RecTVResize: {{image_shape: [32, {width}], padding: false}}  # one frame for every 4 columns"
    return settings, sections, ["- SceneAug:", resize]


def _data_sections(splits: dict[str, Dataset], transforms: list[str], can_split: bool) -> list[str]:
    def dataset(role: str) -> list[str]:
        return ["  dataset:", *(f"    {key}: {_inline(value)}" for key, value in splits[role].items())]

    lines = ["Train:", *dataset("train")]
    if transforms:
        lines += ["    transforms:", *(f"      {line}" for line in transforms)]
    lines += [f"  loader: {{batch_size_per_card: {_BATCH_SIZE}}}", ""]
    if "eval" in splits:
        lines += ["Eval:", *dataset("eval")]
    elif can_split:
        lines += ["Eval: {split: 0.1}  # this share of Train chooses the best model"]
    else:
        lines += ["# There is no Eval: with one image a class, none can be held out."]
    if "test" in splits:
        lines += ["", "Test:  # scored once, with the best model", *dataset("test")]
    return lines
