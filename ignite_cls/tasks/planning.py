"""Steps of planning transforms that all tasks take."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..config.components import is_import_path
from ..config.schema import Operation, Train, operations_of
from ..config.section import Section
from ..data.bit_depth import white_level_of
from ..data.samples import Samples
from ..data.transforms.catalogue import IMPLICIT
from ..images.catalogue import DECODERS, DETERMINISTIC
from ..support.findings import Findings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """The complete operations of the two pipelines."""

    training: list[Operation]
    evaluation: list[Operation]


def operation(name: str, **options: Any) -> Operation:
    return name, Section.of(options, "defaults", f"transforms.{name}")


def named(operations: Sequence[Operation], names: Collection[str]) -> list[Operation]:
    return [entry for entry in operations if entry[0] in names]


def first_position(operations: Sequence[Operation], names: Collection[str]) -> int:
    """Of an operation with one of these names, or the end."""
    return next((index for index, (name, _) in enumerate(operations) if name in names), len(operations))


def listed_operations(split: Train) -> list[Operation] | None:
    """The image operations that a split lists, or None if it has no list."""
    dataset = split.dataset or Section()
    if dataset.get("transforms") is None:
        return None
    return [entry for entry in operations_of(dataset) if entry[0] not in IMPLICIT]


def without_augmentation(training: Sequence[Operation], findings: Findings) -> list[Operation]:
    for name, options in training:
        if is_import_path(name):
            findings.warn(
                "transform_not_in_evaluation",
                f"{options.locate()} is taken for augmentation, so evaluation and prediction leave it out. "
                "If they need it, list Eval.dataset.transforms.",
            )
    return named(training, DETERMINISTIC)


def completed(operations: Sequence[Operation], decoder: Operation, normalize: Operation) -> list[Operation]:
    """With a decoder first and a ``Normalize``: the given ones, unless the list has its own."""
    own_decoders = named(operations, DECODERS)
    if own_decoders and (len(own_decoders) > 1 or operations[0][0] not in DECODERS):
        raise own_decoders[-1][1].error("decoding must be the first transform, and be listed once.")
    rest = [normalize if name == "Normalize" and not options else (name, options) for name, options in operations]
    return [*([] if own_decoders else [decoder]), *rest, *([] if named(rest, ["Normalize"]) else [normalize])]


def default_decoder(architecture: Section) -> Operation:
    return operation("Decode", img_mode="Gray" if architecture.get("in_channels", 3) == 1 else "RGB", background=255)


def with_white_level(plan: Plan, samples: Samples) -> Plan:
    """Where a ``Decode`` leaves it open: the training one's, or else the one that the images show. Bands follow too."""
    name, options = plan.training[0]
    if name != "Decode":
        return plan
    level, bands = options.get("white_level"), options.get("bands")
    if level is None and (level := white_level_of(samples)):
        logger.info(
            "The 16-bit images keep to values up to %d, which is taken for white (Decode's white_level).", level
        )

    def filled(operations: list[Operation]) -> list[Operation]:
        name, options = operations[0][0], operations[0][1].copy()
        for key, value in (("white_level", level), ("bands", bands)):
            if value and name == "Decode" and options.get(key) is None:
                options.put(key, value)
        return [(name, options), *operations[1:]]

    return Plan(filled(plan.training), filled(plan.evaluation))


def warn_of_colour_order(training: Sequence[Operation], evaluation: Sequence[Operation], findings: Findings) -> None:
    modes = [operations[0][1].get("img_mode", "RGB") for operations in (training, evaluation)]
    if modes in (["RGB", "BGR"], ["BGR", "RGB"]):
        findings.warn(
            "colour_order",
            f"{evaluation[0][1].locate()}: training decodes to {modes[0]} but evaluation to {modes[1]}, so the model "
            "is scored and deployed on colours that it never saw. The config is followed; give both one img_mode.",
        )
