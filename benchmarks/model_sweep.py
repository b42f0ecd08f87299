"""torchvision's models and timm's families, with random weights: python -m benchmarks.model_sweep [NAME...]

Each must load its own state dict from a file, have its library's evaluation preprocessing and outputs, and keep those
after the conversion to synchronised batch norm.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

import timm
import torch
from torchvision import models

from tests.support.library_models import faults_of

from .harness import row, run_chosen, scratch

_MOST_PARAMETERS = 150e6


def _sweep(title: str, names: Iterable[str]) -> None:
    folder, passed, count = scratch(), 0, 0
    for count, name in enumerate(names, 1):  # noqa: B007
        try:
            faults = faults_of(name, folder)
        except Exception as error:
            faults = [f"{type(error).__name__}: {str(error)[:200]}"]
        passed += not faults
        if faults:
            row(name, *faults)
    row(title, f"{passed} of {count} pass")


def _size_of(name: str) -> float:
    """Its parameters, or infinity for a model without classes."""
    library, _, variant = name.partition(":")
    try:
        with torch.device("meta"):
            model = timm.create_model(variant) if library == "timm" else models.get_model(variant)
    except (RuntimeError, NotImplementedError):  # it cannot be built without memory
        return 0
    return sum(each.numel() for each in model.parameters()) if getattr(model, "num_classes", 1) else float("inf")


def torchvision() -> None:
    names = [f"torchvision:{name}" for name in models.list_models(models)]
    _sweep("torchvision, up to 150 million parameters", (name for name in names if _size_of(name) <= _MOST_PARAMETERS))


def timm_families() -> None:
    """Of each of timm's modules, one of its smallest models with published weights."""

    def smallest(module: str) -> Iterable[str]:
        tagged = [
            name
            for name in timm.list_models(module=module, pretrained=True)
            if timm.get_pretrained_cfg(name).num_classes
        ]
        tagged.sort(key=lambda name: not re.search("atto|femto|pico|nano|tiny|xx?s|small|_[bm]0|18", name))
        candidates = {f"timm:{name}": _size_of(f"timm:{name}") for name in tagged[:3]}
        return [
            name for name in sorted(candidates, key=candidates.__getitem__)[:1] if candidates[name] <= _MOST_PARAMETERS
        ]

    _sweep("timm", (name for module in timm.list_modules() for name in smallest(module)))


if __name__ == "__main__":
    run_chosen([torchvision, timm_families])
