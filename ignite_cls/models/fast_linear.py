"""A linear layer on many tokens, run as a 1 x 1 convolution.

On x86, torch gives matrix products to MKL and convolutions to oneDNN, which is up to twice as fast on AMD's processors.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEAST_ROWS = 64


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_exported = torch.jit.is_tracing() or torch.compiler.is_exporting()
    if is_exported or not x.is_cpu or x.ndim < 3 or x.numel() < _LEAST_ROWS * x.shape[-1]:
        return F.linear(x, weight, bias)
    column = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    return F.conv2d(column, weight[:, :, None, None], bias).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def use_fast_linear(model: nn.Module) -> None:
    """In place. The weights and their names stay the same."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = FastLinear
