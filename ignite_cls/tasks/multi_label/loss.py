"""The multi-label loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import suggest
from ...handlers.core.limits import require_range


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss):
    """``pos_weight`` is a number, a list in label order, a mapping by name, or ``balanced``: negatives / positives."""

    def __init__(
        self,
        classes: Sequence[str],
        label_shares: Callable[[], np.ndarray],
        pos_weight: Literal["balanced"] | float | Sequence[float] | Mapping[str, float] | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        if not 0 <= label_smoothing < 1:
            raise ValueError("label_smoothing must be at least 0 and below 1")
        weights: Any = pos_weight
        if pos_weight == "balanced":
            weights = [(1 - share) / share if 0 < share < 1 else 1.0 for share in label_shares().tolist()]
        elif isinstance(pos_weight, Mapping):
            for name in pos_weight.keys() - set(classes):
                raise ValueError(f"pos_weight names no label '{name}'. {suggest(name, classes)}")
            weights = [pos_weight.get(name, 1.0) for name in classes]
        elif isinstance(pos_weight, int | float):
            weights = [pos_weight] * len(classes)
        if weights is not None and len(weights) != len(classes):
            raise ValueError(f"pos_weight has {len(weights)} numbers for {len(classes)} labels")
        require_range(0, 10**9, pos_weight=weights)
        super().__init__(pos_weight=None if weights is None else torch.tensor(weights).float())
        self._smoothing = label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(input, target * (1 - self._smoothing) + self._smoothing / 2)
