"""Our own classifier, sized to train on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn


class SmallCNN(nn.Module):
    """For each width: a convolution, pooling, and ``depth - 1`` more convolutions. Takes any input size.

    Pooling comes before batch norm and the activation, so that those two see a quarter of the values.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = (32, 64, 128),
        depth: int = 2,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for width in widths:
            for index in range(depth):
                pooling = [] if index else [nn.MaxPool2d(2, ceil_mode=True)]
                convolution = nn.Conv2d(in_channels, width, 3, padding=1, bias=False)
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
        return self.head(self.dropout(self.features(images).mean(dim=(2, 3))))
