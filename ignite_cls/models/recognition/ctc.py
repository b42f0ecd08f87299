"""Decoders that give a distribution for every column. In training they return logits, and otherwise probabilities."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...config.components import construct
from ...config.section import Section
from .blocks import MLP, Attention, Block, ConvNorm, initialise_svtr, small_normal, to_grid, to_map, to_tokens


def _expect_map(features: Tensor, decoder: str) -> None:
    if features.ndim != 4:
        raise ValueError(f"{decoder} needs a feature map: set the encoder's feat2d (or feature2d), without last_stage")


class SVTRNeck(nn.Module):
    def __init__(
        self,
        in_channels: int,
        dims: int = 64,
        hidden_dims: int = 120,
        depth: int = 2,
        num_heads: int = 8,
        kernel_size: Sequence[int] = (3, 3),
        use_pool: bool = True,
        use_guide: bool = False,
        mlp_ratio: float = 2.0,
        qkv_bias: bool = True,
        qk_scale: float | None = None,
        drop_rate: float = 0.1,
        attn_drop_rate: float = 0.1,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__()
        self.use_pool, self.use_guide, self.out_channels = use_pool, use_guide, dims
        self.conv1 = ConvNorm(in_channels, in_channels // 8, kernel_size, 1, nn.SiLU())
        self.conv2 = ConvNorm(in_channels // 8, hidden_dims, 1, 1, nn.SiLU())
        self.svtr_block = nn.Sequential()
        for _ in range(depth):
            attention = Attention(hidden_dims, num_heads, qkv_bias, qk_scale, attn_drop_rate, drop_rate)
            mlp = MLP(hidden_dims, mlp_ratio, nn.SiLU, drop_rate)
            self.svtr_block.append(Block(hidden_dims, attention, mlp, 1e-5, drop_path, pre_norm=True))
        self.norm = nn.LayerNorm(hidden_dims, 1e-6)
        self.conv3 = ConvNorm(hidden_dims, in_channels, 1, 1, nn.SiLU())
        self.conv4 = ConvNorm(2 * in_channels, in_channels // 8, kernel_size, 1, nn.SiLU())
        self.conv1x1 = ConvNorm(in_channels // 8, dims, 1, 1, nn.SiLU())
        self.apply(initialise_svtr)

    def forward(self, x: Tensor) -> Tensor:
        _expect_map(x, "svtr_encoder")
        if self.use_pool:
            x = F.avg_pool2d(x.mean(dim=2, keepdim=True), (1, 2))
        if self.use_guide:
            x = x.detach()
        mixed = to_map(self.norm(self.svtr_block(to_grid(self.conv2(self.conv1(x))))))
        return self.conv1x1(self.conv4(torch.cat([x, self.conv3(mixed)], dim=1)))


class CTCDecoder(nn.Module):
    label_codec = "CTC"
    ignored_options = ("return_feats",)

    def __init__(
        self, in_channels: int, out_channels: int, mid_channels: int | None = None, svtr_encoder: Section | None = None
    ) -> None:
        super().__init__()
        self.svtr_encoder = None
        if svtr_encoder is not None:
            self.svtr_encoder = construct(SVTRNeck, svtr_encoder, {"in_channels": in_channels})
            in_channels = self.svtr_encoder.out_channels
        self._has_two_layers = mid_channels is not None
        if mid_channels is None:
            self.fc = nn.Linear(in_channels, out_channels)
        else:
            self.fc1, self.fc2 = nn.Linear(in_channels, mid_channels), nn.Linear(mid_channels, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        tokens = to_tokens(features if self.svtr_encoder is None else self.svtr_encoder(features))
        logits = self.fc2(self.fc1(tokens)) if self._has_two_layers else self.fc(tokens)
        return logits if self.training else logits.softmax(dim=-1)


class RCTCDecoder(nn.Module):
    """Attends along each row of a map, then pools each column by attention."""

    label_codec = "CTC"
    ignored_options = ("return_feats",)

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.char_token = small_normal(1, 1, in_channels)
        self.fc = nn.Linear(in_channels, out_channels)
        self.fc_kv = nn.Linear(in_channels, 2 * in_channels)
        attention = Attention(in_channels, max(1, in_channels // 32), qkv_bias=False)
        mlp = MLP(in_channels, 4, nn.GELU)
        self.w_atten_block = Block(in_channels, attention, mlp, 1e-5, pre_norm=True, mixer_name="attn")

    def forward(self, features: Tensor) -> Tensor:
        _expect_map(features, "RCTCDecoder")
        grid = to_grid(features)
        grid = self.w_atten_block(grid.flatten(0, 1)).view_as(grid)
        keys, values = self.fc_kv(grid).split(self.fc.in_features, dim=-1)
        weights = (keys @ self.char_token.view(-1, 1)).softmax(dim=1)
        logits = self.fc((weights * values).sum(dim=1))
        return logits if self.training else logits.softmax(dim=-1)
