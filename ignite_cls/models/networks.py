"""Networks that no ``Architecture`` section can spell out. A model file holds their description, as ``network``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import nn

from ..config.section import Section, to_plain
from ..errors import first_line
from ..formats.versions import VERSIONS
from .feature_stack import FeatureStack
from .graph.graph import GraphModule
from .hub import HubClassifier
from .recognition.graph_recogniser import GraphRecogniser
from .timm_hub import build_timm_model

Network = Mapping[str, Any]


def new_network(kind: str, description: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": VERSIONS["network"], "kind": kind, **description}


def network_of(model: nn.Module) -> Network | None:
    return model.network if isinstance(model, GraphRecogniser | HubClassifier) else getattr(model, "described_by", None)


def build_network(network: Network, architecture: Section, num_outputs: int) -> nn.Module:
    """With fresh weights. It runs no code of the file's, and fetches nothing."""
    try:
        if network["kind"] == "graph_recogniser":
            return GraphRecogniser(network, num_outputs, architecture.get("dropout") or 0.0)
        if network["kind"] == "transformers":
            return HubClassifier(network, num_outputs)
        if network["kind"] == "feature_stack":
            return FeatureStack(network, num_outputs)
        if network["kind"] == "timm":
            options = to_plain(architecture.without("name", "num_classes", "in_channels", "model_type", "algorithm"))
            return build_timm_model(network, options | {"in_chans": architecture.get("in_channels", 3)}, num_outputs)
        return GraphModule(network["graph"])
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise architecture.error(f"the weights' network cannot be built: {first_line(error)}.") from None


def reusable_network(checkpoint: Mapping[str, Any], architecture: Section) -> Network | None:
    """The checkpoint's, if it is the Hub's model that the section names. That spares fetching its config."""
    network, named = checkpoint.get("network") or {}, (checkpoint.get("config") or {}).get("Architecture") or {}
    is_same = all(
        named.get(key) == value for key, value in to_plain(architecture.without("pretrained", "input_size")).items()
    )
    return network if is_same and network.get("kind") in ("transformers", "timm", "feature_stack") else None
