"""Networks that no ``Architecture`` section can spell out. A model file holds their description, as ``network``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import nn

from ..config.section import Section, to_plain
from ..errors import first_line
from .graph.graph import GraphModule
from .hub import HubClassifier
from .recognition.graph_recogniser import GraphRecogniser
from .timm_hub import build_timm_model

NETWORK_VERSION = 1

Network = Mapping[str, Any]


def new_network(kind: str, description: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": NETWORK_VERSION, "kind": kind, **description}


def network_of(model: nn.Module) -> Network | None:
    return model.network if isinstance(model, GraphRecogniser | HubClassifier) else getattr(model, "described_by", None)


def build_network(network: Network, architecture: Section, num_outputs: int) -> nn.Module:
    """With fresh weights. It runs no code of the file's, and fetches nothing."""
    try:
        if network["version"] > NETWORK_VERSION:
            raise architecture.error("the weights' network was described by a newer release. Upgrade ignite_cls.")
        if network["kind"] == "graph_recogniser":
            return GraphRecogniser(network, num_outputs, architecture.get("dropout") or 0.0)
        if network["kind"] == "transformers":
            return HubClassifier(network, num_outputs)
        if network["kind"] == "timm":
            options = to_plain(architecture.without("name", "num_classes", "in_channels", "model_type", "algorithm"))
            return build_timm_model(network, options | {"in_chans": architecture.get("in_channels", 3)}, num_outputs)
        return GraphModule(network["graph"])
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise architecture.error(f"the weights' network cannot be built: {first_line(error)}.") from None
