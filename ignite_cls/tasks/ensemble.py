"""Predict with one trained model, or with several together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from ..errors import UserError
from .results import Prediction

if TYPE_CHECKING:
    from .base import Task


@dataclass(frozen=True)
class PredictOptions:
    """``Predictor``'s options that only some tasks have."""

    top_k: int = 0
    allowed_characters: str | None = None
    flip: bool = False


@dataclass(frozen=True)
class Member:
    name: str
    task: Task
    model: nn.Module
    in_memory_format: Callable[[Tensor], Tensor]

    def infer(self, inputs: Tensor) -> Any:
        return self.task.infer(self.model, self.in_memory_format(inputs), None)


class Ensemble:
    """This one takes a single member and no options. A task that offers more has a subclass."""

    supported_options: ClassVar[tuple[str, ...]] = ()
    takes_several: ClassVar[bool] = False

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        self.task, self.options = members[0].task, options
        for member in members[1:]:
            if type(member.task) is not type(self.task):
                raise UserError(f"{member.name} has another task than {members[0].name}. They cannot be averaged.")
            if not self.takes_several:
                raise UserError(f"{self.task.kind} models cannot be averaged. Name one.")
        for option in fields(options):
            if getattr(options, option.name) != option.default and option.name not in self.supported_options:
                flag = option.name.replace("_", "-")
                raise UserError(f"{option.name} (--{flag}) is not for {self.task.kind} models. Leave it out.")

    def outputs(self, member: Member, inputs: Tensor) -> Sequence[Any]:
        """What one member makes of each image of a batch."""
        return member.task.predictions(member.infer(inputs))

    def combine(self, by_member: Sequence[Sequence[Any]]) -> list[Prediction]:
        """One prediction for each image, from every member's ``outputs``."""
        return list(by_member[0])
