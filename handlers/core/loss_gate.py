"""Decide which updates join an average, without reading the loss from its device."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


class LossGate:
    """Lets a finite loss pass. If it ``is_gated``, only one that is at most the mean, of all or of a ``window``."""

    offered: int
    joined: Tensor
    _finite: Tensor
    _mean: Tensor
    _recent: Tensor

    def __init__(self, is_gated: bool, window: int | None) -> None:
        self._is_gated, self._window = is_gated, window
        self.load_state_dict({"counts": [0, 0, 0], "mean_loss": 0.0, "recent_losses": []})

    def offer(self, loss: Tensor) -> Tensor:
        """Whether it passes."""
        loss = loss.to(torch.float32 if loss.device.type == "mps" else torch.float64)
        if self.joined.device != loss.device:
            state = (self.joined, self._finite, self._mean, self._recent)
            self.joined, self._finite, self._mean, self._recent = (each.to(loss) for each in state)
        passes = is_finite = loss.isfinite()
        # Both means are written so that a constant loss equals its own mean exactly.
        self._finite = self._finite + is_finite
        self._mean = torch.where(is_finite, self._mean + (loss - self._mean) / self._finite, self._mean)
        if self._window:
            # NaN marks an empty place, so that both choices have one length.
            unchanged = torch.cat([torch.full_like(loss, math.nan)[None], self._recent])
            self._recent = torch.where(is_finite, torch.cat([self._recent, loss[None]]), unchanged)[-self._window :]
        if self._is_gated:
            passes = is_finite & ((self._recent - loss).nansum() >= 0 if self._window else loss <= self._mean)
        self.offered, self.joined = self.offered + 1, self.joined + passes
        return passes

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": [self.offered, int(self.joined), int(self._finite)],
            "mean_loss": float(self._mean),
            "recent_losses": [loss for loss in self._recent.tolist() if not math.isnan(loss)],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.offered = state["counts"][0]
        values = (*state["counts"][1:], state["mean_loss"], state["recent_losses"])
        self.joined, self._finite, self._mean, self._recent = (torch.tensor(v, dtype=torch.float64) for v in values)
