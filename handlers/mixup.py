"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019)."""

from __future__ import annotations

import torch
from ignite.engine import Engine
from torch.nn import functional as F

from .core.errors import DataError
from .core.events import before_forward
from .core.limits import require_range


class Mixup:
    """Before the forward pass, blends each image with its neighbour in the batch and makes the targets soft.

    The batch must be ``(images, targets)``: class indices, or a row of weights for each image. Chance comes from
    torch's CPU generator, which our trainer seeds from the step, so there is no state.

    Args:
        alpha: Beta parameter of mixup; 0 turns it off.
        cutmix_alpha: The same for CutMix. With both on, each batch gets one of them.
        probability: The share of batches that are mixed.

    Example:
        >>> trainer = Engine(lambda engine, batch: print(tuple(batch[1].shape)))
        >>> Mixup(num_classes=3, alpha=0.2, cutmix_alpha=1.0).attach(trainer)
        >>> _ = trainer.run([(torch.rand(2, 3, 8, 8), torch.tensor([0, 2]))])
        (2, 3)
    """

    stage = "prepare"

    def __init__(self, num_classes: int, alpha: float = 0.2, cutmix_alpha: float = 0.0, probability: float = 1.0):
        require_range(0, 10**6, alpha=alpha, cutmix_alpha=cutmix_alpha)
        require_range(0, 1, probability=probability)
        if max(alpha, cutmix_alpha) == 0:
            raise ValueError("alpha or cutmix_alpha must be above 0")
        self.num_classes, self.alpha, self.cutmix_alpha = num_classes, alpha, cutmix_alpha
        self.probability = probability

    def attach(self, engine: Engine) -> None:
        before_forward(engine, self._mix)

    def _mix(self, engine: Engine) -> None:
        assert isinstance(engine.state.batch, tuple | list)
        images, labels = engine.state.batch
        if not isinstance(labels, torch.Tensor):
            raise DataError("Mixup needs one class index for each image, so it is for classifiers. Remove it.")
        chance, kind, row, column = torch.rand(4).tolist()
        if chance >= self.probability:
            return
        cuts = self.cutmix_alpha > 0 and (self.alpha == 0 or kind < 0.5)
        alpha = self.cutmix_alpha if cuts else self.alpha
        foreign_share = float(torch.distributions.Beta(alpha, alpha).sample())
        others = images.roll(1, 0)
        if cuts:
            height, width = images.shape[-2:]
            rows, columns = _around(row, foreign_share**0.5, height), _around(column, foreign_share**0.5, width)
            images = images.clone()
            images[..., rows, columns] = others[..., rows, columns]
            foreign_share = (rows.stop - rows.start) * (columns.stop - columns.start) / (height * width)
        else:
            images = images.lerp(others, foreign_share)
        targets = (labels if labels.ndim == 2 else F.one_hot(labels, self.num_classes)).float()
        engine.state.batch = (images, targets.lerp(targets.roll(1, 0), foreign_share))


def _around(centre: float, extent: float, size: int) -> slice:
    return slice(max(0, round((centre - extent / 2) * size)), min(size, round((centre + extent / 2) * size)))
