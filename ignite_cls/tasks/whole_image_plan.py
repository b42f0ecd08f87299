"""Fill in the transforms of a model that looks at a whole image, from what the config lists, the data and the model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from ..config.components import construct
from ..config.schema import Config, Operation
from ..config.section import Section
from ..data.samples import Samples
from ..handlers.evaluation import evaluation_mode
from ..images.catalogue import DECODERS
from ..images.framing import height_and_width
from ..images.limits import check_size
from ..models.classifiers import InputDefaults, input_defaults
from ..support.findings import Findings
from .planning import (
    Plan,
    completed,
    default_decoder,
    first_position,
    listed_operations,
    named,
    operation,
    warn_of_colour_order,
    without_augmentation,
)

_SCALING = ("Resize", "RandomResizedCrop", "FitAndCrop")
_SIZING = (*_SCALING, "RandomCrop", "CenterCrop")


@dataclass
class _Sizing:
    input_size: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.input_size is not None:
            check_size("input_size", self.input_size)


def plan_whole_images(
    config: Config,
    model: nn.Module,
    samples: Samples | None,
    for_testing_only: bool,
    findings: Findings,
    may_flip: bool = True,
    may_crop: bool = True,
) -> Plan:
    """The last two say what the defaults may do to a picture without destroying what is to be learnt."""
    architecture = config["Architecture"]
    defaults = input_defaults(architecture, model, for_testing_only)
    small_size = samples.common_small_size() if samples else None
    given = construct(_Sizing, architecture, ignored=[key for key in architecture if key != "input_size"]).input_size
    is_pretrained = architecture.get("pretrained") or config.settings.pretrained_model
    brings_its_size = is_pretrained and architecture["name"].startswith(("timm:", "torchvision:", "hf:"))
    if given is None and small_size and not brings_its_size and _takes(model, architecture, small_size):
        given = small_size
    size = list(height_and_width(given or defaults.size))
    # Small pictures are framed tightly, so they are scaled whole; photographs are cropped.
    scaling = [operation("Resize", size=size, interpolation=defaults.interpolation)]
    fitting = scaling if small_size or not may_crop else _crop(size, defaults)
    augmenting = [operation("RandomResizedCrop", size=size, scale=[0.35, 1.0])] * may_crop
    augmenting += [operation("RandomHorizontalFlip")] * may_flip
    normalize = operation("Normalize", mean=list(defaults.mean), std=list(defaults.std))

    def sized(listed: list[Operation]) -> list[Operation]:
        listed = [(name, options.copy()) for name, options in listed]
        for _, options in named(listed, _SIZING):
            if options.get("size") is None:
                options.put("size", size)
        start = len(named(listed[:1], DECODERS))
        if not named(listed, _SIZING):
            end = first_position(listed, ("Normalize", "AlternatingFlip"))
            return [*listed[:end], *fitting, *listed[end:]]
        if small_size and not named(listed, _SCALING):  # so that prediction takes pictures of other sizes too
            return [*listed[:start], operation("Resize", size=list(small_size)), *listed[start:]]
        return listed

    listed_training, listed_evaluation = listed_operations(config.train), listed_operations(config.eval)
    if listed_training is None:
        listed_training = [] if small_size else augmenting
    training = completed(sized(listed_training), default_decoder(architecture), normalize)
    if listed_evaluation is None:
        centred = [centre for entry in training for centre in _centred(entry, defaults, small_size)]
        listed_evaluation = without_augmentation(centred, findings)
    evaluation = completed(sized(listed_evaluation), training[0], named(training, ["Normalize"])[0])
    if not for_testing_only:
        warn_of_colour_order(training, evaluation, findings)
    return Plan(training, evaluation)


def _crop(size: list[int], defaults: InputDefaults) -> list[Operation]:
    scaled = [math.floor(side / defaults.crop_share + 1e-9) for side in size]
    is_own_oblong = size[0] != size[1] and tuple(size) == defaults.size
    if defaults.crop_mode == "border" or (defaults.crop_mode == "center" and is_own_oblong):
        framing = {"inside": defaults.crop_mode == "border", "fill": [round(255 * value) for value in defaults.mean]}
        return [operation("FitAndCrop", size=size, scaled=scaled, **framing, interpolation=defaults.interpolation)]
    keeps_shape = size[0] == size[1] and defaults.crop_mode != "squash"
    resize = operation("Resize", size=scaled[0] if keeps_shape else scaled, interpolation=defaults.interpolation)
    return [resize, operation("CenterCrop", size=size)]


def _centred(entry: Operation, defaults: InputDefaults, small_size: tuple[int, int] | None) -> list[Operation]:
    """The operation's counterpart without chance."""
    name, options = entry
    if (
        name not in ("RandomResizedCrop", "RandomCrop")
        or not options["size"]
        or not isinstance(options["size"], int | list)
    ):
        return [entry]
    size = list(height_and_width(options["size"]))
    if name == "RandomResizedCrop":
        return [operation("Resize", size=size)] if small_size else _crop(size, defaults)
    return [] if tuple(size) == small_size else [operation("CenterCrop", size=size)]


def _takes(model: nn.Module, architecture: Section, size: tuple[int, int]) -> bool:
    try:
        with evaluation_mode(model), torch.no_grad():
            model(torch.zeros(1, architecture.get("in_channels", 3), *size))
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True
