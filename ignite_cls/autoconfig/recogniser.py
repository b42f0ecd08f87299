"""Choose a recogniser's start, input size and length of training."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..config.section import Section
from ..errors import UserError, first_line
from ..images.decoding import UnreadableImage, as_array, decode
from ..images.margins import TrimMargins
from ..images.turning import TURNED_FROM
from ..inference.text.ngrams import distinct_texts, entropies
from ..models.pretrained import pretrained_source
from ..runtime.device import fast_precision, has_fast_bfloat16
from ..tasks.recognition.screening import frames_needed, share_of_vertical_text
from .probe import Probe
from .recipe import Freezing, Optimizer, Recipe, Transform, clamp, one_digit, warn_of_starting_from_nothing
from .scripts import Letters
from .training_data import TrainingData

TEXT_MODELS = ["hf:PaddlePaddle/PP-OCRv6_small_rec_safetensors"]

_ON_THE_HUB = "hf:PaddlePaddle/{}_safetensors"
_LONGEST_CACHING = 1800
_STEPS_OWN_SECONDS = 0.07  # mostly the optimizer's: ConvMuon, and a head with thousands of classes
_REHEARSED_CROPS, _SCORED_CROPS, _CROP_ASPECT, _WITH_REHEARSAL = 1300, 100, 4, 1.55
"""What the ``Rehearsal`` handler adds: crops to prepare, crops to score, their shape, and its factor on a step."""


@dataclass(frozen=True)
class _Shapes:
    """Of a few hundred samples: their width over their height once upright, and their labels."""

    aspects: np.ndarray
    labels: list[str]
    has_vertical_text: bool

    @classmethod
    def of(cls, data: TrainingData) -> _Shapes:
        samples, found, labels = data.train.samples, [], []
        for sample in samples.spread(400):
            part, row = samples.locate(sample)
            with suppress(UnreadableImage):
                found.append(np.divide(*part.source.size(row)))
                labels.append(samples.label(sample))
        aspects, is_turned = np.array(found), share_of_vertical_text(samples) > 0.02
        return cls(np.where(is_turned & (aspects <= 1 / TURNED_FROM), 1 / aspects, aspects), labels, is_turned)

    @property
    def turning(self) -> list[Transform]:
        return [{"TurnTallText": {"clockwise": False}}] if self.has_vertical_text else []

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


def _batch_size(data: TrainingData, width: int, columns: int) -> int:
    """Fewer of long lines, so that there are enough steps."""
    return 2 ** clamp(math.log2(min(columns / width, data.training / 16)), 2, 5)


def recogniser_recipe(data: TrainingData, characters: list[str], named: Sequence[str]) -> Recipe:
    """``named`` are the starts to choose among, or 'none'. Without any, they are those that can be had."""
    shapes, letters, faults = _Shapes.of(data), Letters(data.train.labels), list[str]()
    if named and "none" not in named:
        name, notes = letters.best_of({x: _dictionary_of(x) for x in named}) if len(named) > 1 else (named[0], [])
        return _tuned(data, shapes, name, notes)
    if not named and (found := _available(TEXT_MODELS, faults)):
        published = letters.published_for(next(iter(found.values()))).values()
        found |= _available([_ON_THE_HUB.format(each) for each in published], [])
        return _tuned(data, shapes, *letters.best_of(found))
    if faults:
        warn_of_starting_from_nothing(faults, "--pretrained FILE, naming a PP-OCR recogniser's .onnx file")
    return _from_nothing(data, shapes, characters)


def _dictionary_of(name: str) -> list[str]:
    start = pretrained_source(Section.of({"pretrained": name}), Section())
    return start.checkpoint["task"]["labels"] if start else []


def _available(names: Sequence[str], faults: list[str]) -> dict[str, list[str]]:
    """Their dictionaries. Why the others cannot be had goes into ``faults``."""
    found = {}
    for name in names:
        try:
            found[name] = _dictionary_of(name)
        except UserError as error:
            faults.append(first_line(error))
    return found


def _has_wide_margins(data: TrainingData) -> bool:
    kept = [len(TrimMargins()(each)) / len(as_array(each)) for each in data.train.samples.examples(48, decode)]
    return bool(kept) and bool(np.percentile(kept, 25) < 0.7)


def label_settings(data: TrainingData) -> dict[str, Any]:
    return {"max_text_length": max(1, *map(len, data.train.labels)), "grad_clip_val": 10}


def _from_nothing(data: TrainingData, shapes: _Shapes, characters: list[str]) -> Recipe:
    resize = shapes.line_resize(32, 4, 24)
    width = shapes.mean_width(resize)
    batch_size = _batch_size(data, width, 5_000)
    epochs = clamp(round(2000 * batch_size / data.training), 4, 60)
    encoder = {"name": "SmallTextEncoder", "widths": [16, 48, 96], "depths": [0, 1, 2], "out_channels": 160}
    architecture = dict(in_channels=1, Encoder=encoder | {"context": 3})
    transforms = {"dataset": {"transforms": [{"LineResize": resize}]}}
    probe = Probe({"Architecture": architecture, "Train": transforms}, data.train.samples)
    return Recipe(
        "a small recogniser from nothing, at a height of 32",
        probe.plain_run_seconds(data, epochs, width),
        architecture,
        Optimizer("ConvMuon", 4e-3, 0.1, filter_bias_and_bn=True),
        epochs,
        warmup_epochs=0.5,
        training_transforms=[*data.decoder("Gray"), *shapes.turning, {"SceneAug": {}}, {"LineResize": resize}],
        batch_size=batch_size,
        settings={"use_space_char": any(" " in label for label in data.train.labels), **label_settings(data)},
        dictionary=characters,
    )


@dataclass(frozen=True)
class _Length:
    """How much training the time allows."""

    views: int
    """0 for no cache."""
    frozen_epochs: int
    later_epochs: int
    seconds: float


def _length(data: TrainingData, backbone: float, rest: float, rendered: float, passes: int, has_gpu: bool) -> _Length:
    """Given the seconds that one sample takes through the whole model, and to train the part that is not frozen.

    ``rendered`` is how many samples a crop of the rehearsal is as wide as.
    """
    if backbone * data.training > _LONGEST_CACHING:  # one pass is all there is time for, so no feature is used twice
        return _Length(0, 1, 0, (backbone + rest) * (data.training + 2 * data.validation + data.test))
    rehearsed = rendered * min(_REHEARSED_CROPS, 10 * data.training)
    budget, scoring = _budget(data), backbone * (2 * (data.validation + data.test) + rehearsed)
    scored = data.validation + rendered * _SCORED_CROPS
    view_seconds, pass_seconds = backbone * data.training, rest * (_WITH_REHEARSAL * data.training + 0.6 * scored)
    affordable = (budget - scoring) / (pass_seconds + view_seconds / 2)
    views = clamp(min(0.4 * (budget - scoring) / view_seconds, min(passes, affordable) / 2 + 0.5), 1, 10)
    passes = clamp((budget - scoring - views * view_seconds) / pass_seconds + 0.3, 2, passes)
    seconds = scoring + views * view_seconds + passes * pass_seconds
    epoch_seconds = backbone * (4 * data.training + data.validation)
    later_epochs = clamp((budget - seconds) / epoch_seconds, 3 * has_gpu, 6)
    later_epochs = later_epochs if later_epochs >= 3 else 0
    return _Length(views, passes, later_epochs, seconds + later_epochs * epoch_seconds)


def _budget(data: TrainingData) -> float:
    return data.seconds or 210 * max(1, math.sqrt(data.training / 2000))


def _last_blocks(probe: Probe) -> list[str]:
    """Those that hold the backbone's last half of weights. They take far less than that share of its time."""
    blocks = probe.model.get_submodule("encoder").named_children()
    sizes = {f"encoder.{name}": sum(weight.numel() for weight in block.parameters()) for name, block in blocks}
    count = 1 + np.searchsorted(np.cumsum([*sizes.values()][::-1]), 0.5 * sum(sizes.values()))
    return [name for name in list(sizes)[1:][-count:] if sizes[name]]


