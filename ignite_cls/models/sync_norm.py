"""Synchronise batch norm across GPUs without changing what the model computes."""

from __future__ import annotations

import logging
import sys

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import listed

logger = logging.getLogger(__name__)


def with_sync_batch_norm(model: nn.Module) -> nn.Module:
    """In place. torch's converter keeps only a layer's norm, and so drops the activation that timm puts into it."""
    left = []
    timm_layers = sys.modules.get("timm.layers")
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if not isinstance(layer, _BatchNorm) or isinstance(layer, nn.SyncBatchNorm) or not name:
            continue
        if type(layer).forward is _BatchNorm.forward:
            model.set_submodule(name, nn.SyncBatchNorm.convert_sync_batchnorm(layer))
        elif timm_layers and type(layer).forward is timm_layers.BatchNormAct2d.forward:
            model.set_submodule(name, timm_layers.convert_sync_batchnorm(layer).train(layer.training))
        else:
            left.append(name)
    if left:
        logger.warning("These batch norms have code of their own, so they are not synchronised: %s.", listed(left))
    return model
