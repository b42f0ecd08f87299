"""RepSVTR, the mobile encoder of SVTRv2, whose training-time branches fold into one convolution."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .blocks import Residual, convolution

_WIDTHS = (96,) * 3 + (192,) * 7 + (384,) * 3
_GATED_BLOCKS = (1, 5, 7, 9, 12)


class _ConvBN(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int | Sequence[int] = 1, groups: int = 1):
        super().__init__()
        self.c = convolution(inputs, outputs, kernel, stride, groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.c(x))

    def folded(self) -> nn.Conv2d:
        return fuse_conv_bn_eval(self.c, self.bn)


class _ThreeBranches(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _ConvBN(width, width, 3, groups=width)
        self.conv1 = nn.Conv2d(width, width, 1, groups=width)
        self.bn = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x) + self.conv1(x) + x)

    @torch.no_grad()
    def folded(self) -> nn.Conv2d:
        merged = self.conv.folded()
        assert merged.bias is not None and self.conv1.bias is not None
        merged.weight += F.pad(self.conv1.weight + 1, (1, 1, 1, 1))
        merged.bias += self.conv1.bias
        return fuse_conv_bn_eval(merged, self.bn)


class _Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(width, width // 4, 1)
        self.fc2 = nn.Conv2d(width // 4, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean(dim=(2, 3), keepdim=True)).relu()).sigmoid()


class _RepBlock(nn.Module):
    def __init__(self, inputs: int, width: int, is_gated: bool) -> None:
        super().__init__()
        gate = _Gate(inputs) if is_gated else nn.Identity()
        if inputs == width:
            self.token_mixer = nn.Sequential(_ThreeBranches(width), gate)
        else:
            self.token_mixer = nn.Sequential(
                _ConvBN(inputs, inputs, 3, (2, 1), inputs), gate, _ConvBN(inputs, width, 1)
            )
        expand, reduce = _ConvBN(width, 2 * width, 1), _ConvBN(2 * width, width, 1)
        nn.init.zeros_(reduce.bn.weight)
        self.channel_mixer = Residual(nn.Sequential(expand, nn.GELU(), reduce))

    def forward(self, x: Tensor) -> Tensor:
        return self.channel_mixer(self.token_mixer(x))


class RepSVTREncoder(nn.Module):
    def __init__(self, in_channels: int = 3) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Sequential(_ConvBN(in_channels, 48, 3, 2), nn.GELU(), _ConvBN(48, 96, 3, 2)))
        for number, (inputs, width) in enumerate(zip((96, *_WIDTHS), _WIDTHS, strict=False), 1):
            self.features.append(_RepBlock(inputs, width, number in _GATED_BLOCKS))
        self.out_channels = _WIDTHS[-1]

    def forward(self, images: Tensor) -> Tensor:
        return self.features(images)
