"""Building blocks shared by the encoders and decoders. Attribute names are state-dict keys, so they are fixed.

A *map* is [B, C, H, W] and *tokens* are [B, N, C]. Blocks work on *grids*, [B, H, W, C]: a channels_last map and its
grid are the same memory, so going from a convolution to a layer norm or to attention copies nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def to_grid(feature_map: Tensor) -> Tensor:
    return feature_map.permute(0, 2, 3, 1)


def to_map(grid: Tensor) -> Tensor:
    return grid.permute(0, 3, 1, 2)


def to_tokens(features: Tensor) -> Tensor:
    """Tokens in row-major order from a map; tokens pass through."""
    return to_grid(features).flatten(1, 2) if features.ndim == 4 else features


def convolution(
    in_channels: int,
    out_channels: int,
    kernel: int | Sequence[int],
    stride: int | Sequence[int] = 1,
    groups: int = 1,
    bias: bool = True,
    padding: int | None = None,
) -> nn.Conv2d:
    """A convolution that keeps the size, unless it has a stride or its own padding."""
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    return nn.Conv2d(
        in_channels,
        out_channels,
        (rows, columns),
        stride if isinstance(stride, int) else (stride[0], stride[1]),
        padding=(rows // 2, columns // 2) if padding is None else padding,
        groups=groups,
        bias=bias,
    )


class ConvNorm(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int | Sequence[int],
        stride: int | Sequence[int],
        activation: nn.Module,
        bias: bool = False,
        padding: int | None = None,
    ) -> None:
        super().__init__()
        self.conv = convolution(in_channels, out_channels, kernel, stride, bias=bias, padding=padding)
        self.norm = nn.BatchNorm2d(out_channels)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.m = branch

    def forward(self, x: Tensor) -> Tensor:
        return x + self.m(x)


class GridConvolutions(nn.Sequential):
    """Layers made for maps, applied to a grid."""

    def forward(self, grid: Tensor) -> Tensor:
        return to_grid(super().forward(to_map(grid)))


class Downsample(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: Sequence[int]) -> None:
        super().__init__()
        self.conv = convolution(in_channels, out_channels, 3, stride)
        self.norm = nn.LayerNorm(out_channels)

    def forward(self, grid: Tensor) -> Tensor:
        return self.norm(to_grid(self.conv(to_map(grid))))


class MLP(nn.Module):
    def __init__(self, width: int, ratio: float, activation: Callable[[], nn.Module], dropout: float = 0.0) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, int(width * ratio))
        self.activation = activation()
        self.fc2 = nn.Linear(int(width * ratio), width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.fc2(self.dropout(self.activation(self.fc1(x)))))


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    dropout: float,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
) -> Tensor:
    """Multi-head attention on tokens."""
    head_width = int(query.shape[-1]) // heads
    query, key, value = (t.reshape(t.shape[0], -1, heads, head_width).transpose(1, 2) for t in (query, key, value))
    mixed = F.scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale=scale)
    return mixed.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Self-attention among all positions of a grid or of tokens."""

    mask: Tensor | None

    def __init__(
        self,
        width: int,
        heads: int,
        qkv_bias: bool = True,
        scale: float | None = None,
        attention_dropout: float = 0.0,
        dropout: float = 0.0,
        mask: Tensor | None = None,
    ) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise ValueError(f"a width of {width} cannot be divided among {heads} attention heads")
        self.heads, self.scale = heads, scale
        self.register_buffer("mask", mask)
        self.qkv = nn.Linear(width, 3 * width, bias=qkv_bias)
        self.proj = nn.Linear(width, width)
        self.attention_dropout = nn.Dropout(attention_dropout)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x.flatten(1, -2)).split(self.proj.in_features, dim=-1)
        rate = self.attention_dropout.p if self.training else 0.0
        return self.dropout(self.proj(attend(query, key, value, self.heads, rate, self.mask, self.scale))).view_as(x)


class Block(nn.Module):
    """A mixer and an MLP, each in a residual branch with a layer norm after the sum, or before the branch."""

    def __init__(
        self,
        width: int,
        mixer: nn.Module,
        mlp: MLP,
        eps: float,
        drop_path: float = 0.0,
        pre_norm: bool = False,
        mixer_name: str = "mixer",
    ) -> None:
        super().__init__()
        self.pre_norm, self.drop_path, self.mixer_name = pre_norm, drop_path, mixer_name
        self.norm1 = nn.LayerNorm(width, eps)
        self.add_module(mixer_name, mixer)
        self.norm2 = nn.LayerNorm(width, eps)
        self.mlp = mlp

    def forward(self, x: Tensor) -> Tensor:
        mixer = self.get_submodule(self.mixer_name)
        if self.pre_norm:
            x = self._add(x, mixer(self.norm1(x)))
            return self._add(x, self.mlp(self.norm2(x)))
        x = self.norm1(self._add(x, mixer(x)))
        return self.norm2(self._add(x, self.mlp(x)))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if not self.training or not self.drop_path:
            return x + branch
        kept = 1 - self.drop_path
        scale = x.new_empty([x.shape[0]] + [1] * (x.ndim - 1)).bernoulli_(kept).div_(kept)
        return torch.addcmul(x, branch, scale)


def stem(in_channels: int, width: int, bias: bool = False) -> nn.Sequential:
    """Two strided convolutions that quarter the height and the width."""
    return nn.Sequential(
        ConvNorm(in_channels, width // 2, 3, 2, nn.GELU(), bias), ConvNorm(width // 2, width, 3, 2, nn.GELU(), bias)
    )


def small_normal(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=0.02))


def initialise_svtr(module: nn.Module) -> None:
    """For ``Module.apply``."""
    if isinstance(module, nn.Linear):
        nn.init.trunc_normal_(module.weight, std=0.02)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
    elif isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
