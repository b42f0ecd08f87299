"""Evaluate with other batch-norm statistics than the stored ones."""

from __future__ import annotations

import logging

import numpy as np
import torch
from torch import nn

from ..data.batches import BatchMaker
from ..data.feeds import TrainingSamples
from ..experiment.splits import Splits
from ..experiment.trained_model import TrainedModel
from ..handlers.loading.order import Bucket, Quota, TrainingOrder
from .data import EvaluationData

logger = logging.getLogger(__name__)


def apply_batch_norm_mode(trained: TrainedModel, data: EvaluationData) -> None:
    """``Eval.batch_norm``: ``stored``, each ``batch``'s own statistics, or ``recalibrate`` them first."""
    settings = trained.config.eval
    if settings.batch_norm == "stored":
        return
    norms = [layer for layer in trained.model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
    if not norms:
        raise settings.error("this model has no batch-norm layers. Remove the key.", "batch_norm")
    for norm in norms:
        norm.train()
    if settings.batch_norm == "recalibrate":
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # an equal-weight mean over the batches
        _show_images(trained, data.splits, settings.recalibration_batches, settings.loader.batch_size_per_card)
        trained.model.eval()


@torch.no_grad()
def _show_images(trained: TrainedModel, splits: Splits, batches: int, batch_size: int) -> None:
    """Shuffled, as a batch of one class would skew the variance. Every rank sees the same ones, so they agree."""
    split = splits.training or next(iter(splits.evaluation.values()))
    count = len(split.samples)
    order = TrainingOrder([Bucket([Quota(np.arange(count), count)], min(count, batch_size))], seed=0, last_batch="drop")
    steps = min(batches, order.steps_per_epoch)
    logger.info("Recalibrating batch norm on %d batches of %s.", steps, split.title)
    feed = TrainingSamples(BatchMaker(split.samples, trained.pipeline, list), 0, False, order)
    for request in order.requests(0, steps):
        inputs, _ = feed.prepare(feed.maker.for_training(request), trained.runtime.device)
        trained.model(trained.runtime.in_memory_format(inputs))
