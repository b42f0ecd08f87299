"""Predict with one trained model, or with several together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from ..data.images import Stored
from ..data.pipeline import Pipeline, Pixels, inference_batches
from ..errors import UserError
from ..runtime.device import Runtime
from .results import Prediction

if TYPE_CHECKING:
    from .base import Task


@dataclass(frozen=True)
class PredictOptions:
    """``Predictor``'s options that only some tasks have."""

    top_k: int = 0
    allowed_characters: str | None = None
    flip: bool = False
    pattern: str | None = None
    lexicon: str | None = None
    rotations: bool = False


@dataclass(frozen=True)
class Member:
    name: str
    task: Task
    model: nn.Module
    pipeline: Pipeline
    runtime: Runtime
    batch_size: int = 1 << 30

    def infer(self, inputs: Tensor) -> Any:
        return self.task.calibrated_outputs(self.model, self.runtime.in_memory_format(inputs), None)

    def in_batches(self, loaded: Sequence[Any], run: Callable[[Tensor], Iterable[Any]]) -> list[Any]:
        """What ``run`` gives for each image that the pipeline has loaded, run in batches of one shape."""
        results: list[Any] = [None] * len(loaded)
        groups, size = inference_batches(loaded, self.task.outputs_per_column), self.batch_size
        for group in (whole[start : start + size] for whole in groups for start in range(0, len(whole), size)):
            inputs = self.pipeline.to_inputs(Pixels.stack([loaded[k] for k in group]), self.runtime.device)
            for position, output in zip(group, run(inputs), strict=True):
                results[position] = output
        return results


class Ensemble:
    """This one takes a single member and no options. A task that offers more has a subclass."""

    supported_options: ClassVar[tuple[str, ...]] = ()
    takes_several: ClassVar[bool] = False

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        self.members, self.task, self.options = members, members[0].task, options
        for member in members[1:]:
            if type(member.task) is not type(self.task):
                raise UserError(f"{member.name} has another task than {members[0].name}. They cannot be averaged.")
            if not self.takes_several:
                raise UserError(f"{self.task.kind} models cannot be averaged. Name one.")
        for option in fields(options):
            if getattr(options, option.name) != option.default and option.name not in self.supported_options:
                flag = option.name.replace("_", "-")
                raise UserError(f"{option.name} (--{flag}) is not for {self.task.kind} models. Leave it out.")

    def load(self, image: Stored) -> list[Any]:
        """The image as each member needs it. Raises ``UnreadableImage``."""
        return [member.pipeline.load(image) for member in self.members]

    @torch.no_grad()
    def answer(self, images: Sequence[list[Any]]) -> list[Prediction]:
        """For images as ``load`` gives them."""
        by_member = zip(self.members, zip(*images, strict=True), strict=True)
        return self.combine([self._run(member, own) for member, own in by_member])

    def _run(self, member: Member, images: Sequence[Any]) -> list[Any]:
        return member.in_batches(images, lambda inputs: self.outputs(member, inputs))

    def outputs(self, member: Member, inputs: Tensor) -> Sequence[Any]:
        """What one member makes of each image of a batch."""
        return member.task.predictions(member.infer(inputs))

    def combine(self, by_member: Sequence[Sequence[Any]]) -> list[Prediction]:
        """One prediction for each image, from every member's ``outputs``."""
        return list(by_member[0])
