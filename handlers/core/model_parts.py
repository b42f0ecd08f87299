"""Name the parts of a model."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from torch import nn

_HEAD_NAMES = ("head", "heads", "classifier", "fc", "decoder")


def belongs(name: str, patterns: Sequence[str]) -> bool:
    """Whether a module or a parameter matches one of the patterns, or lies within a module that does."""
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in patterns)


def head_of(model: nn.Module) -> str:
    """The name of the part that gives the outputs: by its usual names, or else the last layer with weights."""
    children = dict(model.named_children())
    for name in _HEAD_NAMES:
        if name in children and any(True for _ in children[name].parameters()):
            return name
    last, _ = list(model.named_parameters())[-1]
    return last.rpartition(".")[0] or last


def patterns_for(model: nn.Module, parts: str | Sequence[str]) -> list[str]:
    """The parts as a list, with ``head`` spelt as this model does. Raises ``ValueError`` for one that is not there."""
    patterns = [head_of(model) if part == "head" else part for part in ([parts] if isinstance(parts, str) else parts)]
    trainable = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    for pattern in patterns:
        if not any(belongs(name, [pattern]) for name in trainable):
            children = ", ".join(name for name, _ in model.named_children())
            raise ValueError(f"'{pattern}' names no trainable part of the model. Its parts are: {children}")
    return patterns
