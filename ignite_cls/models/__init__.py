"""Classifiers and text recognisers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import nn

from ..config.section import Section
from .factory import new_model
from .pretrained import pretrained_source
from .weights import load_weights

__all__ = ["build_model"]


def build_model(architecture: Mapping[str, Any], num_classes: int) -> nn.Module:
    """The model of a config's ``Architecture`` section, with its ``pretrained`` weights if it names any.

    For a recogniser, ``num_classes`` includes CTC's blank, or the end, start and padding tokens.

    Example:
        >>> build_model({"name": "small_cnn"}, num_classes=10).head.out_features
        10
    """
    section = Section.of(architecture, "build_model", "Architecture")
    source = pretrained_source(section)
    is_named = section.get("name") or section.get("Encoder")
    network = source.checkpoint.get("network") if source and not is_named else None
    if not (is_named or network):
        raise section.error("needs a 'name' for a classifier, or an 'Encoder' for a recogniser.")
    model = new_model(section, num_classes, network)
    if source:
        load_weights(model, source.checkpoint["state_dict"], source.origin)
    return model
