"""How far a recogniser's outputs on rendered crops have moved from those of its start."""

from __future__ import annotations

import copy
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from ..experiment.build import Experiment
from ..experiment.model import load_model
from ..handlers.evaluation import evaluation_mode
from ..models.pretrained import Pretrained
from ..models.recognition.graph_recogniser import GraphRecogniser
from ..support.console import without_notices
from .rendered_pool import RenderedPool

_CLASSES_KEPT, _CROPS_AT_ONCE = 4, 8
_DIVERGENCE_WEIGHT, _FEATURE_WEIGHT = 0.6, 1.5

Outputs = dict[str, Tensor]
"""For each crop and frame: the ``features`` that the last layer takes, and its likeliest ``classes`` and ``shares``."""


def model_of(weights: Pretrained, experiment: Experiment) -> GraphRecogniser:
    """With the experiment's order of classes."""
    task = copy.copy(experiment.task)
    task.pretrained_labels = weights.checkpoint["task"]["labels"]
    with without_notices():
        model = load_model(task, weights, "partly")
    experiment.runtime.place(model, experiment.pipelines.evaluation.input_shape)
    return cast("GraphRecogniser", model)


@torch.no_grad()
def outputs_of(model: GraphRecogniser, pool: RenderedPool) -> list[Outputs]:
    """For each group of the pool."""
    outputs = []
    with evaluation_mode(model):
        for group, texts in enumerate(pool.texts):
            parts = []
            for rows in torch.arange(len(texts)).split(_CROPS_AT_ONCE):
                features = pool.frame_features(group, rows, model)
                parts.append((features, *model.decoder.fc(features).softmax(-1).topk(_CLASSES_KEPT)))
            features, shares, classes = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
            outputs.append({"features": features.half(), "shares": shares.half(), "classes": classes.int()})
    return outputs


def drift(model: GraphRecogniser, features: Tensor, start: Outputs, own_classes: int) -> Tensor:
    """The loss for one frame. The features stand for the thousands of classes that no crop shows.

    Args:
        features: What the model's last layer takes now, for the crops of ``start``.
        own_classes: So many of the first classes are those that the labels train.
    """
    head, likeliest = model.decoder.fc, start["classes"]
    own = torch.arange(own_classes, device=features.device)
    classes, places = torch.cat([likeliest.flatten().long(), own]).unique(return_inverse=True)
    logits = F.linear(features, head.weight[classes], head.bias[classes]).float()
    ours = logits.log_softmax(-1).gather(-1, places[: likeliest.numel()].view_as(likeliest))
    shares, old = F.normalize(start["shares"].float(), 1, -1), start["features"].float()
    divergence = F.kl_div(ours, shares, reduction="none").sum(-1).mean()
    return _DIVERGENCE_WEIGHT * divergence + _FEATURE_WEIGHT * F.mse_loss(features.float(), old) / old.var()
