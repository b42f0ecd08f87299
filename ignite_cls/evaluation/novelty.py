"""Describe a classifier's training features, and set the limit past which a picture is unfamiliar."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..data.feeds import EachImage
from ..data.samples import Samples, ids_by_value
from ..errors import UserError
from ..experiment.trained_model import TrainedModel
from ..formats.novelty import USUAL_SHARE, Novelty, limit_for
from ..handlers.core.collective import gather
from ..inference.preprocessing import Loaded
from ..optim.ridge import principal_components, scale_of
from .cross_fitting import folds_of
from .features import Extracted
from .loop import EvaluationLoop

FEWEST_PICTURES = 10
_FEWEST_A_CENTRE, _PICTURES_AN_AXIS, _MOST_AXES = 3, 4, 64
_FOLDS, _MOST_SCORED = 8, 5000


def features_of(trained: TrainedModel, samples: Samples) -> Extracted:
    """Its one block has what the last layer takes, as in prediction. Call it on all ranks."""
    model, parts = trained.for_inference("the model"), [Extracted(np.zeros(0, int), [])]

    def infer(images: list[Loaded], _: None) -> list[torch.Tensor]:
        return [torch.from_numpy(np.stack(model.in_batches(images, lambda batch: model.look(batch)[1])))]

    feed = EachImage(samples, trained.pipeline.load)
    EvaluationLoop(trained.runtime).run(infer, feed, "novelty", lambda x: parts.append(Extracted(x.ids, x.outputs)))
    return Extracted.joined([part for own in gather(parts) for part in own])


def describe_features(features: np.ndarray, classes: np.ndarray, groups: np.ndarray, share: float) -> Novelty:
    """Its limit flags that share of the pictures, when each is judged without its own group."""
    folds = folds_of(groups if len(set(groups)) > 2 else np.arange(len(groups)), _FOLDS)
    without = ((_described(features[folds != k], classes[folds != k]), features[folds == k]) for k in np.unique(folds))
    scores = np.concatenate([novelty.scores(held_out) for novelty, held_out in without])
    unit = max(float(np.median(scores)), 1e-6)
    return replace(_described(features, classes), unit=unit, limit=limit_for(scores, share) / unit)


def _described(features: np.ndarray, classes: np.ndarray) -> Novelty:
    mean, scale = features.mean(axis=0), scale_of(torch.from_numpy(features)).numpy()
    residuals, centres = (features - mean) * scale, []
    for rows in ids_by_value(classes).values():
        centres.append(residuals[rows].mean(axis=0) * (len(rows) >= _FEWEST_A_CENTRE))
        residuals[rows] -= centres[-1]
    components, squares = (each.numpy() for each in principal_components(torch.from_numpy(residuals)))
    count = min(_MOST_AXES, len(features) // _PICTURES_AN_AXIS, features.shape[1] // 2)
    kept = np.argsort(-squares)[:count]
    axes = components[:, kept].T @ residuals / squares[kept, None].clip(min=1e-9)
    rest = squares[kept].min(initial=np.inf)
    discounts = 1 - rest / (squares[kept] + rest + 1e-9)
    return Novelty(mean, scale, np.unique(centres, axis=0), axes, discounts)


def scores_of(trained: TrainedModel, samples: Samples, novelty: Novelty) -> np.ndarray:
    """Of those that can be read."""
    found = features_of(trained, samples)
    return novelty.scores(found.blocks[0].numpy()) if found.blocks else np.zeros(0)


def moved_limit(trained: TrainedModel, samples: Samples, share: float | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's entry with a limit that flags that share of these pictures, and an account of the change.

    Without a share it takes the usual one, if the pictures are enough for that.
    """
    if (novelty := trained.novelty) is None:
        raise UserError("This model gives no novelty scores. Train it with fit, or with the handler 'novelty'.")
    scores = scores_of(trained, samples.spread_samples(_MOST_SCORED), novelty)
    if len(scores) < (needed := math.ceil(round(1 / (share or USUAL_SHARE), 6)) - 1):
        if share:
            raise UserError(f"--target-unfamiliar {share:g} takes {needed:,} images, and there are {len(scores):,}.")
        return novelty.describe(), {}
    moved = replace(novelty, limit=limit_for(scores, share or USUAL_SHARE))
    return moved.describe(), {"novelty_limit": {"before": novelty.limit, "after": moved.limit}}


def with_same_share(trained: TrainedModel, rounded: TrainedModel, samples: Samples) -> Novelty:
    """For a copy of the model whose features are noisier, so that it flags as many of these pictures."""
    novelty = trained.novelty
    assert novelty is not None
    before, after = (np.sort(scores_of(each, samples.spread_samples(300), novelty)) for each in (trained, rounded))
    return replace(novelty, limit=novelty.limit * float(np.interp(novelty.limit, before, after / before.clip(1e-6))))
