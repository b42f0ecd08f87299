"""The released import path of ``Predictor``."""

from .deployment.predictor import Predictor

__all__ = ["Predictor"]
