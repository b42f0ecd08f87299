"""Stop a model from being built larger than the weights that are meant for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.arange, torch.linspace)
_SLACK_BYTES = 128 << 20  # for masks, position tables and heads that are built and then replaced
_LEAST_BYTES_A_TENSOR = 4096  # with the module around it, so that a million empty layers count too


class TooLarge(BaseException):
    """Not an ``Exception``, so that it passes the handlers that explain a model's other errors."""


class AllocationLimit(TorchFunctionMode):
    """Within it, a new tensor is refused, before it is allocated, once there are several times these weights."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        super().__init__()
        # By storage, since a view can have any shape over a single byte.
        storages = [tensor.untyped_storage() for tensor in weights.values() if isinstance(tensor, Tensor)]
        self._left = _SLACK_BYTES + 4 * sum({each.data_ptr(): each.nbytes() for each in storages}.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES:
            shape_only = func(*args, **kwargs | {"device": "meta", "out": None})
            self._left -= max(shape_only.nbytes, _LEAST_BYTES_A_TENSOR)
            if self._left < 0:
                raise TooLarge
        return func(*args, **kwargs)
