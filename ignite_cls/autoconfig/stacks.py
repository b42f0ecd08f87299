"""Recipes that put a linear head on pretrained models. ``fit`` searches among them, and ``init`` takes one by rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..models.feature_stack import NAME
from ..models.members import Member
from ..models.tuned_copies import Tuned
from ..tasks.classification.review import changed_by_flip
from .recipe import Freezing, Optimizer, Recipe, Transform
from .training_data import TrainingData

STARTS = [
    "timm:mobilenetv3_large_100.ra_in1k",
    "hf:facebook/dinov2-small",
    "timm:convnext_tiny.fb_in22k",
    "timm:efficientnet_b0.ra_in1k",
]
"""In the order in which they are tried. The first is the cheapest, to have a model early."""
SMALL_STARTS, LARGE_STARTS = ["timm:mobilenetv3_small_100.lamb_in1k"], ["hf:facebook/dinov2-base"]

BATCH_OF_A_COPY = 16
_SIDES, _PATCH = (224, 168, 112, 84, 56), 14

Stack = tuple[Member, ...]


@dataclass(frozen=True)
class Tuning:
    model: Tuned
    steps: int
    has_batch_norm: bool
    """Such a model takes far larger steps."""
    on_gpu: bool = False

    @property
    def batch_size(self) -> int:
        return self.model.copies * BATCH_OF_A_COPY * (1 + self.on_gpu)


@dataclass(frozen=True)
class Teaching:
    members: Stack
    unlabelled: str
    count: int


@dataclass(frozen=True)
class Design:
    """Frozen members. A fine-tuned model may stand beside them, or slower ones may teach their head."""

    members: Stack
    tuning: Tuning | None = None
    teaching: Teaching | None = None

    @property
    def teachers(self) -> Stack:
        return self.teaching.members if self.teaching else ()

    @property
    def title(self) -> str:
        """For the user."""
        parts = [f"{short_title(member)} ({_reading_of(member)})" for member in self.members]
        if self.tuning:
            parts.append(f"{self.tuning.model.copies} fine-tuned copies of {short_title(self.tuning.model.member)}")
        teachers = " and ".join(map(short_title, self.teachers))
        return " + ".join(parts) + (f", distilled from {teachers}" if teachers else "")

    def described(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> Design:
        def stack(owner: Mapping[str, Any]) -> Stack:
            return tuple(Member(**each) for each in owner["members"])

        tuning, teaching = described["tuning"], described["teaching"]
        return cls(
            stack(described),
            tuning and Tuning(**tuning | {"model": Tuned(**tuning["model"])}),
            teaching and Teaching(**teaching | {"members": stack(teaching)}),
        )


def short_title(member: Member) -> str:
    name = member.start.partition(":")[2].rpartition("/")[2].partition(".")[0]
    return f"{name} at {member.size[0]} x {member.size[1]}"


def _reading_of(member: Member) -> str:
    stages = f"{'/'.join(member.poolings)} of stages {','.join(map(str, member.stages))}"
    parts = {stages: member.stages, "grid": member.grid, "final layer": member.final, "mirrored": member.mirror}
    return ", ".join(name for name, is_read in parts.items() if is_read)


def member_sizes(data: TrainingData) -> list[tuple[int, ...]]:
    """The largest first. That is also the size of the stack's input."""
    return [tuple(data.input_size(side, _PATCH)) for side in _SIDES if data.are_photos or side <= 112]


def may_mirror(data: TrainingData) -> bool:
    return data.are_photos and not changed_by_flip(sorted(data.train.class_counts))


def stack_recipe(data: TrainingData, design: Design) -> Recipe:
    size, teaching = list(member_sizes(data)[0]), design.teaching
    teacher = teaching and vars(teaching) | {"members": _described(teaching.members)}
    recipe = Recipe(
        start=design.title,
        seconds=0,
        architecture={"name": NAME, "pretrained": True, "input_size": size, "members": _described(design.members)},
        optimizer=Optimizer("AdamW", 1e-3, 0),
        epochs=1,
        warmup_epochs=0,
        training_transforms=[*data.decoder("RGB", max(size)), {"Resize": {}}],
        batch_size=2,
        freezing=Freezing("head"),
        handlers={"linear_head": {"teacher": teacher} if teacher else True},
        metric={"per_class": True},
    )
    return _with_tuning(recipe, data, design.tuning) if design.tuning else recipe


def _described(members: Sequence[Member]) -> list[dict[str, Any]]:
    return [member.described() for member in members]


def _with_tuning(recipe: Recipe, data: TrainingData, tuning: Tuning) -> Recipe:
    jitter = {"degrees": [-10, 10], "translate": [0.05, 0.05], "scale": [0.95, 1.25], "interpolation": "bilinear"}
    transforms: list[Transform] = [
        *recipe.training_transforms[:-1],
        {"Resize": {"size": list(tuning.model.size)}},
        {"RandomAffine": jitter | ({"degrees": [-2, 2]} if data.is_elongated else {})},
        {"ColorJitter": {"brightness": 0.2, "contrast": 0.2}},
        *([{"RandomHorizontalFlip": None}] if may_mirror(data) else []),
    ]
    rate, head_rate = (1e-3, 5e-3) if tuning.has_batch_norm else (5e-5, 2e-3)
    return replace(
        recipe,
        architecture={**recipe.architecture, "tuned": tuning.model.described()},
        optimizer=Optimizer("AdamW", rate, 0.05, groups=[{"match": "tuned.?.head", "lr": head_rate}]),
        warmup_epochs=0.15,
        training_transforms=transforms,
        evaluation_transforms=[{"Resize": {}}],
        batch_size=tuning.batch_size,
        samples_per_epoch=tuning.steps * tuning.batch_size,
        freezing=None,
        settings={"use_amp": tuning.on_gpu or None},
    )
