"""A CTC recogniser whose layers came from an ONNX graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..graph.blocks import blocks_of, describe_block, loaded_block
from ..graph.fusion import fused
from ..graph.graph import Graph, GraphModule
from .recogniser import Recogniser

_RIVALS, _FRAMES_A_SEARCH, _LEAST_SHARE = 32, 8, 1e-3


class GraphDecoder(nn.Module):
    trained_outputs: int | None = None
    """How many of the first classes the labels may hold. None stands for all."""

    def __init__(self, neck: list[GraphModule], width: int, num_outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.neck = nn.Sequential(*neck)
        self.fc = nn.Linear(width, num_outputs)

    def forward(self, features: Tensor) -> Tensor:
        frames = self.neck(self.dropout(features))
        return self.training_logits(frames) if self.training else self.fc(frames).softmax(dim=-1)

    def training_logits(self, frames: Tensor) -> Tensor:
        """Those of the ``trained_outputs``, and one for all the others.

        A loss over thousands of classes would cost more than the rest of the step. So of the others, only those count
        that a sample of the frames finds likely.
        """
        count, weight, bias = self.trained_outputs, self.fc.weight, self.fc.bias
        if count is None or len(bias) <= count + _RIVALS:
            return self.fc(frames)
        with torch.no_grad():
            shares = self.fc(frames.flatten(0, 1)[::_FRAMES_A_SEARCH]).softmax(dim=-1)
            largest, rivals = shares[:, count:].amax(dim=0).topk(_RIVALS)
        others = F.linear(frames, weight[count + rivals], bias[count + rivals]).masked_fill(
            largest < _LEAST_SHARE, -1e4
        )
        return torch.cat([F.linear(frames, weight[:count], bias[:count]), others.logsumexp(-1, keepdim=True)], dim=-1)


class GraphRecogniser(Recogniser):
    """``encoder.0``, ``encoder.1`` and so on are the backbone's blocks. ``decoder`` is the neck and the head."""

    encoder: nn.Sequential
    decoder: GraphDecoder

    def __init__(self, network: Mapping[str, Any], num_outputs: int, dropout: float = 0.0) -> None:
        nn.Module.__init__(self)
        self.network = network
        self.encoder = nn.Sequential(*map(GraphModule, network["encoder"]))
        self.decoder = GraphDecoder([*map(GraphModule, network["neck"])], network["width"], num_outputs, dropout)

    def frame_features(self, inputs: Tensor, skipped_blocks: int = 0) -> Tensor:
        """What the last layer takes, without dropout."""
        return self.decoder.neck(self.encoder[skipped_blocks:](inputs))

    def nearest_input_size(self, height: int, width: int) -> tuple[int, int]:
        return self.network["height"], width


def describe_recogniser(graph: Graph, height: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What ``GraphRecogniser`` is built from, and its state dict. Raises ``ValueError`` for another kind of graph."""
    body, weight, bias = _without_head(fused(graph))
    blocks = [describe_block(block) for block in blocks_of(body)]
    split = _backbone_length(blocks, height)
    names = [f"encoder.{k}" if k < split else f"decoder.neck.{k - split}" for k in range(len(blocks))]
    weights = {
        f"{name}.{key}": value for name, (_, own) in zip(names, blocks, strict=True) for key, value in own.items()
    }
    weights |= {"decoder.fc.weight": torch.tensor(weight), "decoder.fc.bias": torch.tensor(bias)}
    described = [description for description, _ in blocks]
    return {
        "height": height,
        "width": weight.shape[1],
        "encoder": described[:split],
        "neck": described[split:],
    }, weights


def _without_head(graph: Graph) -> tuple[Graph, np.ndarray, np.ndarray]:
    nodes = list(graph.nodes)
    while nodes and nodes[-1].operator in ("Softmax", "Cast"):
        nodes.pop()
    if len(nodes) < 2 or nodes[-1].operator != "Linear":
        raise ValueError("it does not end in a linear layer with a softmax, as a CTC recogniser does")
    tokens, weight, bias = nodes[-1].inputs
    return replace(graph, output=tokens, nodes=nodes[:-1]), graph.values[weight], graph.values[bias]


@torch.no_grad()
def _backbone_length(blocks: list[tuple[dict[str, Any], dict[str, Tensor]]], height: int) -> int:
    """The backbone ends where the image has become a single row."""
    features = torch.zeros(1, 3, height, 64)
    for count, block in enumerate(blocks, 1):
        features = loaded_block(*block)(features)
        if features.ndim != 4 or features.shape[2] == 1:
            return count
    return len(blocks)
