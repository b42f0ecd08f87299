"""Our own encoder: convolutions only, sized to train on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .blocks import ConvNorm, Residual, to_tokens


class SmallTextEncoder(nn.Module):
    """Reads an image 32 pixels high and gives one token for every 4 columns.

    Args:
        widths: Channels of the three stages, which work at heights 16, 8 and 4.
        depths: Residual 3 x 3 convolutions that follow each stage's first one.
        out_channels: Width of the tokens.
        context: Residual convolutions along the line. Each lets a token see two more on either side.
    """

    input_height = 32

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (16, 32, 64),
        depths: Sequence[int] = (0, 0, 0),
        out_channels: int = 96,
        context: int = 1,
    ) -> None:
        super().__init__()
        if len(widths) != 3 or len(depths) != 3:
            raise ValueError("widths and depths need three numbers each")
        layers: list[nn.Module] = []
        for width, depth, stride in zip(widths, depths, ((2, 2), (2, 2), (2, 1)), strict=True):
            layers.append(ConvNorm(in_channels, width, 3, stride, nn.ReLU(inplace=True)))
            layers += [Residual(ConvNorm(width, width, 3, 1, nn.ReLU(inplace=True))) for _ in range(depth)]
            in_channels = width
        layers.append(ConvNorm(in_channels, out_channels, (4, 1), 1, nn.ReLU(inplace=True), padding=0))
        for _ in range(context):
            layers.append(Residual(ConvNorm(out_channels, out_channels, (1, 5), 1, nn.ReLU(inplace=True))))
        self.layers = nn.Sequential(*layers)
        self.out_channels = out_channels

    def forward(self, images: Tensor) -> Tensor:
        # Standardising each image spares a small network from learning to ignore brightness and contrast.
        centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
        standard = centred * torch.rsqrt(centred.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-3)
        return to_tokens(self.layers(standard.contiguous(memory_format=torch.channels_last)))
