"""Copies of a pretrained model that are fine-tuned side by side, each without one fold of the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..handlers.evaluation import evaluation_mode
from ..support.limits import require_range
from .members import Member, Reader


@dataclass(frozen=True)
class Tuned:
    """What is fine-tuned."""

    start: str
    size: Sequence[int]
    copies: int = 3
    frozen_share: float = 0.0
    """Of its tensors of weights, from the first. Those layers cost the most to train, and change the least."""

    def __post_init__(self) -> None:
        require_range(2, 10, copies=self.copies)
        require_range(0, 1, frozen_share=self.frozen_share)
        vars(self).update(size=self.member.size)

    @property
    def member(self) -> Member:
        return Member(self.start, self.size, stages=(), grid=False)

    def described(self) -> dict[str, Any]:
        return asdict(self) | {"size": list(self.size)}


def freeze_first(module: nn.Module, share: float) -> None:
    parameters = list(module.parameters())
    for parameter in parameters[: round(share * len(parameters))]:
        parameter.requires_grad_(False)


class _Copy(nn.Module):
    def __init__(self, tuned: Tuned, network: Mapping[str, Any], num_classes: int) -> None:
        super().__init__()
        self.reader = Reader(tuned.member, network)
        freeze_first(self.reader, tuned.frozen_share)
        with torch.no_grad(), evaluation_mode(self.reader):
            (features,) = self.reader(torch.zeros(1, 3, *tuned.size))
        self.head = nn.Linear(features.shape[1], num_classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.reader(images)[0]).float()


class TunedCopies(nn.ModuleList):
    """Gives the mean of their logits. So they use all the data, and yet each sample has a copy that can score it."""

    def __init__(self, tuned: Tuned, network: Mapping[str, Any], num_classes: int) -> None:
        super().__init__(_Copy(tuned, network, num_classes) for _ in range(tuned.copies))
        self.dealt: Tensor | None = None
        """In training: for each image of the batch, the one copy that is to learn from it. It lies on the host."""

    def forward(self, images: Tensor) -> Tensor:
        if self.dealt is None:
            first, *others = (copy(images) for copy in self)
            return sum(others, first) / len(self)
        shares = [(self.dealt == index).nonzero()[:, 0] for index in range(len(self))]
        logits = [copy(images[rows]) for copy, rows in zip(self, shares, strict=True) if len(rows)]
        return torch.cat(logits)[torch.cat(shares).argsort()]
