"""Which parameters get which rate and weight decay."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from ..config.components import construct
from ..config.section import Section
from ..handlers.core.limits import require_range
from ..handlers.core.model_parts import belongs, head_of, patterns_for

# The first number in a name, and the block within it where stages hold blocks: 'layer2.1', 'stages.0.blocks.3'.
_LAYER = re.compile(r"(.*?\.)??\d+(?=\.)(\.(blocks|layers)\.\d+(?=\.))?")


@dataclass
class _Rule:
    match: str | Sequence[str]
    lr: float | None = None
    lr_scale: float | None = None
    weight_decay: float | None = None

    def __post_init__(self) -> None:
        require_range(0, 10_000, lr=self.lr, lr_scale=self.lr_scale, weight_decay=self.weight_decay)
        if self.lr is not None and self.lr_scale is not None:
            raise ValueError("give either lr or lr_scale")
        if 0 in (self.lr, self.lr_scale):
            raise ValueError("a rate must be above 0. To hold a part still, use the freeze handler")


@dataclass
class Grouping:
    """The keys of ``Optimizer`` that divide the parameters."""

    lr: float | None = None
    weight_decay: float = 0.0
    filter_bias_and_bn: bool = False
    layer_decay: float | None = None
    groups: Sequence[Section] | None = None

    def __post_init__(self) -> None:
        if self.layer_decay is not None and not 0 < self.layer_decay <= 1:
            raise ValueError(f"layer_decay must be above 0 and at most 1, not {self.layer_decay}")
        if (self.layer_decay or self.groups) and not self.lr:
            raise ValueError("groups and layer_decay need an lr above 0")

    def parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        """The group nearest to the configured rate comes first, since its rate is the one that is logged."""
        rules = [self._rule(section, model) for section in self.groups or ()]
        depths = depths_of(model) if self.layer_decay else {}
        exempts = self.filter_bias_and_bn and self.weight_decay > 0
        words = getattr(model, "no_decay_words", ())
        # Stored optimizer states count on these groups, in this order, even if one is empty.
        plain: dict[Any, list[nn.Parameter]] = {(1.0, decay): [] for decay in ((0.0, None) if exempts else (None,))}
        members: dict[tuple[float, float | None], list[nn.Parameter]] = {} if rules or depths else plain
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            share = (self.layer_decay or 1.0) ** depths.get(name, 0)
            is_exempt = parameter.ndim <= 1 or name.endswith(".bias") or any(word in name for word in words)
            decay = 0.0 if exempts and is_exempt else None
            if rule := next((rule for rule in rules if belongs(name, rule.match)), None):
                share = rule.lr / self.lr if rule.lr and self.lr else share * (rule.lr_scale or 1)
                if rule.weight_decay is not None:
                    decay = 0.0 if self.filter_bias_and_bn and is_exempt else rule.weight_decay
            members.setdefault((max(share, 1e-30), decay), []).append(parameter)
        ordered = sorted(members, key=lambda key: max(key[0], 1 / key[0]))
        return [self._group(members[key], *key) for key in ordered]

    def _rule(self, section: Section, model: nn.Module) -> _Rule:
        rule: _Rule = construct(_Rule, section, ignored=())
        try:
            rule.match = patterns_for(model, rule.match)
        except ValueError as error:
            raise section.error(f"{error}.", "match") from None
        return rule

    def _group(self, parameters: list[nn.Parameter], share: float, decay: float | None) -> dict[str, Any]:
        group: dict[str, Any] = {"params": parameters}
        if share != 1 and self.lr:
            group.update(lr=self.lr * share, rate_share=share)
        return group if decay is None else group | {"weight_decay": decay}


def depths_of(model: nn.Module) -> dict[str, int]:
    """For each parameter, how many layers its own lies below the head.

    A layer is a numbered block. What has no number, such as a stem or a final norm, goes with what stands before it.
    """
    head, layers, layer = [head_of(model)], dict[str, str](), ""
    for name, _ in model.named_parameters():
        if not belongs(name, head):
            layer = layers[name] = found[0] if (found := _LAYER.match(name)) else layer
    depth = {layer: index for index, layer in enumerate(reversed(dict.fromkeys(layers.values())), 1)}
    return {name: depth[layers[name]] if name in layers else 0 for name, _ in model.named_parameters()}
