"""Choose a recogniser's start, input size and length of training."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.images import UnreadableImage, as_array, decode
from ...data.transforms.margins import TrimMargins
from ...data.transforms.turning import TURNED_FROM
from ...errors import UserError, first_line
from ...tasks.recognition.screening import frames_needed, share_of_vertical_text
from .recipe import (
    Job,
    Recipe,
    clamp,
    decoding,
    indented,
    one_digit,
    setting,
    two_phases,
    warn_of_starting_from_nothing,
)
from .trial import STEP_SECONDS, Trial

TEXT_MODELS = ["hf:PaddlePaddle/PP-OCRv6_small_rec_safetensors"]

_TURNING = "- TurnTallText: {clockwise: false}  # rotates vertical crops; true if they read from the bottom up"
_COLUMNS_A_FRAME = 8  # of PP-OCR
_COLUMNS_A_CHARACTER = 22
_LEAST_WIDTH = 64
_LONGEST_CACHING = 1800


@dataclass(frozen=True)
class _Shapes:
    """Of a few hundred samples: their width over their height once upright, and their labels."""

    aspects: np.ndarray
    labels: list[str]
    has_vertical_text: bool

    @classmethod
    def of(cls, job: Job) -> _Shapes:
        samples, found, labels = job.train.samples, [], []
        for sample in samples.spread(400):
            part, row = samples.locate(sample)
            with suppress(UnreadableImage):
                found.append(np.divide(*part.source.size(row)))
                labels.append(samples.label(sample))
        aspects, is_turned = np.array(found), share_of_vertical_text(samples) > 0.02
        return cls(np.where(is_turned & (aspects <= 1 / TURNED_FROM), 1 / aspects, aspects), labels, is_turned)

    @property
    def turning(self) -> list[str]:
        return [_TURNING] if self.has_vertical_text else []

    def stretch(self, height: int) -> float:
        """Enough for the usual character's width, and for a frame to each character of nearly every label."""
        widths = np.maximum(height * self.aspects, _LEAST_WIDTH)
        lengths, frames = (np.array([*map(count, self.labels)]) for count in (len, frames_needed))
        usual = np.median(_COLUMNS_A_CHARACTER * lengths / widths)
        tightest = np.percentile(1.2 * _COLUMNS_A_FRAME * frames / widths, 98)
        return round(float(np.clip(max(usual, tightest), 1, 4)), 1)


def recogniser_recipe(job: Job, characters: list[str], pretrained: str | None) -> Recipe:
    shapes, faults = _Shapes.of(job), []
    if pretrained not in (None, "none"):
        return _tuned(job, shapes, str(pretrained))
    for name in TEXT_MODELS if pretrained is None else ():
        try:
            return _tuned(job, shapes, name)
        except UserError as error:
            faults.append(first_line(error))
    if faults:
        warn_of_starting_from_nothing(faults, "--pretrained FILE, naming a PP-OCR recogniser's .onnx file")
    return _from_nothing(job, shapes, characters)


def _has_wide_margins(job: Job) -> bool:
    samples, kept = job.train.samples, []
    for part, row in map(samples.locate, samples.spread(48)):
        with suppress(UnreadableImage):
            pixels = as_array(decode(part.source.read(row)))
            kept.append(len(TrimMargins()(pixels)) / len(pixels))
    return bool(kept) and bool(np.percentile(kept, 25) < 0.7)


def label_settings(job: Job) -> list[str]:
    return [
        setting("max_text_length", max(1, *map(len, job.train.labels)), "the longest label"),
        setting("grad_clip_val", 10),
    ]


def space_setting(job: Job) -> str:
    return setting("use_space_char", any(" " in label for label in job.train.labels))


