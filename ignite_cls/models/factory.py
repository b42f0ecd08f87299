"""A model with fresh weights, from an ``Architecture`` section."""

from __future__ import annotations

from torch import nn

from ..config.components import construct, numbers_in
from ..config.section import Section
from .classifiers import build_classifier
from .feature_stack import NAME
from .networks import Network, build_network
from .recognition.recogniser import Recogniser
from .stack_starts import describe_stack

_LARGEST_NUMBER = 10**7


def new_model(architecture: Section, num_classes: int, network: Network | None = None) -> nn.Module:
    """``network`` is the description that some weights bring."""
    if network:
        return build_network(network, architecture, num_classes)
    if not architecture.trusted and max(map(abs, numbers_in(architecture)), default=0) > _LARGEST_NUMBER:
        raise architecture.error(f"no size of a model can be above {_LARGEST_NUMBER:,}. Lower it.")
    if architecture.get("Encoder"):
        return construct(Recogniser, architecture, {"num_classes": num_classes}, ignored=("pretrained",))
    if architecture.get("name") == NAME:
        return build_network(describe_stack(architecture), architecture, num_classes)
    return build_classifier(architecture, num_classes)
