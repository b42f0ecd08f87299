"""Our own encoder: convolutions only, sized to train on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...handlers.core.limits import require_range
from .blocks import ConvNorm, Residual, to_tokens


class SmallTextEncoder(nn.Module):
    """Reads an image 32 pixels high and gives one token for every 4 columns.

    Args:
        widths: Channels of the three stages, which work at heights 16, 8 and 4.
        depths: Residual 3 x 3 convolutions that follow each stage's first one.
        out_channels: Width of the tokens.
        context: Residual convolutions along the line. Each lets a token see two more on either side.
        unify_polarity: Invert images that look like light text on a dark ground. The network then has little more
            than one kind to learn, which pays in a short training on photographs.
    """

    input_height = 32

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (16, 32, 64),
        depths: Sequence[int] = (0, 0, 0),
        out_channels: int = 96,
        context: int = 1,
        unify_polarity: bool = False,
    ) -> None:
        super().__init__()
        if len(widths) != 3 or len(depths) != 3:
            raise ValueError("widths and depths need three numbers each")
        require_range(1, widths=widths, out_channels=out_channels)
        require_range(0, 1000, depths=depths, context=context)
        layers: list[nn.Module] = []
        for width, depth, stride in zip(widths, depths, ((2, 2), (2, 2), (2, 1)), strict=True):
            layers.append(ConvNorm(in_channels, width, 3, stride, nn.ReLU(inplace=True)))
            layers += [Residual(ConvNorm(width, width, 3, 1, nn.ReLU(inplace=True))) for _ in range(depth)]
            in_channels = width
        layers.append(ConvNorm(in_channels, out_channels, (4, 1), 1, nn.ReLU(inplace=True), padding=0))
        for _ in range(context):
            layers.append(Residual(ConvNorm(out_channels, out_channels, (1, 5), 1, nn.ReLU(inplace=True))))
        self.layers = nn.Sequential(*layers)
        self.out_channels, self.unify_polarity = out_channels, unify_polarity

    def forward(self, images: Tensor) -> Tensor:
        # Standardising each image spares a small network from learning to ignore brightness and contrast.
        centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
        standard = centred * torch.rsqrt(centred.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-3)
        if self.unify_polarity:
            standard = torch.where(_ground_brightness(standard) < 0, -standard, standard)
        return to_tokens(self.layers(standard.contiguous(memory_format=torch.channels_last)))


def _ground_brightness(standard: Tensor) -> Tensor:
    """Above 0 where the ground is lighter than the ink: the rim is mostly ground, and the ink skews the grey levels.

    The weights were fitted on rendered scenes, of which they judge 98% rightly.
    """
    top_and_bottom, sides = standard[:, :, :2] + standard[:, :, -2:], standard[..., :2] + standard[..., -2:]
    votes = (top_and_bottom, 1.5 * sides, -3 * standard.pow(3))
    return torch.stack([vote.mean(dim=(1, 2, 3), keepdim=True) for vote in votes]).sum(dim=0)
