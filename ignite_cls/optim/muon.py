"""Muon (Jordan et al., 2024) for convolutional networks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from ..runtime.device import has_fast_bfloat16


def orthogonalised(matrix: Tensor, steps: int) -> Tensor:
    """Push the singular values towards 1 with the quintic Newton-Schulz iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if is_tall else matrix
    x = x / (x.norm() + 1e-7)
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if is_tall else x


class ConvMuon(Optimizer):
    """Orthogonalised momentum for convolution kernels, and AdamW for all other parameters.

    ``torch.optim.Muon`` takes matrices only. Kernel updates are scaled to the size of AdamW's, so one rate serves both.
    """

    _step_supports_amp_scaling = True  # like a fused optimizer, it skips a step by ``found_inf``, a flag on the device

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        momentum: float = 0.9,
        ns_steps: int = 3,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        defaults = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "ns_steps": ns_steps, "betas": betas}
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        skips, scale = getattr(self, "found_inf", None), getattr(self, "grad_scale", None)
        if scale is not None:
            torch._foreach_div_(
                [p.grad for group in self.param_groups for p in group["params"] if p.grad is not None], scale
            )
        for group in self.param_groups:
            others = []
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                # A depthwise or single-channel kernel has too few directions for orthogonalising to help.
                if parameter.ndim == 4 and parameter.shape[1] > 1:
                    self._update_kernel(parameter, parameter.grad, group, skips)
                else:
                    others.append(parameter)
            self._update_others(others, group, skips)

    def _update_kernel(self, kernel: Tensor, gradient: Tensor, group: dict[str, Any], skips: Tensor | None) -> None:
        state = self.state[kernel]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(kernel)
        if skips is not None:  # so that the average stays as it is
            gradient = torch.where(skips.bool(), state["momentum_buffer"], gradient)
        average = state["momentum_buffer"].lerp_(gradient, 1 - group["momentum"])
        direction = gradient.lerp(average, group["momentum"]).permute(0, 2, 3, 1)  # a view, in channels_last
        matrix = direction.flatten(1)
        if kernel.dtype == torch.float32 and has_fast_bfloat16(kernel.device):
            matrix = matrix.bfloat16()
        update = orthogonalised(matrix, group["ns_steps"]).reshape(direction.shape).permute(0, 3, 1, 2)
        updated = kernel if skips is None else kernel.clone()
        updated.mul_(1 - group["lr"] * group["weight_decay"])
        updated.add_(update, alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5)
        if skips is not None:
            torch.where(skips.bool(), kernel, updated, out=kernel)

    def _update_others(self, parameters: list[Tensor], group: dict[str, Any], skips: Tensor | None) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state.update(
                    exp_avg=torch.zeros_like(parameter), exp_avg_sq=torch.zeros_like(parameter), step=torch.zeros(())
                )
            state["step"] = state["step"].to(parameter.device)
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],  # type: ignore[misc]
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            found_inf=skips,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )
