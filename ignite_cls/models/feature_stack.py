"""``feature_stack``: one linear head on the pooled layers of one or more pretrained models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..handlers.evaluation import evaluation_mode
from .hub import HubClassifier
from .members import Member, Reader
from .tuned_copies import Tuned, TunedCopies

NAME = "feature_stack"
MOST_MEMBERS = 4


class FeatureStack(nn.Module):
    """``described_by`` lists the ``members``, any ``tuned`` model, and the networks of all their ``starts``.

    The head takes the members' features, and after them the tuned copies' logits.
    """

    no_decay_words = HubClassifier.no_decay_words

    def __init__(self, network: Mapping[str, Any], num_classes: int) -> None:
        super().__init__()
        if not 1 <= len(network["members"]) <= MOST_MEMBERS:
            raise ValueError(f"it takes 1 to {MOST_MEMBERS} members")
        self.described_by, members = network, [Member(**each) for each in network["members"]]
        self.members = nn.ModuleList(Reader(member, network["starts"][at]) for at, member in enumerate(members))
        tuned = network.get("tuned")
        self.tuned = TunedCopies(Tuned(**tuned), network["starts"][len(members)], num_classes) if tuned else None
        with torch.no_grad(), evaluation_mode(self):
            width = self._features(torch.zeros(1, 3, *members[0].size)).shape[1]
        self.head = nn.Linear(width, num_classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def _features(self, images: Tensor) -> Tensor:
        blocks = [block for reader in self.members for block in reader(images)]
        return torch.cat([*blocks, self.tuned(images)] if self.tuned else blocks, dim=1)

    def forward(self, images: Tensor) -> Tensor:
        if self.tuned and self.tuned.dealt is not None:
            return self.tuned(images)
        return self.head(self._features(images))
