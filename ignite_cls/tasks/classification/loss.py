"""The classification loss, and models with more than one output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import suggest
from ...handlers.core.limits import require_range

_AUXILIARY_WEIGHT = 0.3  # as GoogLeNet was trained


def main_logits(outputs: Any) -> Tensor:
    if isinstance(outputs, Mapping):
        return outputs["logits"]
    return outputs[0] if isinstance(outputs, tuple | list) else outputs


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """Cross-entropy, with two ways to serve rare classes.

    Args:
        class_weights: A list in class order, a mapping by name, or ``balanced`` for inverse frequencies.
        logit_adjustment: Add this multiple of each class's log frequency to its logit, in training only (Menon et
            al., 2021). At 1, the model's own logits treat all classes as equally common. Unlike weights, it still
            acts where the training samples are learnt by heart.
    """

    def __init__(
        self,
        classes: Sequence[str],
        count_classes: Callable[[], np.ndarray],
        label_smoothing: float = 0.0,
        class_weights: Literal["balanced"] | Sequence[float] | Mapping[str, float] | None = None,
        logit_adjustment: float = 0.0,
    ) -> None:
        require_range(0, 10, logit_adjustment=logit_adjustment)
        if not 0 <= label_smoothing < 1:
            raise ValueError("label_smoothing must be at least 0 and below 1")
        weights: Any = class_weights
        if class_weights == "balanced":
            counts = count_classes()
            weights = np.where(counts > 0, counts.sum() / np.count_nonzero(counts) / counts.clip(1), 0)
        elif isinstance(class_weights, Mapping):
            for name in class_weights.keys() - set(classes):
                raise ValueError(f"class_weights names no class '{name}'. {suggest(name, classes)}")
            weights = [class_weights.get(name, 1.0) for name in classes]
        if weights is not None and len(weights) != len(classes):
            raise ValueError(f"class_weights has {len(weights)} numbers for {len(classes)} classes")
        require_range(0, 10**9, class_weights=weights)
        if weights is not None and not any(weights):
            raise ValueError("class_weights are all 0")
        super().__init__(None if weights is None else torch.tensor(weights).float(), label_smoothing=label_smoothing)
        offsets = None
        if logit_adjustment:
            counts = count_classes().clip(1)
            offsets = torch.tensor(logit_adjustment * np.log(counts / counts.max())).float()
        self.offsets: Tensor | None
        self.register_buffer("offsets", offsets, persistent=False)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(input if self.offsets is None else input + self.offsets, target)


class WithAuxiliaryHeads(nn.Module):
    """Adds the loss of each extra output that a model such as Inception v3 gives in training."""

    def __init__(self, loss: Callable[[Tensor, Tensor], Any]) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, outputs: Any, targets: Tensor) -> Any:
        logits = main_logits(outputs)
        loss = self.loss(logits.float(), targets)
        extras = outputs[1:] if isinstance(outputs, tuple | list) else ()
        heads = [extra for extra in extras if isinstance(extra, Tensor) and extra.shape == logits.shape]
        if not heads:
            return loss
        parts = dict(loss) if isinstance(loss, Mapping) else {"loss": loss}
        losses = [self.loss(head.float(), targets) for head in heads]
        auxiliary = sum(entry["loss"] if isinstance(entry, Mapping) else entry for entry in losses)
        return parts | {"loss": parts["loss"] + _AUXILIARY_WEIGHT * auxiliary, "aux_loss": auxiliary}
