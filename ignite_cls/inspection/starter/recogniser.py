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
from ...tasks.recognition.language_model import distinct_texts, entropies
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
_LANGUAGE_MODEL = "PostProcess: {language_model: 0.4}  # the training labels' spelling settles doubtful characters"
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

    def line_resize(self, height: int, columns_a_frame: int, min_width: int) -> dict[str, Any]:
        """Stretched to nearly three frames for the usual character, and to one for each of nearly every label's."""
        widths = np.maximum(height * self.aspects, min_width)
        lengths, frames = (np.array([*map(count, self.labels)]) for count in (len, frames_needed))
        usual = np.median(2.75 * columns_a_frame * lengths / widths)
        tightest = np.percentile(1.2 * columns_a_frame * frames / widths, 99)
        stretch = round(float(np.clip(max(usual, tightest), 1, 4)), 1)
        return {"height": height, "stretch": stretch, "min_width": min_width}

    def mean_width(self, resize: dict[str, Any]) -> int:
        return int(np.mean(np.clip(self.aspects * resize["height"] * resize["stretch"], resize["min_width"], 4096)))


def _batch_size(job: Job, width: int, columns: int) -> int:
    """Fewer of long lines, so that there are enough steps."""
    return 2 ** clamp(math.log2(min(columns / width, job.training / 16)), 2, 5)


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
    resize = shapes.line_resize(32, 4, 24)
    width = shapes.mean_width(resize)
    batch_size = _batch_size(job, width, 5_000)
    epochs = clamp(round(2000 * batch_size / job.training), 4, 60)
    encoder = {"name": "SmallTextEncoder", "widths": [16, 48, 96], "depths": [0, 1, 2], "out_channels": 160}
    architecture = dict(in_channels=1, Encoder=encoder | {"context": 3})
    trial = Trial({"Architecture": architecture} | _with_transforms({"LineResize": resize}), job.train.samples)
    sections = [
        "Architecture:",
        *indented([setting(*entry) for entry in architecture.items()]),
        "Optimizer: {name: ConvMuon, lr: 4e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.5}",
    ]
    resizing = setting("- LineResize", resize, "one frame for every 4 columns")
    return Recipe(
        "a small recogniser from nothing, at a height of 32",
        trial.plain_run_seconds(job, epochs, width),
        [setting("epoch_num", epochs), space_setting(job), *label_settings(job)],
        sections,
        [*decoding(job, "Gray"), *shapes.turning, "- SceneAug:", resizing],
        batch_size=batch_size,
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


def _length(job: Job, backbone: float, rest: float, passes: int) -> _Length:
    """Given the seconds that one sample takes through the whole model, and to train the part that is not frozen."""
    if backbone * job.training > _LONGEST_CACHING:  # one pass is all there is time for, so no feature is used twice
        return _Length(0, 1, 0, (backbone + rest) * (job.training + 2 * job.validation + job.test))
    budget, scoring = _budget(job), backbone * (job.validation + job.test)
    view_seconds, pass_seconds = backbone * job.training, rest * (job.training + job.validation / 3)
    views = clamp(0.5 * (budget - scoring) / view_seconds, 1, 5)
    passes = clamp((budget - scoring - views * view_seconds) / pass_seconds, 3, passes)
    seconds = scoring + views * view_seconds + passes * pass_seconds
    epoch_seconds = backbone * (4 * job.training + job.validation)
    later_epochs = clamp((budget - seconds) / epoch_seconds, 0, 6)
    later_epochs = later_epochs if later_epochs >= 3 else 0
    return _Length(views, passes, later_epochs, seconds + later_epochs * epoch_seconds)


def _budget(job: Job) -> float:
    return 210 * max(1, math.sqrt(job.training / 2000))


def _last_blocks(trial: Trial) -> list[str]:
    """Those that hold the backbone's last two fifths of weights. They take far less than that share of its time."""
    blocks = trial.model.get_submodule("encoder").named_children()
    sizes = {f"encoder.{name}": sum(weight.numel() for weight in block.parameters()) for name, block in blocks}
    count = 1 + np.searchsorted(np.cumsum([*sizes.values()][::-1]), 0.4 * sum(sizes.values()))
    return [name for name in list(sizes)[1:][-count:] if sizes[name]]


def _has_spelling(job: Job) -> bool:
    """Words have, and serial numbers have not."""
    texts = distinct_texts(job.train.labels)
    with_context, without = entropies(texts)
    return len(texts) >= 100 and with_context < 0.9 * without


def _tuned(job: Job, shapes: _Shapes, weights: str) -> Recipe:
    """The neck and head on frozen features, and then the whole model if there is time for it."""
    trial = Trial({"Architecture": {"pretrained": weights}}, job.train.samples)
    height = trial.pipeline.input_shape[1]
    resize = shapes.line_resize(height, 8, 64)
    trial.resize_with("LineResize", resize)
    accuracy = trial.accuracy(clamp(200 / np.mean(shapes.aspects), 8, 48))
    # A model that already reads the data well has more to lose than to gain from large steps.
    rate, is_new_to_it = float(np.clip(2e-3 * (1 - accuracy), 1e-4, 1e-3)), accuracy < 0.7

    width = shapes.mean_width(resize)
    batch_size = _batch_size(job, width, 10_000)
    backbone = trial.inference_seconds(trial.batch_size(max(1, batch_size // 2)), height, width) + trial.loading_seconds

    def length_with(blocks: list[str], steps: int) -> _Length:
        rest = trial.training_seconds(batch_size, height, width, trial.trunk(blocks)) + 2 * STEP_SECONDS / batch_size
        return _length(job, backbone, rest, clamp(steps * batch_size / job.training, 5, 20))

    # Longer training only learns the samples by heart. Time is better spent on training deeper.
    blocks = _last_blocks(trial) if is_new_to_it else []
    length = length_with(blocks, 500 if blocks else 700)
    if blocks and (length.frozen_epochs < 4 or length.views < 2):
        blocks, length = [], length_with([], 700)
    rate = one_digit(rate / 2 if blocks else rate)
    views = setting("feature_views", length.views, "while the backbone is frozen, it sees each image only this often")
    settings = [
        setting("epoch_num", length.frozen_epochs + length.later_epochs),
        *([views] if length.views else []),
        setting("eval_at_start", True, "the start stays the best model unless training beats it"),
        *label_settings(job),
    ]
    sections = [
        setting(
            "Architecture",
            {"pretrained": weights, "dropout": 0.3 if is_new_to_it else 0.1},
            "it brings its network and its dictionary",
        ),
        setting("Optimizer", {"name": "AdamW", "lr": rate, "weight_decay": 0.05}),
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.2}",
        "Metric: {main_indicator: cer}  # unlike acc, it counts case, punctuation and near misses",
        *([_LANGUAGE_MODEL] if is_new_to_it and _has_spelling(job) else []),
        *two_phases(length.frozen_epochs, length.later_epochs, 0.2, ["head", *blocks] if blocks else "head"),
    ]
    augmenting = setting("- PenAug", {"p": 0.7 if length.views > 1 else 0.3}, "another slant, spacing and stroke")
    resizing = setting("- LineResize", resize, "one frame for every 8 columns")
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
