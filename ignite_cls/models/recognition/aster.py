"""The residual network and LSTM of ASTER (Shi et al., 2019), used as CRNN's encoder."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .blocks import convolution, to_tokens

_LAYERS = ((32, 3, (2, 2)), (64, 4, (2, 2)), (128, 6, (2, 1)), (256, 6, (2, 1)), (512, 3, (2, 1)))


class _AsterBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: tuple[int, int] | None = None) -> None:
        super().__init__()
        self.conv1 = convolution(inputs, width, 1, stride or 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = convolution(width, width, 3, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        shortcut = (convolution(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)) if stride else ()
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class ResNetAster(nn.Module):
    input_height = 32
    ignored_options = ("n_group",)

    def __init__(self, in_channels: int = 3, with_lstm: bool = True) -> None:
        super().__init__()
        self.layer0 = nn.Sequential(convolution(in_channels, 32, 3, bias=False), nn.BatchNorm2d(32), nn.ReLU(True))
        inputs = 32
        for number, (width, depth, stride) in enumerate(_LAYERS, 1):
            blocks = [_AsterBlock(inputs, width, stride), *(_AsterBlock(width, width) for _ in range(depth - 1))]
            self.add_module(f"layer{number}", nn.Sequential(*blocks))
            inputs = width
        self.rnn = nn.LSTM(inputs, inputs // 2, 2, batch_first=True, bidirectional=True) if with_lstm else None
        self.out_channels = inputs
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        for number in range(len(_LAYERS) + 1):
            x = self.get_submodule(f"layer{number}")(x)
        if self.rnn is None:
            return to_tokens(x)
        if x.is_cuda and torch.is_autocast_enabled("cuda"):
            with torch.autocast("cuda", enabled=False):  # or cuDNN may take float16, for which bfloat16 has no scaler
                return self.rnn(to_tokens(x).float())[0]
        return self.rnn(to_tokens(x))[0]
