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
    from .task import Classification


class AveragingEnsemble(Ensemble):
    """Averages the members' probabilities, and their thresholds if all have one for the same class."""

    supported_options = ("top_k", "flip")
    takes_several = True
    task: Classification

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        super().__init__(members, options)
        for member in members:
            if set(member.task.labels) != set(self.task.labels):
                raise UserError(f"{member.name} has other classes than {members[0].name}. They cannot be averaged.")
        tasks = [cast("Classification", member.task) for member in members]
        positive = self.task.options.positive_class
        thresholds = [t.threshold for t in tasks if t.threshold is not None and t.options.positive_class == positive]
        self.task.threshold = fmean(thresholds) if len(thresholds) == len(tasks) else None

    def outputs(self, member: Member, inputs: Tensor) -> Sequence[Tensor]:
        """Each image's logits as [views, classes], in the first member's order of classes."""
        views = [inputs, inputs.flip(3)] if self.options.flip else [inputs]
        logits = torch.stack([member.infer(view) for view in views], dim=1).cpu()
        column = {label: index for index, label in enumerate(member.task.labels)}
        return list(logits[..., [column[label] for label in self.task.labels]])

    def combine(self, by_member: Sequence[Sequence[Tensor]]) -> list[Prediction]:
        logits = torch.cat([torch.stack(list(outputs)) for outputs in by_member], dim=1)
        view_count = logits.shape[1]
        if view_count == 1:
            return self.task.predictions(logits[:, 0], self.options.top_k)
        log_mean = logits.double().log_softmax(dim=2).logsumexp(dim=1) - math.log(view_count)
        return self.task.predictions(log_mean, self.options.top_k)
