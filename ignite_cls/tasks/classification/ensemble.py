"""Average classifiers, and an image with its mirror image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from ...errors import UserError
from ..ensemble import Ensemble, Member, PredictOptions
from ..results import Prediction

if TYPE_CHECKING:
    from ..base import Task
    from .task import Classification
    from .whole_image import WholeImageTask


class LogitEnsemble(Ensemble):
    """For tasks that give a logit for each label."""

    supported_options = ("top_k", "flip")
    takes_several = True
    task: WholeImageTask

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        super().__init__(members, options)
        for member in members:
            if set(member.task.labels) != set(self.task.labels):
                raise UserError(f"{member.name} has other classes than {members[0].name}. They cannot be averaged.")

    def columns_of(self, task: Task) -> list[int]:
        """Its outputs, in the first member's order of classes."""
        column = {label: index for index, label in enumerate(task.labels)}
        return [column[label] for label in self.task.labels]

    def outputs(self, member: Member, inputs: Tensor) -> Sequence[Tensor]:
        """Each image's logits as [views, classes]."""
        views = [inputs, inputs.flip(3)] if self.options.flip else [inputs]
        logits = torch.stack([member.infer(view) for view in views], dim=1).cpu()
        return list(logits[..., self.columns_of(member.task)])

    def combine(self, by_member: Sequence[Sequence[Tensor]]) -> list[Prediction]:
        logits = torch.cat([torch.stack(list(outputs)) for outputs in by_member], dim=1)
        averaged = logits[:, 0] if logits.shape[1] == 1 else self.averaged(logits.double())
        return self.task.predictions(averaged, self.options.top_k)

    def averaged(self, logits: Tensor) -> Tensor:
        """From [N, views, classes], the logits of the mean probabilities."""
        return logits.log_softmax(dim=2).logsumexp(dim=1) - math.log(logits.shape[1])


class AveragingEnsemble(LogitEnsemble):
    """Averages the members' probabilities, and their thresholds if all have one for the same class."""

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        super().__init__(members, options)
        tasks = [cast("Classification", member.task) for member in members]
        positive = tasks[0].options.positive_class
        thresholds = [t.threshold for t in tasks if t.threshold is not None and t.options.positive_class == positive]
        tasks[0].threshold = fmean(thresholds) if len(thresholds) == len(tasks) else None
