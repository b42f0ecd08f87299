"""Choose a classifier's start, input size and length of training."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from ..errors import UserError, first_line
from ..images.decoding import as_array, decode
from ..models.features import head_input
from ..models.members import Member
from ..runtime.device import choose_device
from ..tasks.classification.review import changed_by_flip
from .probe import STEP_SECONDS, Probe
from .recipe import BATCH_SIZE, Freezing, Optimizer, Recipe, Transform, clamp, one_digit, warn_of_starting_from_nothing
from .stacks import STARTS, Design, member_sizes, stack_recipe
from .training_data import TrainingData

PHOTO_MODELS = ["hf:facebook/dinov2-small", "timm:resnet18.a1_in1k", "torchvision:resnet18"]
"""The best first."""
STACKED_MODELS = STARTS[:2]
"""A CNN and a transformer, each of which is good where the other is weak."""

_WHOLE: Transform = {"Resize": {}}
_FROZEN_EPOCHS = 3
_ENOUGH_FOR_A_CLASS = 1000
_MOST_STACKED = 5000  # solving a head takes the cube of this


def classifier_recipe(data: TrainingData, classes: list[str], pretrained: str | None) -> Recipe:
    if pretrained not in (None, "none"):
        return _tuned(data, classes, Probe.of(data, {"name": pretrained, "pretrained": True}))
    faults, starts_pretrained = [], pretrained is None and _gains_from_photos(data, classes)
    if starts_pretrained and (recipe := _stacked(data)):
        return recipe
    for name in PHOTO_MODELS if starts_pretrained else ():
        try:
            probe = Probe.of(data, {"name": name, "pretrained": True})
        except UserError as error:
            faults.append(first_line(error))
        else:
            return _tuned(data, classes, probe, faults)
    if faults:
        warn_of_starting_from_nothing(faults, "--pretrained FOLDER, naming a copy of facebook/dinov2-small")
    return _from_nothing(data, classes)


def _gains_from_photos(data: TrainingData, classes: list[str]) -> bool:
    """Thumbnails do only while they are few. Glyphs and other small grey images are quicker to learn afresh."""
    if data.are_photos:
        return True
    are_few = data.training < _ENOUGH_FOR_A_CLASS * len(classes)
    return are_few and np.median(data.train.sizes.min(axis=1)) >= 32 and _has_colour(data)


def _has_colour(data: TrainingData) -> bool:
    return any(
        np.ptp(np.atleast_3d(as_array(each)), axis=2).max() > 16 for each in data.train.samples.examples(16, decode)
    )


def _augmented(data: TrainingData, classes: list[str], least_area: float) -> tuple[list[Transform], list[Transform]]:
    """The transforms for training and for evaluation."""
    flip: list[Transform] = [{"RandomHorizontalFlip": {}}] if data.are_photos and not changed_by_flip(classes) else []
    if not data.are_photos or data.is_elongated:
        return [*data.decoder("RGB"), _WHOLE, *flip], []
    return [*data.decoder("RGB"), {"RandomResizedCrop": {"scale": [least_area, 1.0]}}, *flip], [_WHOLE]


def _from_nothing(data: TrainingData, classes: list[str]) -> Recipe:
    size = list(data.train.samples.common_small_size() or data.input_size(64 if data.are_photos else 32, 8))
    architecture = {"name": "small_cnn", "input_size": size}
    probe, epochs = Probe.of(data, architecture), data.epochs_for(2000, 4, 30)
    training, evaluation = _augmented(data, classes, 0.35)
    if not data.are_photos and (shift := min(size) // 16):
        training.append({"RandomCrop": {"padding": shift, "padding_mode": "reflect"}})
    start, seconds = f"small_cnn from nothing, at {size[0]} x {size[1]}", probe.plain_run_seconds(data, epochs)
    optimizer = Optimizer("ConvMuon", 5e-3, 0.1, filter_bias_and_bn=True)
    return Recipe(
        start, seconds, architecture, optimizer, epochs, 0.3, training, evaluation, loss={"label_smoothing": 0.1}
    )


def _budget(images: int) -> float:
    """Seconds of computing: in proportion to the images up to 400, and then to their square root."""
    return max(28.0, 0.175 * min(images, math.sqrt(400 * images)))


def _stacked(data: TrainingData) -> Recipe | None:
    """What wins ``fit``'s searches most often on a CPU. None if it does not suit, or if a start cannot be had."""
    if not STACKED_MODELS or data.training > _MOST_STACKED or choose_device("auto").type != "cpu":
        return None
    images, sizes = data.training + data.validation + data.test, member_sizes(data)
    budget, members, seconds = data.seconds or _budget(images), [], 0.0
    for name in STACKED_MODELS:
        try:
            probe = Probe.of(data, {"name": name, "pretrained": True, "input_size": list(sizes[0])})
        except UserError:
            return None
        probe.inputs(4)
        a_pixel = probe.inference_seconds(4, *sizes[0]) / math.prod(sizes[0])
        costs = [(size, images * (a_pixel * math.prod(size) + probe.loading_seconds)) for size in sizes[:3]]
        size, cost = next((each for each in costs if seconds + each[1] <= budget), costs[-1])
        members.append(Member(name, size, stages=(2, 3, 4), poolings=("mean", "std"), grid=False))
        seconds += cost
    recipe = stack_recipe(data, Design(tuple(members)))
    return replace(recipe, start=f"a linear head on {recipe.start}", seconds=seconds, metric={})


