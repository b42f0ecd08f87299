"""A trainer for image classifiers and text recognisers, built on PyTorch-Ignite."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import train
    from .deployment.predictor import Predictor
    from .errors import UserError
    from .tasks.results import Prediction

__all__ = ["Prediction", "Predictor", "UserError", "train"]
__version__ = "0.1.0"

_HOMES = {"Prediction": ".tasks.results", "Predictor": ".deployment.predictor", "UserError": ".errors", "train": ".api"}


def __getattr__(name: str) -> Any:
    # Lazy, so that --help needs no torch, and ignite_cls.handlers none of the trainer.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
