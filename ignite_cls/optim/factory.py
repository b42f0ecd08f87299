"""Optimizers by name, and their parameter groups."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from ..config.components import construct, find
from ..config.section import Section
from ..handlers.core.limits import require_range
from .muon import ConvMuon

_CANNOT_STEP_ALONE = ("LBFGS", "SparseAdam")
_KNOWN = {
    name: member
    for name, member in vars(torch.optim).items()
    if inspect.isclass(member) and issubclass(member, Optimizer) and name != "Optimizer"
} | {"ConvMuon": ConvMuon}


def _exempts_from_decay(filter_bias_and_bn: bool = False, weight_decay: float = 0.0) -> bool:
    return filter_bias_and_bn and weight_decay > 0


def _check_ranges(
    lr: float = 0.0,
    weight_decay: float = 0.0,
    eps: float | Sequence[float | None] = 0.0,
    momentum: float = 0.0,
    dampening: float = 0.0,
    alpha: float = 0.0,
    betas: tuple[float, float] = (0.0, 0.0),
    ns_steps: int = 0,
    differentiable: bool = False,
) -> None:
    """Of the options that the built-in optimizers share. Few of them refuse a value that can only give rubbish."""
    require_range(0, 10_000, lr=lr, weight_decay=weight_decay, eps=eps, ns_steps=ns_steps)
    require_range(0, 1, momentum=momentum, dampening=dampening, alpha=alpha, betas=betas)
    if 1 in betas or differentiable:
        raise ValueError("betas must be below 1" if 1 in betas else "differentiable is not for training; remove it")


def build_optimizer(section: Section, model: nn.Module) -> Optimizer:
    factory = find(section, _KNOWN, "optimizer")
    if section["name"] in _CANNOT_STEP_ALONE:
        raise section.error(f"{section['name']} needs a closure or sparse gradients. Choose another.", "name")
    if section["name"] in _KNOWN:
        construct(_check_ranges, section, ignored=section.keys() - inspect.signature(_check_ranges).parameters.keys())
    if "params" in section:
        raise section.error(
            "the trainer supplies the parameters. To hold some still, use the freeze handler.", "params"
        )
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    groups: list[dict[str, Any]] = [{"params": list(trainable.values())}]
    if construct(_exempts_from_decay, section, ignored=section.keys() - {"filter_bias_and_bn", "weight_decay"}):
        words = getattr(model, "no_decay_words", ())
        is_exempt = {
            name: parameter.ndim <= 1 or name.endswith(".bias") or any(word in name for word in words)
            for name, parameter in trainable.items()
        }
        groups = [
            {"params": [parameter for name, parameter in trainable.items() if is_exempt[name]], "weight_decay": 0.0},
            {"params": [parameter for name, parameter in trainable.items() if not is_exempt[name]]},
        ]
    provided: dict[str, Any] = {"params": groups}
    if section["name"] in _KNOWN and not any(section.get(key) for key in ("foreach", "dampening")):
        provided["fused"] = True
    optimizer = construct(factory, section, provided, ignored=("name", "filter_bias_and_bn"))
    if factory is torch.optim.SGD and optimizer.defaults["fused"] and optimizer.defaults["momentum"]:
        # Fused SGD makes all its buffers in its first step: none for a part that thaws later, and junk if that step
        # is vetoed. Without dampening, starting from zero is the same.
        for parameter in trainable.values():
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer
