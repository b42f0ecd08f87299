"""Describe a caller's own model as a graph, so that its files open without the caller's code."""

from __future__ import annotations

import copy
import logging
from dataclasses import replace

import torch
from torch import Tensor, nn

from ..errors import first_line, import_extra
from .graph.graph import GraphModule
from .graph.reading import read_graph
from .networks import Network, new_network
from .onnx_writer import traced

logger = logging.getLogger(__name__)


def traced_network(model: nn.Module, input_shape: tuple[int, int, int]) -> Network | None:
    """Its state dict is the model's. None, with a warning, if no graph gives the model's outputs."""
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            return _traced(copy.deepcopy(model).cpu().eval(), input_shape)
    except Exception as error:  # the caller's code may raise anything, and training does not depend on this
        logger.warning(
            "Your model cannot be traced: %s. To predict or export, its files will need --trust-code and an "
            "Architecture that builds it.",
            first_line(error).rstrip("."),
        )
        return None


def _traced(model: nn.Module, input_shape: tuple[int, int, int]) -> Network:
    onnx, state = import_extra("onnx", "onnx"), model.state_dict()
    # These options keep each weight apart and under its own name.
    options = {"do_constant_folding": False, "keep_initializers_as_inputs": True}
    content = traced(model, torch.zeros(2, *input_shape), {"images": {0: "batch"}, "logits": {0: "batch"}}, **options)
    graph = read_graph(onnx.load_from_string(content))
    trained = dict(model.named_parameters(remove_duplicate=False))
    graph = replace(graph, values=graph.values | {name: value.float().numpy() for name, value in state.items()})
    description = graph.describe({name: name in trained for name in state})
    _verify(GraphModule(description), model, torch.randn(3, *input_shape))
    return new_network("graph", {"graph": description})


def _verify(twin: nn.Module, model: nn.Module, images: Tensor) -> None:
    """With other weights than were traced, as training will bring, and at other batch sizes."""
    for parameter in model.parameters():
        parameter.mul_(1 + 0.1 * torch.randn_like(parameter)).add_(0.01 * torch.randn_like(parameter))
    twin.load_state_dict(model.state_dict())
    for batch in (images, images[:1]):
        expected, found = model(batch), twin(batch)
        if found.shape != expected.shape or not (found - expected).abs().max() <= 1e-3 * (1 + expected.abs().max()):
            raise ValueError("its graph gives other outputs than its code")
