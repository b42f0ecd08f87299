"""Choose a classifier's start, input size and length of training."""

from __future__ import annotations

import math

import numpy as np
from torch import nn

from ...data.images import UnreadableImage, as_array, decode
from ...errors import UserError, first_line, listed
from ...tasks.classification.review import ELONGATED, changed_by_flip, elongations
from .recipe import (
    BATCH_SIZE,
    Job,
    Recipe,
    clamp,
    decoding,
    one_digit,
    setting,
    two_phases,
    warn_of_starting_from_nothing,
)
from .trial import STEP_SECONDS, Trial

PHOTO_MODELS = ["hf:facebook/dinov2-small", "timm:resnet18.a1_in1k", "torchvision:resnet18"]
"""The best first."""

_WHOLE = "- Resize:  # the whole picture at the model's input size, with no crop"
_FROZEN_EPOCHS = 3
_ENOUGH_FOR_A_CLASS = 1000


def classifier_recipe(job: Job, classes: list[str], pretrained: str | None) -> Recipe:
    if pretrained not in (None, "none"):
        return _tuned(job, classes, Trial.of(job, {"name": pretrained, "pretrained": True}))
    faults = []
    for name in PHOTO_MODELS if pretrained is None and _gains_from_photos(job, classes) else ():
        try:
            trial = Trial.of(job, {"name": name, "pretrained": True})
        except UserError as error:
            faults.append(first_line(error))
        else:
            return _tuned(job, classes, trial, faults)
    if faults:
        warn_of_starting_from_nothing(faults, "--pretrained FOLDER, naming a copy of facebook/dinov2-small")
    return _from_nothing(job, classes)


def _are_photos(job: Job) -> bool:
    return bool(np.median(job.train.sizes.min(axis=1)) > 64)


def _is_elongated(job: Job) -> bool:
    return bool(np.mean(elongations(job.train.sizes) >= ELONGATED) > 0.2)


def _gains_from_photos(job: Job, classes: list[str]) -> bool:
    """Thumbnails do only while they are few. Glyphs and other small grey images are quicker to learn afresh."""
    if _are_photos(job):
        return True
    are_few = job.training < _ENOUGH_FOR_A_CLASS * len(classes)
    return are_few and np.median(job.train.sizes.min(axis=1)) >= 32 and _has_colour(job)


def _has_colour(job: Job) -> bool:
    samples = job.train.samples
    for part, row in map(samples.locate, samples.spread(16)):
        try:
            pixels = np.atleast_3d(as_array(decode(part.source.read(row))))
        except UnreadableImage:
            continue
        if np.ptp(pixels, axis=2).max() > 16:
            return True
    return False


def _flip(job: Job, classes: list[str]) -> str:
    if directed := changed_by_flip(classes):
        return f"# No RandomHorizontalFlip: a mirror image would change {listed(directed, 3)}."
    if not _are_photos(job):
        return "# - RandomHorizontalFlip:  # if a mirror image keeps its class"
    return "- RandomHorizontalFlip:  # remove it if a mirror image has another class"


def _augmented(job: Job, classes: list[str], least_area: float) -> tuple[list[str], list[str]]:
    """The transforms for training and for evaluation."""
    if not _are_photos(job) or _is_elongated(job):
        return [*decoding(job, "RGB"), _WHOLE, _flip(job, classes)], []
    crop = f"- RandomResizedCrop: {{scale: [{least_area}, 1.0]}}  # a random part, at the model's input size"
    return [*decoding(job, "RGB"), crop, _flip(job, classes)], [_WHOLE]


def _input_size(job: Job, side: float, step: int) -> list[int]:
    """The height and width with about the area of a square of that side, and the shape of elongated pictures."""
    sizes = job.train.sizes
    stretch = math.sqrt(np.clip(np.median(sizes[:, 0] / sizes[:, 1]), 1 / 4, 4)) if _is_elongated(job) else 1
    return [step * max(1, round(side * factor / step)) for factor in (1 / stretch, stretch)]


