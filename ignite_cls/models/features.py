"""The vector from which a model's last layer decides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..errors import UserError


class _LastLayerInput(TorchFunctionMode):
    """Watches functions, not modules, so it also sees into a graph."""

    features: Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        is_layer = func in (F.linear, F.conv2d) or (func is torch.matmul and isinstance(args[1], nn.Parameter))
        if is_layer and args:
            self.features = args[0]
        return func(*args, **kwargs or {})


def pooled(features: Tensor) -> Tensor:
    """[N, D], from feature maps [N, D, H, W] or tokens [N, T, D]."""
    if features.ndim == 2:
        return features
    return features.mean(dim=(2, 3) if features.ndim == 4 else 1)


def embed(model: nn.Module, images: Tensor, layer: str | None) -> Tensor:
    """[N, D]: the mean of that first layer's output or, without one, the last layer's input."""
    return pooled(model.get_submodule(layer)(images)) if layer else head_input(model, images)


def head_input(model: nn.Module, images: Tensor) -> Tensor:
    return with_head_input(model, images)[1]


def with_head_input(forward: Callable[[Tensor], Any], images: Tensor) -> tuple[Any, Tensor]:
    """The outputs, and [N, D] of what the last layer has taken."""
    with _LastLayerInput() as watcher:
        outputs = forward(images)
    if watcher.features is None or len(watcher.features) != len(images):
        raise UserError("This model does not end in a linear layer, so it has no features to give. Use .module.")
    return outputs, pooled(watcher.features)
