"""Limit the size of the gradient."""

from __future__ import annotations

from ignite.engine import Engine
from torch import Tensor, nn
from torch.optim import Optimizer

from .core.events import before_update
from .core.handler import Handler


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class GradientClip(Handler):
    """Before each update, scales the gradients down so that their joint L2 norm is at most ``max_norm``.

    In a step of your own with a ``GradScaler``, call ``scaler.unscale_(optimizer)`` before ``scaler.step``.

    Example:
        >>> import torch
        >>> weight = torch.zeros(1, requires_grad=True)
        >>> optimizer = torch.optim.SGD([weight], lr=1.0)
        >>> def step(engine, slope):
        ...     (slope * weight).sum().backward()
        ...     optimizer.step()
        >>> trainer = Engine(step)
        >>> GradientClip(optimizer, max_norm=2.0).attach(trainer)
        >>> _ = trainer.run([100.0])
        >>> round(weight.item(), 3)
        -2.0
    """

    stage = "clip"

    def __init__(self, optimizer: Optimizer, max_norm: float) -> None:
        if not max_norm > 0:
            raise ValueError(f"max_norm must be above 0, not {max_norm}")
        self._optimizer, self.max_norm = optimizer, max_norm

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        before_update(engine, self._optimizer, self._clip)

    def _clip(self, engine: Engine) -> None:
        nn.utils.clip_grad_norm_(parameters_of(self._optimizer), self.max_norm)  # fused where the device can
