"""A model with fresh weights, from an ``Architecture`` section."""

from __future__ import annotations

from torch import nn

from ..config.components import construct, numbers_in
from ..config.section import Section
from .classifiers import build_classifier
from .recognition.recogniser import Recogniser

_LARGEST_NUMBER = 10**7


def new_model(architecture: Section, num_classes: int) -> nn.Module:
    if not architecture.trusted and max(map(abs, numbers_in(architecture)), default=0) > _LARGEST_NUMBER:
        raise architecture.error(f"no size of a model can be above {_LARGEST_NUMBER:,}. Lower it.")
    if architecture.get("Encoder"):
        return construct(Recogniser, architecture, {"num_classes": num_classes}, ignored=("pretrained",))
    return build_classifier(architecture, num_classes)
