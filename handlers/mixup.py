"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Engine
from torch.nn import functional as F

from .core.errors import DataError
from .core.events import before_forward
from .core.handler import Handler
from .core.limits import require_range


class Mixup(Handler):
    """Before the forward pass, blends each image with its neighbour in the batch and makes the targets soft.

    The batch must be ``(images, targets)``: class indices, or a row of weights for each image. Chance comes from
    torch's CPU generator, which our trainer seeds from the step, so there is no state.

    Args:
        alpha: Beta parameter of mixup; 0 turns it off.
        cutmix_alpha: The same for CutMix. With both on, each batch gets one of them.
        probability: The share of batches that are mixed.
        keys: Those of the images and the targets in a dict batch. By default, its one 4-D tensor, and its entry with
            a usual name such as ``label``.

    Example:
        >>> trainer = Engine(lambda engine, batch: print(tuple(batch[1].shape)))
        >>> Mixup(num_classes=3, alpha=0.2, cutmix_alpha=1.0).attach(trainer)
        >>> _ = trainer.run([(torch.rand(2, 3, 8, 8), torch.tensor([0, 2]))])
        (2, 3)
    """

    stage = "prepare"

    def __init__(
        self,
        num_classes: int,
        alpha: float = 0.2,
        cutmix_alpha: float = 0.0,
        probability: float = 1.0,
        keys: tuple[str, str] | None = None,
    ):
        require_range(0, 10**6, alpha=alpha, cutmix_alpha=cutmix_alpha)
        require_range(0, 1, probability=probability)
        if max(alpha, cutmix_alpha) == 0:
            raise ValueError("alpha or cutmix_alpha must be above 0")
        self.num_classes, self.alpha, self.cutmix_alpha = num_classes, alpha, cutmix_alpha
        self.probability, self.keys = probability, keys

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        before_forward(engine, self._mix)

    def _mix(self, engine: Engine) -> None:
        batch: Any = engine.state.batch
        image_key, target_key = (self.keys or _usual_keys(batch)) if isinstance(batch, Mapping) else (0, 1)
        images, labels = batch[image_key], batch[target_key]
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
        targets = targets.lerp(targets.roll(1, 0), foreign_share)
        state: Any = engine.state
        if isinstance(batch, Mapping):
            state.batch = {**batch, image_key: images, target_key: targets}
        else:
            state.batch = (images, targets, *batch[2:])


def _usual_keys(batch: Mapping[str, Any]) -> tuple[str, str]:
    images = [key for key, value in batch.items() if isinstance(value, torch.Tensor) and value.ndim == 4]
    targets = [key for key in batch if key in ("label", "labels", "target", "targets", "y", "class", "cls")]
    if len(images) != 1 or len(targets) != 1:
        raise DataError(
            f"Mixup cannot tell the images and the targets among {list(batch)}. Pass keys=(images, targets)."
        )
    return images[0], targets[0]


def _around(centre: float, extent: float, size: int) -> slice:
    return slice(max(0, round((centre - extent / 2) * size)), min(size, round((centre + extent / 2) * size)))