def _from_nothing(job: Job, classes: list[str]) -> Recipe:
    size = list(job.train.samples.common_small_size() or _input_size(job, 64 if _are_photos(job) else 32, 8))
    architecture = {"name": "small_cnn", "input_size": size}
    trial, epochs = Trial.of(job, architecture), job.epochs_for(2000, 4, 30)
    sections = [
        setting("Architecture", architecture),
        "Optimizer: {name: ConvMuon, lr: 5e-3, weight_decay: 0.1, filter_bias_and_bn: true}",
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.3}",
        "Loss: {label_smoothing: 0.1}",
    ]
    training, evaluation = _augmented(job, classes, 0.35)
    if not _are_photos(job) and (shift := min(size) // 16):
        crop = {"padding": shift, "padding_mode": "reflect"}
        training.append(setting("- RandomCrop", crop, "a small shift, against learning the images by heart"))
    start, seconds = f"small_cnn from nothing, at {size[0]} x {size[1]}", trial.plain_run_seconds(job, epochs)
    return Recipe(start, seconds, [setting("epoch_num", epochs)], sections, training, evaluation)


def _budget(images: int) -> float:
    """Seconds of computing: in proportion to the images up to 400, and then to their square root."""
    return max(28.0, 0.175 * min(images, math.sqrt(400 * images)))


def _affordable_size(job: Job, trial: Trial, budget: float) -> tuple[list[int], float]:
    """The largest input at which each image can be seen once, and the seconds that one image takes there."""
    published = trial.pipeline.input_shape[1]
    patch = getattr(trial.model, "network", {}).get("config", {}).get("patch_size")
    step = patch if isinstance(patch, int) else 32
    seconds_a_pixel = trial.inference_seconds(trial.batch_size(4), published, published) / published**2
    largest = min(published, 224 if _are_photos(job) else 126)
    sizes = [_input_size(job, side, step) for side in (largest, min(largest, 168), min(largest, 126))]
    if not trial.takes(*sizes[-1]) or not trial.takes(*sizes[0]):
        sizes = [[published, published]]
    costs = [(size, seconds_a_pixel * math.prod(size) + trial.loading_seconds) for size in sizes]
    images = job.training + job.validation + job.test
    return next((each for each in costs if each[1] * images <= budget), costs[-1])


def _tuned(job: Job, classes: list[str], trial: Trial, passed_over: list[str] | None = None) -> Recipe:
    """A linear head on frozen features, and then the whole model if there is time for it."""
    name, scored = trial.task.config["Architecture"]["name"], job.validation + job.test
    rate = _head_rate(trial)
    budget = _budget(job.training + scored)
    size, image_seconds = _affordable_size(job, trial, budget)
    steps = max(300, 10 * job.training // BATCH_SIZE)
    seconds = image_seconds * (job.training + scored) + steps * 2 * STEP_SECONDS

    per_epoch = max(job.training, BATCH_SIZE * steps // _FROZEN_EPOCHS)
    # Backward costs twice as much as forward.
    epoch_seconds = image_seconds * (3.5 * job.training + job.validation)
    later_epochs = clamp((budget - seconds) / epoch_seconds, 0, 6)
    if later_epochs >= 3:
        frozen_epochs, dataset = clamp(steps * BATCH_SIZE / job.training, 3, 20), []
        views, transforms = 2, _augmented(job, classes, 0.5)
        seconds += later_epochs * epoch_seconds + image_seconds * job.training
    else:
        frozen_epochs, later_epochs, dataset = _FROZEN_EPOCHS, 0, [setting("samples_per_epoch", per_epoch)]
        views, transforms = 1, ([*decoding(job, "RGB"), _WHOLE], [])
    has_batch_norm = any(isinstance(layer, nn.BatchNorm2d) for layer in trial.model.modules())
    settings = [
        setting("epoch_num", frozen_epochs + later_epochs),
        setting("feature_views", views, "while the backbone is frozen, it sees each image only this often"),
    ]
    sections = [
        setting("Architecture", {"name": name, "pretrained": True, "input_size": size}),
        setting("Optimizer", {"name": "AdamW", "lr": rate, "weight_decay": 0.05}),
        "LRScheduler: {name: LinearLR, warmup_epoch: 0.2}",
        *two_phases(frozen_epochs, later_epochs, (2e-4 if has_batch_norm else 2e-5) / rate),
    ]
    trained = "its head and then all of it" if later_epochs else "a new head on its frozen features"
    start = f"{name} at {size[0]} x {size[1]}, training {trained}"
    if passed_over:
        start += f". A better one cannot be had: {passed_over[0].rstrip('.')}"
    return Recipe(start, seconds, settings, sections, *transforms, dataset)


def _head_rate(trial: Trial) -> float:
    """Adam moves each weight by about the rate, so a step moves a logit by the rate times the features' L1 norm."""
    trunk = trial.trunk()
    norms = [trunk.features(trial.model, inputs).flatten(1).abs().sum(1).mean() for inputs, _ in trial.batches(4)]
    return one_digit(float(np.clip(1.5 / float(max(norms, default=0) or 1500), 1e-4, 3e-2)))
