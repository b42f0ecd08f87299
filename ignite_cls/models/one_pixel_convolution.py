"""A shortcut for ImageNet models on small images, whose last feature maps are a pixel or two wide."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F


class OnePixelConv2d(nn.Conv2d):
    """In training, a convolution with one output pixel is a product with the taps that do not lie on padding.

    The CPU's convolution kernels go through all the taps, which for resnet18 at 32 x 32 takes a fifth of the step.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not x.is_cpu or not _overhangs(self, x):
            return super().forward(x)
        (top, left), (height, width) = map(int, self.padding), x.shape[2:]
        # Channels last, so that the weight's gradient comes back in the weight's own layout.
        taps = self.weight.permute(0, 2, 3, 1)[:, top : top + height, left : left + width]
        return F.linear(x.permute(0, 2, 3, 1).flatten(1), taps.flatten(1), self.bias)[:, :, None, None]


def _overhangs(layer: nn.Conv2d, x: Tensor) -> bool:
    """Whether the kernel covers the whole input and more, in its only position."""
    if isinstance(layer.padding, str) or x.ndim != 4 or not any(layer.padding):
        return False
    axes = zip(x.shape[2:], layer.kernel_size, layer.padding, layer.stride, strict=True)
    return all(size + pad <= kernel <= size + 2 * pad < kernel + stride for size, kernel, pad, stride in axes)


def swap_in_if_it_helps(layer: nn.Module, inputs: Any) -> None:
    """A forward pre-hook. The weights, their names and the results stay the same."""
    if type(layer) is nn.Conv2d and inputs and _overhangs(layer, inputs[0]):
        is_plain = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
        layer.__class__ = OnePixelConv2d if is_plain else nn.Conv2d