def _has_spelling(data: TrainingData) -> bool:
    """Words have, and serial numbers have not."""
    texts = distinct_texts(data.train.labels)
    with_context, without = entropies(texts)
    return len(texts) >= 100 and with_context < 0.9 * without


def _tuned(data: TrainingData, shapes: _Shapes, weights: str, notes: list[str]) -> Recipe:
    """The neck and head on frozen features, and then the whole model if there is time for it."""
    probe = Probe({"Architecture": {"pretrained": weights}}, data.train.samples)
    height = probe.pipeline.input_shape[1]
    resize = shapes.line_resize(height, 8, 64)
    probe.resize_with("LineResize", resize)
    accuracy = probe.accuracy(clamp(200 / np.mean(shapes.aspects), 8, 48))
    # A model that already reads the data well has more to lose than to gain from large steps.
    rate, is_new_to_it = float(np.clip(2e-3 * (1 - accuracy), 1e-4, 1e-3)), accuracy < 0.7

    width = shapes.mean_width(resize)
    batch_size, rendered = _batch_size(data, width, 6_000), _CROP_ASPECT * height * resize["stretch"] / width
    device = probe.trained.runtime.device
    with fast_precision(device):
        backbone = probe.inference_seconds(probe.batch_size(batch_size), height, width) + probe.loading_seconds

    def length_with(blocks: list[str], steps: int) -> _Length:
        frozen = probe.backbone(blocks)
        with fast_precision(device):
            rest = probe.training_seconds(batch_size, height, width, frozen) + _STEPS_OWN_SECONDS / batch_size
        passes = clamp(steps * batch_size / data.training, 8 if blocks else 5, 24)
        return _length(data, backbone, rest, rendered, passes, probe.has_gpu)

    # Longer training only learns the samples by heart. Time is better spent on training deeper.
    blocks = _last_blocks(probe) if is_new_to_it else []
    length = length_with(blocks, 1200 if blocks else 700)
    if blocks and length.seconds > 1.1 * _budget(data):
        blocks, length = [], length_with([], 700)
    trimming: list[Transform] = [{"TrimMargins": {}}] if _has_wide_margins(data) else []
    augmenting: list[Transform] = [{"PenAug": {"p": 0.7 if length.views > 1 else 0.3}}, {"LineResize": resize}]
    # A language model is for writing that is hard to make out. Letters that the start lacks are no sign of that.
    letters, known = Letters(data.train.labels), probe.trained.task.pretrained_labels or []
    trained = "its last layers and then all of it" if length.later_epochs else "its last layers on frozen features"
    return Recipe(
        f"{weights}, which reads {accuracy:.0%} of a few samples as it is, training {trained}",
        length.seconds,
        {"pretrained": weights, "dropout": 0.3 if is_new_to_it else 0.1},
        Optimizer("ConvMuon" if blocks else "AdamW", one_digit(rate), 0.05),  # which needs under half the steps
        length.frozen_epochs + length.later_epochs,
        warmup_epochs=0.2,
        training_transforms=[*data.decoder("BGR"), *shapes.turning, *trimming, *augmenting],
        batch_size=batch_size,
        freezing=Freezing(
            ["head", *blocks] if blocks else "head", length.frozen_epochs if length.later_epochs else None, 0.2
        ),
        feature_views=length.views or None,
        language_model=0.25 if is_new_to_it and letters.share_in(known) > 0.98 and _has_spelling(data) else None,
        settings={"eval_at_start": True, "use_amp": has_fast_bfloat16(device) or None, **label_settings(data)},
        metric={"main_indicator": "cer"},  # unlike acc, it counts case, punctuation and near misses
        has_much_to_learn=is_new_to_it,
        notes=notes + letters.missing_from(known),
    )
