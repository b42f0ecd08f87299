"""Cut a model in two: a frozen backbone, whose features can be kept, and the rest, which trains on them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..handlers.core.collective import bare_module
from ..handlers.core.model_parts import belongs, head_of
from ..handlers.evaluation import evaluation_mode
from .recognition.recogniser import Recogniser


@dataclass(frozen=True)
class FrozenBackbone:
    """Either the ``stages`` through which an image first passes, in order, or all that comes before the ``head``."""

    stages: tuple[str, ...] = ()
    head: str | None = None

    @classmethod
    def of(cls, model: nn.Module, frozen: Collection[str], example: Tensor) -> FrozenBackbone:
        """The longest one whose parameters are all frozen. Raises ``ValueError`` if there is none."""
        frozen = set(frozen)
        training = [name for name, p in model.named_parameters() if p.requires_grad and name not in frozen]
        stages = []
        for stage in _stages_of(model):
            if any(belongs(name, [stage]) for name in training):
                break
            stages.append(stage)
        if stages:
            return cls(stages=tuple(stages))
        head = head_of(model)
        if outside := [name for name in training if not belongs(name, [head])]:
            raise ValueError(f"{outside[0]} is still trained, so the features would change. Freeze with all_but: head")
        backbone = cls(head=head)
        if not backbone._gives_same_outputs(model, example):
            raise ValueError(f"the model's outputs are not those of its last part, '{head}', alone. Remove the key")
        return backbone

    @torch.no_grad()
    def _gives_same_outputs(self, model: nn.Module, example: Tensor) -> bool:
        with evaluation_mode(model):
            try:
                with forward_from_features(model, Features(self.features(model, example), self)) as features:
                    outputs = model(features)
                return torch.allclose(outputs, model(example), atol=1e-4)
            except (TypeError, LookupError, AttributeError, RuntimeError):  # the head is not called like that
                return False

    def weights(self, model: nn.Module) -> dict[str, Tensor]:
        if self.head is None:
            return {name: value for name, value in model.state_dict().items() if belongs(name, self.stages)}
        return {name: value for name, value in model.state_dict().items() if not belongs(name, [self.head])}

    @torch.no_grad()
    def features(self, model: nn.Module, images: Tensor) -> Tensor:
        """In evaluation mode."""
        with evaluation_mode(model):
            if self.head is None:
                for stage in self.stages:
                    images = model.get_submodule(stage)(images)
                return images
            taken = []
            with model.get_submodule(self.head).register_forward_pre_hook(lambda _, inputs: taken.append(inputs[0])):
                model(images)
            return taken[0]


def _stages_of(model: nn.Module) -> list[str]:
    if not isinstance(model, Recogniser):
        return []
    is_chain = type(model.encoder) is nn.Sequential
    return [f"encoder.{name}" for name, _ in model.encoder.named_children()] if is_chain else ["encoder"]


class Features(NamedTuple):
    """What stands in for a batch of images that has been through the backbone."""

    values: Tensor
    backbone: FrozenBackbone


class KnownOutputs(NamedTuple):
    """What stands in for a batch of images whose outputs have been worked out another way."""

    values: Tensor


@contextmanager
def forward_from_features(model: nn.Module, inputs: Any) -> Iterator[Any]:
    """What to call the model with. Given ``Features``, it skips its backbone meanwhile, also inside DDP's wrapper."""
    if not isinstance(inputs, Features | KnownOutputs):
        yield inputs
        return
    model = bare_module(model)
    backbone = inputs.backbone if isinstance(inputs, Features) else FrozenBackbone(stages=("",))  # all of it
    shortcuts: dict[nn.Module, Callable[..., Any]] = {model.get_submodule(name): _unchanged for name in backbone.stages}
    if backbone.head is not None:
        shortcuts[model] = model.get_submodule(backbone.head)
    for module, shortcut in shortcuts.items():
        vars(module)["forward"] = shortcut
    try:
        yield inputs.values
    finally:
        for module in shortcuts:
            del vars(module)["forward"]


def _unchanged(features: Tensor) -> Tensor:
    return features
