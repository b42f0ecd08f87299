"""A trainer for image classifiers and text recognisers, built on PyTorch-Ignite."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.fitting import fit
    from .api.predictor import Predictor
    from .api.training import train
    from .errors import UserError
    from .inference.results import Prediction

__all__ = ["Prediction", "Predictor", "UserError", "fit", "train"]
__version__ = "0.2.0"

_HOMES = {
    "Prediction": ".inference.results",
    "Predictor": ".api.predictor",
    "UserError": ".errors",
    "fit": ".api.fitting",
    "train": ".api.training",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that --help needs no torch, and ignite_cls.handlers none of the trainer.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
