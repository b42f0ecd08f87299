"""Optimizers by name: torch's, ours, ``timm:NAME`` or an import path."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from ..config.components import construct, find
from ..config.section import Section
from ..errors import import_extra, suggest
from ..handlers.core.limits import require_range
from ..handlers.gradient_clip import parameters_of
from .groups import Grouping
from .muon import ConvMuon

_CANNOT_STEP_ALONE = ("LBFGS", "SparseAdam")
_KNOWN = {
    name: member
    for name, member in vars(torch.optim).items()
    if inspect.isclass(member) and issubclass(member, Optimizer) and name != "Optimizer"
} | {"ConvMuon": ConvMuon}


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
    is_timm = str(section["name"]).startswith("timm:")
    factory = _timm_optimizer(section) if is_timm else find(section, _KNOWN, "optimizer")
    if section["name"] in _CANNOT_STEP_ALONE:
        raise section.error(f"{section['name']} needs a closure or sparse gradients. Choose another.", "name")
    if section["name"] in _KNOWN or is_timm:
        construct(_check_ranges, section, ignored=section.keys() - inspect.signature(_check_ranges).parameters.keys())
    if "params" in section:
        raise section.error(
            "the trainer supplies the parameters. To hold some still, use the freeze handler.", "params"
        )
    # An optimizer of the user's own keeps the options that it declares.
    ours = {"filter_bias_and_bn"} | ({"groups", "layer_decay"} - inspect.signature(factory).parameters.keys())
    shared = {"weight_decay", "lr"} if ours & section.keys() - {"filter_bias_and_bn"} else {"weight_decay"}
    grouping = construct(Grouping, section, ignored=section.keys() - ours - shared)
    groups = grouping.parameter_groups(model)
    provided: dict[str, Any] = {"params": groups}
    # Older releases of torch have a fused Adagrad for the CPU alone.
    has_kernel = factory is not torch.optim.Adagrad or all(parameter.is_cpu for parameter in model.parameters())
    if section["name"] in _KNOWN and has_kernel and not any(section.get(key) for key in ("foreach", "dampening")):
        provided["fused"] = True
    optimizer = construct(factory, section, provided, ignored=("name", *sorted(ours)))
    if factory is torch.optim.SGD and optimizer.defaults["fused"] and optimizer.defaults["momentum"]:
        # Fused SGD makes all its buffers in its first step: none for a part that thaws later, and junk if that step
        # is vetoed. Without dampening, starting from zero is the same.
        for parameter in parameters_of(optimizer):
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def _timm_optimizer(section: Section) -> Callable[..., Optimizer]:
    catalogue, name = import_extra("timm", "timm").optim, section["name"].removeprefix("timm:").lower()
    if name not in catalogue.list_optimizers():
        raise section.error(f"timm has no optimizer '{name}'. {suggest(name, catalogue.list_optimizers())}", "name")
    if catalogue.get_optimizer_info(name).second_order:
        raise section.error(f"{name} needs second derivatives. Choose another.", "name")
    try:
        factory = catalogue.get_optimizer_class(name)
    except (ImportError, AssertionError) as error:
        raise section.error(f"{name} cannot be used here: {error}.", "name") from None
    # As timm's own factory does. Its 'sgd' is Nesterov's, which cannot do without.
    return partial(factory, momentum=0.9) if catalogue.get_optimizer_info(name).has_momentum else factory