def _affordable_size(data: TrainingData, probe: Probe, budget: float) -> tuple[list[int], float]:
    """The largest input at which each image can be seen once, and the seconds that one image takes there."""
    published = probe.pipeline.input_shape[1]
    patch = getattr(probe.model, "network", {}).get("config", {}).get("patch_size")
    step = patch if isinstance(patch, int) else 32
    seconds_a_pixel = probe.inference_seconds(probe.batch_size(4), published, published) / published**2
    largest = min(published, 224 if data.are_photos else 126)
    sizes = [data.input_size(side, step) for side in (largest, min(largest, 168), min(largest, 126))]
    if not probe.takes(*sizes[-1]) or not probe.takes(*sizes[0]):
        sizes = [[published, published]]
    costs = [(size, seconds_a_pixel * math.prod(size) + probe.loading_seconds) for size in sizes]
    images = data.training + data.validation + data.test
    return next((each for each in costs if each[1] * images <= budget), costs[-1])


def _tuned(data: TrainingData, classes: list[str], probe: Probe, passed_over: list[str] | None = None) -> Recipe:
    """A linear head on frozen features, and then the whole model if there is time for it."""
    name, scored = probe.trained.config["Architecture"]["name"], data.validation + data.test
    rate = _head_rate(probe)
    budget = data.seconds or _budget(data.training + scored)
    size, image_seconds = _affordable_size(data, probe, budget)
    steps = max(300, 10 * data.training // BATCH_SIZE)
    seconds = image_seconds * (data.training + scored) + steps * 2 * STEP_SECONDS

    # Backward costs twice as much as forward.
    epoch_seconds = image_seconds * (3.5 * data.training + data.validation)
    later_epochs = clamp((budget - seconds) / epoch_seconds, 3 * probe.has_gpu, 6)
    if later_epochs >= 3:
        frozen_epochs, per_epoch = clamp(steps * BATCH_SIZE / data.training, 3, 20), None
        views, transforms = 2, _augmented(data, classes, 0.5)
        seconds += later_epochs * epoch_seconds + image_seconds * data.training
    else:
        frozen_epochs, later_epochs, per_epoch = (
            _FROZEN_EPOCHS,
            0,
            max(data.training, BATCH_SIZE * steps // _FROZEN_EPOCHS),
        )
        views, transforms = 1, ([*data.decoder("RGB"), _WHOLE], [])
    has_batch_norm = any(isinstance(layer, nn.BatchNorm2d) for layer in probe.model.modules())
    freezing = Freezing("head", frozen_epochs if later_epochs else None, (2e-4 if has_batch_norm else 2e-5) / rate)
    trained = "its head and then all of it" if later_epochs else "a new head on its frozen features"
    start = f"{name} at {size[0]} x {size[1]}, training {trained}"
    if passed_over:
        start += f". A better one cannot be had: {passed_over[0].rstrip('.')}"
    architecture, optimizer = {"name": name, "pretrained": True, "input_size": size}, Optimizer("AdamW", rate, 0.05)
    recipe = Recipe(start, seconds, architecture, optimizer, frozen_epochs + later_epochs, 0.2, *transforms)
    return replace(recipe, samples_per_epoch=per_epoch, freezing=freezing, feature_views=views)


def _head_rate(probe: Probe) -> float:
    """Adam moves each weight by about the rate, so a step moves a logit by the rate times the features' L1 norm."""
    with torch.no_grad():
        norms = [head_input(probe.model, inputs).abs().sum(1).mean() for inputs in probe.inputs(4)]
    mean_norm = float(sum(norms)) / max(1, len(norms))
    return one_digit(float(np.clip(1.5 / (mean_norm or 1500), 1e-4, 3e-2)))
