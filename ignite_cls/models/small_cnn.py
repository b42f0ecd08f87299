"""Our own classifier, sized to train on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

from ..handlers.core.limits import require_range


class SmallCNN(nn.Module):
    """For each width: a convolution, pooling, and ``depth - 1`` more convolutions.

    Pooling comes before batch norm and the activation, so that those two see a quarter of the values.

    Args:
        depth: One number for all stages, or one for each.
        padding: One number for all convolutions, or one for each. With 1 throughout, any input size will do.
        mirror: Outside training, average the logits of the image and its mirror image. As part of the model, this
            holds alike in evaluation, prediction and export.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = (32, 64, 128),
        depth: int | Sequence[int] = 2,
        dropout: float = 0.0,
        padding: int | Sequence[int] = 1,
        mirror: bool = False,
    ) -> None:
        super().__init__()
        if not widths or dropout == 1:
            raise ValueError("it needs at least one width, and a dropout below 1")
        require_range(1, widths=widths)
        require_range(1, 1000, depth=depth)
        require_range(0, 64, padding=padding)
        depths = _one_each(depth, len(widths), "depth", "stage")
        paddings = iter(_one_each(padding, sum(depths), "padding", "convolution"))
        self.mirror = mirror
        layers: list[nn.Module] = []
        for width, stage_depth in zip(widths, depths, strict=True):
            for index in range(stage_depth):
                pooling = [] if index else [nn.MaxPool2d(2, ceil_mode=True)]
                convolution = nn.Conv2d(in_channels, width, 3, padding=next(paddings), bias=False)
                layers += [convolution, *pooling, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                in_channels = width
        self.features = nn.Sequential(*layers)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(in_channels, num_classes)

    def folded(self) -> SmallCNN:
        """For export, in place: a batch norm moves through the pooling before it, if it keeps the order of values."""
        for index, layer in enumerate(self.features):
            norm = self.features[index + 1] if isinstance(layer, nn.MaxPool2d) else None
            if isinstance(norm, nn.BatchNorm2d) and bool((norm.weight > 0).all()):
                self.features[index], self.features[index + 1] = norm, layer
        return self

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.features(images).mean(dim=(2, 3))
        if self.mirror and not self.training:
            pooled = (pooled + self.features(images.flip(3)).mean(dim=(2, 3))) / 2
        return self.head(self.dropout(pooled))


def _one_each(value: int | Sequence[int], count: int, option: str, part: str) -> Sequence[int]:
    if isinstance(value, int):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{option} needs one number, or one for each {part}: {count}, not {len(value)}")
    return value
