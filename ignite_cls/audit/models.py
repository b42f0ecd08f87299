"""The model whose opinion an audit asks."""

from __future__ import annotations

import logging
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..autoconfig import classifier, recogniser
from ..autoconfig.config import named_start
from ..autoconfig.probe import Probe
from ..config.section import to_plain
from ..data.samples import Samples
from ..errors import UserError, first_line, one_line
from ..inference.ensemble import Model
from ..support.text_files import user_path
from ..tasks.base import Task

logger = logging.getLogger(__name__)

_IMAGE_COUNTS = (1000, 5000)


def second_opinion(task: Task, samples: Samples, pretrained: str | None) -> Model | None:
    """The one that is named, or the config's own start, or the best that can be had."""
    config, faults = task.config, []
    if pretrained not in (None, "none"):
        return _named(str(pretrained), task, samples)
    if pretrained is None and (config["Architecture"].get("pretrained") or config.settings.pretrained_model):
        return Probe(to_plain(config), samples).trained.for_inference("the config's pretrained model")
    for name in _others(task) if pretrained is None else ():
        try:
            return _named(name, task, samples)
        except UserError as error:
            faults.append(f" {one_line(first_line(error))}")
    effect = "labels are judged by bare pixels, which finds few" if task.is_stratified else "no label is judged"
    logger.warning("NO PRETRAINED MODEL IS AT HAND, so %s. Name one with --pretrained.%s", effect, "".join(faults))
    return None


def _others(task: Task) -> Iterator[str]:
    if task.is_stratified:
        yield from classifier.PHOTO_MODELS
        return
    # The run's own model knows the script, though it may have learnt some wrong labels by heart.
    if (best := user_path(task.config.settings.output_dir) / "best.pth").is_file():
        yield str(best)
    yield from recogniser.TEXT_MODELS


def _named(name: str, task: Task, samples: Samples) -> Model:
    start, own = named_start(name)
    if own and own.task.is_stratified != task.is_stratified:
        raise UserError(f"--pretrained: {name} is a model for {own.task.kind}, and the config is for {task.kind}.")
    if own:
        return own.for_inference(name)
    kept = ("task", "device", "encoding", "tag_separator", "right_to_left", "class_list_path")
    sections: dict[str, Any] = {"Global": {key: getattr(task.config.settings, key) for key in kept}}
    if not task.is_stratified:
        return Probe(sections | {"Architecture": {"pretrained": start}}, samples).trained.for_inference(name)
    sections |= {"Architecture": {"name": start, "pretrained": True}, "Train": {"dataset": {"transforms": ["Resize"]}}}
    probe, side = Probe(sections, samples), _input_side(samples)
    if side < probe.pipeline.input_shape[1] and probe.takes(side, side):
        probe.resize_with("Resize", {"size": [side, side]})
    return probe.trained.for_inference(name)


def _input_side(samples: Samples) -> int:
    """Smaller for many images, and for thumbnails. Each is a whole number of DINOv2's patches."""
    sizes = samples.sizes(64)
    are_photos = len(sizes) and np.median(sizes.min(axis=1)) > 64
    # On CIFAR-10's training images, a linear model on DINOv2 is right for 93% at 98, but 86% at 112 and 76% at 70.
    sides = (224, 168, 126) if are_photos else (168, 98, 98)
    return sides[bisect_left(_IMAGE_COUNTS, len(samples))]