def _from_nothing(job: Job, shapes: _Shapes, characters: list[str]) -> Recipe:
    labels, epochs = job.train.labels, job.epochs_for(1500, 4, 60)
    needed = [frames_needed(label) for label in labels[:: 1 + len(labels) // 100_000]]
    frames = np.percentile(needed, 99.9, method="higher")
    width = 16 * math.ceil(max(96, 4 * frames, min(512, 32 * np.median(shapes.aspects))) / 16)
    encoder = {"name": "SmallTextEncoder", "widths": [16, 48, 96], "depths": [0, 1, 2], "out_channels": 160}
    architecture = dict(in_channels=1, Encoder=encoder | {"context": 3})
    resize = {"image_shape": [32, width], "padding": False}
    trial = Trial({"Architecture": architecture} | _with_transforms({"RecTVResize": resize}), job.train.samples)
    sections = [
        "Architecture:",
        *indented([setting(*entry) for entry in architecture.items()]),
        "Optimizer: {name: ConvMuon, lr: 4e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.5}",
    ]
    resizing = setting("- RecTVResize", resize, "one frame for every 4 columns")
    return Recipe(
        f"a small recogniser from nothing, at 32 x {width}",
        trial.plain_run_seconds(job, epochs),
        [setting("epoch_num", epochs), space_setting(job), *label_settings(job)],
        sections,
        [*decoding(job, "Gray"), *shapes.turning, "- SceneAug:", resizing],
        dictionary=characters,
    )


def _with_transforms(*transforms: dict[str, Any]) -> dict[str, Any]:
    return {"Train": {"dataset": {"transforms": list(transforms)}}}


@dataclass(frozen=True)
class _Length:
    """How much training the time allows."""

    views: int
    """0 for no cache."""
    frozen_epochs: int
    later_epochs: int
    seconds: float


def _length(job: Job, backbone: float, head: float) -> _Length:
    """Given the seconds that one sample takes through the backbone, and to train the rest on it."""
    budget = 200 * max(1, math.sqrt(job.training / 2000))
    if backbone * job.training > _LONGEST_CACHING:  # one pass is all there is time for, so no feature is used twice
        return _Length(0, 1, 0, (backbone + head) * (job.training + 2 * job.validation + job.test))
    scoring = backbone * (job.validation + job.test)
    views = clamp(0.55 * (budget - scoring) / (backbone * job.training), 1, 6)
    seconds = scoring + views * backbone * job.training
    passes = clamp((budget - seconds) / (head * job.training + head / 3 * job.validation), 3, 25)
    seconds += passes * (head * job.training + head / 3 * job.validation)
    epoch_seconds = backbone * (4 * job.training + job.validation)
    later_epochs = clamp((budget - seconds) / epoch_seconds, 0, 6)
    later_epochs = later_epochs if later_epochs >= 3 else 0
    return _Length(views, passes, later_epochs, seconds + later_epochs * epoch_seconds)


def _tuned(job: Job, shapes: _Shapes, weights: str) -> Recipe:
    """The neck and head on frozen features, and then the whole model if there is time for it."""
    trial = Trial({"Architecture": {"pretrained": weights}}, job.train.samples)
    height = trial.pipeline.input_shape[1]
    resize = {"height": height, "stretch": shapes.stretch(height), "min_width": _LEAST_WIDTH}
    trial.resize_with("LineResize", resize)
    accuracy = trial.accuracy(clamp(200 / np.mean(shapes.aspects), 8, 48))
    # A model that already reads the data well has more to lose than to gain from large steps.
    rate = one_digit(float(np.clip(2e-3 * (1 - accuracy), 1e-4, 1e-3)))

    width = int(np.mean(np.clip(shapes.aspects * height * resize["stretch"], _LEAST_WIDTH, 4096)))
    batch_size = min(2 ** clamp(math.log2(10_000 / width), 2, 5), 2 ** clamp(math.log2(job.training / 16), 2, 5))
    backbone = trial.inference_seconds(trial.batch_size(max(1, batch_size // 2)), height, width) + trial.loading_seconds
    head = trial.training_seconds(batch_size, height, width, trial.trunk()) + 2 * STEP_SECONDS / batch_size
    length = _length(job, backbone, head)
    views = setting("feature_views", length.views, "while the backbone is frozen, it sees each image only this often")
    settings = [
        setting("epoch_num", length.frozen_epochs + length.later_epochs),
        *([views] if length.views else []),
        setting("eval_at_start", True, "the start stays the best model unless training beats it"),
        *label_settings(job),
    ]
    sections = [
        setting("Architecture", {"pretrained": weights}, "it brings its network and its dictionary"),
        setting("Optimizer", {"name": "AdamW", "lr": rate, "weight_decay": 0.05}),
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.2}",
        "Metric: {main_indicator: cer}  # unlike acc, it counts case, punctuation and near misses",
        *two_phases(length.frozen_epochs, length.later_epochs, 0.1),
    ]
    augmenting = setting("- PenAug", {"p": 0.7 if length.views > 1 else 0.3}, "another slant, spacing and stroke")
    resizing = setting("- LineResize", resize, f"one frame for every {_COLUMNS_A_FRAME} columns")
    trimming = ["- TrimMargins:  # the text fills only a part of the crops"] if _has_wide_margins(job) else []
    trained = "its last layers and then all of it" if length.later_epochs else "its last layers on frozen features"
    return Recipe(
        f"{weights}, which reads {accuracy:.0%} of a few samples as it is, training {trained}",
        length.seconds,
        settings,
        sections,
        [*decoding(job, "BGR"), *shapes.turning, *trimming, augmenting, resizing],
        batch_size=batch_size,
    )
