"""A model with fresh weights, from an ``Architecture`` section."""

from __future__ import annotations

from torch import nn

from ..config.components import construct
from ..config.section import Section
from .classifiers import build_classifier
from .recognition.recogniser import Recogniser


def new_model(architecture: Section, num_classes: int) -> nn.Module:
    if architecture.get("Encoder"):
        return construct(Recogniser, architecture, {"num_classes": num_classes}, ignored=())
    return build_classifier(architecture, num_classes)
