"""Score training samples by logits that were worked out without them."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.feeds import own_batches, to_device
from ..data.samples import Samples
from ..handlers.loading.order import Request
from ..models.backbone import KnownOutputs

_SCORED_AT_ONCE = 1024


@dataclass
class OutOfFold:
    """An evaluation feed of training samples, each with the logits of a head that never saw its group."""

    samples: Samples
    ids: np.ndarray
    logits: Tensor
    encode: Any
    groups: np.ndarray

    @property
    def batch_count(self) -> int:
        return len(own_batches(len(self.ids), _SCORED_AT_ONCE))

    def group_ids(self) -> np.ndarray:
        return self.groups

    def batches(self, skipped: dict[str, str]) -> Generator[Any, None, None]:
        for rows in own_batches(len(self.ids), _SCORED_AT_ONCE):
            ids = self.ids[rows]
            labels = [*map(self.samples.label, ids.tolist())]
            yield {"logits": self.logits[rows], "labels": labels, "request": Request(ids, ids)}

    def prepare(self, batch: Any, device: torch.device) -> tuple[KnownOutputs, Any]:
        return KnownOutputs(batch["logits"].to(device)), to_device(self.encode(batch["labels"]), device)
