"""Average multi-label models, and an image with its mirror image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..classification.ensemble import LogitEnsemble
from ..ensemble import Member, PredictOptions

if TYPE_CHECKING:
    from .task import MultiLabel


class LabelEnsemble(LogitEnsemble):
    """Averages each label's probabilities, and its thresholds."""

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        super().__init__(members, options)
        tasks = [cast("MultiLabel", member.task) for member in members]
        tasks[0].thresholds = np.mean([task.thresholds[self.columns_of(task)] for task in tasks], axis=0)

    def averaged(self, logits: Tensor) -> Tensor:
        return torch.logsumexp(F.logsigmoid(logits), dim=1) - torch.logsumexp(F.logsigmoid(-logits), dim=1)
