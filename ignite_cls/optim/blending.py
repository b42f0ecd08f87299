"""Weigh two models' logits against each other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from .ridge import Labels


@dataclass(frozen=True)
class Blend:
    """Each weight scales how far that model's logits lie from the ``prior``."""

    weights: tuple[float, float]
    prior: Tensor

    @classmethod
    def of(cls, labels: Labels, first: Tensor, second: Tensor) -> Blend:
        """With the lowest loss, given both models' logits out of fold."""
        departures = torch.stack([first, second], dim=2) - labels.prior[:, None]

        @torch.enable_grad()
        def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
            loss = labels.losses(departures @ weights + labels.prior).sum()
            return loss.item(), torch.autograd.grad(loss, weights)[0].double().numpy()

        best = minimize(loss_and_gradient, [0.5, 0.5], jac=True, bounds=[(0, 3)] * 2).x
        return cls((float(best[0]), float(best[1])), labels.prior)

    def logits(self, first: Tensor, second: Tensor) -> Tensor:
        return self.weights[0] * (first - self.prior) + self.weights[1] * (second - self.prior) + self.prior

    def head(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """From the first model's head, one that takes its features and then the second model's logits."""
        wider = torch.cat([self.weights[0] * weight, self.weights[1] * torch.eye(len(weight))], dim=1)
        return wider, self.logits(bias, torch.zeros_like(bias))
