"""The base of our metrics."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from ignite.metrics import Metric

from ..core.collective import reduce_on_main

logger = logging.getLogger(__name__)

Transform = Callable[[Any], Any]
Device = str | torch.device


def unchanged(output: Any) -> Any:
    return output


class ExactMetric(Metric):
    """An Ignite metric whose value does not depend on how the samples were dealt to batches or ranks.

    Each batch is boiled down by ``summarise``; ``combine`` sees the parts of all ranks, in no fixed order. A rank may
    have none, where Ignite's own metrics hang or abort. An undefined value is NaN, and the log says why.

    Args:
        device: Where a result that is a tensor is put. The sums are made on the host, where they are exact.
    """

    examples = ""
    """A few of the samples, for the log."""

    def __init__(self, output_transform: Transform = unchanged, device: Device = "cpu") -> None:
        super().__init__(output_transform=output_transform, skip_unrolling=True)
        self.result_device = torch.device(device)

    def reset(self) -> None:
        self.parts: list[Any] = []

    def update(self, output: Sequence[Any]) -> None:
        self.parts.append(self.summarise(*output))

    def compute(self) -> Any:
        return reduce_on_main(self.parts, self.combine)

    def summarise(self, predictions: Any, targets: Any) -> Any:
        raise NotImplementedError

    def combine(self, parts: list[Any]) -> Any:
        raise NotImplementedError


def undefined(metric: str, reason: str) -> float:
    logger.warning("%s is undefined: %s.", metric, reason)
    return math.nan


def to_numpy(values: Any) -> np.ndarray:
    """On the host. It may share the tensor's memory, so whatever is kept must be copied."""
    tensor = torch.as_tensor(values).detach()
    is_half = tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor.to("cpu", torch.float32 if is_half else tensor.dtype).numpy()


def logits_and_targets(logits: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
    """Logits as [N, classes] and targets as [N]. A single column of logits is the log-odds of class 1."""
    scores, classes = to_numpy(logits), to_numpy(targets).reshape(-1).astype(np.int64)
    if scores.ndim == 1 or scores.shape[1] == 1:
        scores = np.stack([np.zeros_like(scores.reshape(-1)), scores.reshape(-1)], axis=1)
    if len(scores) != len(classes) or (len(classes) and not 0 <= classes.min() <= classes.max() < scores.shape[1]):
        raise ValueError(f"expected one class index from 0 to {scores.shape[1] - 1} for each of {len(scores)} rows")
    return scores, classes
