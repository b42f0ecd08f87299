"""What a model costs to run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ..handlers.evaluation import evaluation_mode


def net_info(model: nn.Module, input_shape: tuple[int, int, int]) -> dict[str, Any]:
    """Parameters, and the FLOPs of one image's matrix products and convolutions, a multiply-add counting as two."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    parameters = list(model.parameters())
    image = torch.zeros(1, *input_shape, device=parameters[0].device)
    # The counter cannot see into the CPU's fused attention and LSTM kernels.
    with (
        evaluation_mode(model),
        _without_gradients(parameters),
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        FlopCounterMode(display=False) as counter,
    ):
        model.forward(image)
    return {
        "parameters": sum(parameter.numel() for parameter in parameters),
        "flops": counter.get_total_flops(),
        "input_shape": list(input_shape),
    }


@contextmanager
def _without_gradients(parameters: list[nn.Parameter]) -> Iterator[None]:
    """Even under ``no_grad`` a view of a parameter asks for one, which the counter cannot follow."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    try:
        for parameter in trained:
            parameter.requires_grad_(False)
        with torch.no_grad():
            yield
    finally:
        for parameter in trained:
            parameter.requires_grad_(True)
