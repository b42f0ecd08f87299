"""The encoders of SVTR (Du et al., 2022) and SVTRv2 (Du et al., 2024)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .blocks import (
    MLP,
    Attention,
    Block,
    Downsample,
    GridConvolutions,
    convolution,
    initialise_svtr,
    small_normal,
    stem,
    to_grid,
    to_map,
)

_V2_MIXER = (("Conv",) * 3, ("Conv",) * 3 + ("FGlobal", "Global", "Global"), ("Global",) * 3)


def _drop_path_rates(highest: float, blocks: int) -> list[float]:
    return [highest * index / max(1, blocks - 1) for index in range(blocks)]


class _Position(nn.Module):
    def __init__(self, width: int, rows: int, columns: int) -> None:
        super().__init__()
        self.pos_embed = small_normal(1, width, rows, columns)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.pos_embed[:, :, : x.shape[2], : x.shape[3]]


class _Named(nn.Sequential):
    """Runs its children in order, under the names given."""

    def __init__(self, **children: nn.Module) -> None:
        super().__init__()
        for name, child in children.items():
            self.add_module(name, child)


class _PooledRow(nn.Module):
    def __init__(self, width: int, out_channels: int, dropout: float) -> None:
        super().__init__()
        self.last_conv = nn.Linear(width, out_channels, bias=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, grid: Tensor) -> Tensor:
        return self.dropout(F.hardswish(self.last_conv(grid.mean(dim=1))))


class SVTRv2LNConvTwo33(nn.Module):
    no_decay_words = ("patch_embed", "downsample", "pos_embed")
    ignored_options = ("local_k", "drop_rate", "attn_drop_rate")

    def __init__(
        self,
        in_channels: int = 3,
        dims: Sequence[int] = (64, 128, 256),
        depths: Sequence[int] = (3, 6, 3),
        num_heads: Sequence[int] = (2, 4, 8),
        mixer: Sequence[Sequence[Literal["Conv", "Global", "FGlobal", "FGlobalRe2D"]]] = _V2_MIXER,  # type: ignore[assignment]
        sub_k: Sequence[Sequence[int]] = ((1, 1), (2, 1), (1, 1)),
        num_convs: Sequence[Sequence[int]] = ((2, 2, 2), (2, 2, 2, 3, 3, 3), (3, 3, 3)),
        kernel_sizes: Sequence[Sequence[int]] = (),
        use_pos_embed: bool = True,
        max_sz: Sequence[int] = (32, 128),
        pope_bias: bool = False,
        mlp_ratio: float = 4,
        qkv_bias: bool = True,
        qk_scale: float | None = None,
        eps: float = 1e-6,
        drop_path_rate: float = 0.1,
        last_stage: bool = False,
        out_channels: int = 192,
        last_drop: float = 0.1,
        feat2d: bool = False,
    ) -> None:
        super().__init__()
        if min(len(dims), len(num_heads), len(mixer), len(sub_k) + 1) < len(depths):
            raise ValueError("dims, num_heads, mixer and sub_k need an entry for each stage of depths")
        patch_embed = stem(in_channels, dims[0], pope_bias)
        if use_pos_embed:
            patch_embed.append(_Position(dims[0], max_sz[0] // 4, max_sz[1] // 4))
            self.largest_input = (max_sz[0], max_sz[1])
        self.pope = _Named(patch_embed=patch_embed)
        self.stages = nn.Sequential()
        rates = iter(_drop_path_rates(drop_path_rate, sum(depths)))
        for stage, (width, depth, heads, kinds) in enumerate(zip(dims, depths, num_heads, mixer, strict=False)):
            if len(kinds) < depth:
                raise ValueError(f"stage {stage} has a depth of {depth}, but mixer lists only {len(kinds)} blocks")
            counts, kernels = (
                _per_block(num_convs, stage, len(kinds), 2),
                _per_block(kernel_sizes, stage, len(kinds), 3),
            )
            blocks = nn.Sequential()
            for kind, count, kernel in zip(kinds[:depth], counts, kernels, strict=False):
                if kind == "FGlobal":
                    blocks.append(nn.Identity())  # OpenOCR flattens here, in a layer that takes up an index
                mixing = (
                    GridConvolutions(*(convolution(width, width, kernel, groups=heads) for _ in range(count)))
                    if kind == "Conv"
                    else Attention(width, heads, qkv_bias, qk_scale)
                )
                blocks.append(Block(width, mixing, MLP(width, mlp_ratio, nn.GELU), eps, next(rates)))
            self.stages.append(_Named(blocks=blocks))
            if stage < len(depths) - 1:
                self.stages[stage].add_module("downsample", Downsample(width, dims[stage + 1], sub_k[stage]))
        if last_stage:
            self.stages.append(_PooledRow(width, out_channels, last_drop))
        self.out_channels = out_channels if last_stage else width
        self._gives_map = feat2d and not last_stage
        self.apply(initialise_svtr)

    def forward(self, images: Tensor) -> Tensor:
        features = self.stages(to_grid(self.pope(images)))
        return to_map(features) if self._gives_map else features.flatten(1, -2)


def _per_block(lists: Sequence[Sequence[int]], stage: int, blocks: int, fallback: int) -> Sequence[int]:
    return lists[stage] if stage < len(lists) and len(lists[stage]) == blocks else [fallback] * blocks


class _GridConvolution(nn.Module):
    def __init__(self, width: int, kernel: Sequence[int], groups: int) -> None:
        super().__init__()
        self.local_mixer = convolution(width, width, kernel, groups=groups)

    def forward(self, grid: Tensor) -> Tensor:
        return to_grid(self.local_mixer(to_map(grid)))


def _window_mask(rows: int, columns: int, window: Sequence[int]) -> Tensor:
    mask = torch.zeros(1, 1, rows * columns, rows * columns)
    positions = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
    is_far = ((positions[:, None] - positions[None]).abs() > torch.tensor(window) // 2).any(dim=-1)
    return mask.masked_fill(is_far, -torch.inf)


class SVTRNet(nn.Module):
    """``prenorm`` is inverted, as in OpenOCR: true selects post-norm blocks."""

    no_decay_words = ("pos_embed", "sub_sample1", "sub_sample2", "sub_sample3")

    def __init__(
        self,
        in_channels: int = 3,
        img_size: Sequence[int] = (32, 100),
        embed_dim: Sequence[int] = (64, 128, 256),
        depth: Sequence[int] = (3, 6, 3),
        num_heads: Sequence[int] = (2, 4, 8),
        mixer: Sequence[Literal["Local", "Global", "Conv"]] = ("Local",) * 6 + ("Global",) * 6,
        local_mixer: Sequence[Sequence[int]] = ((7, 11),) * 3,
        sub_k: Sequence[Sequence[int]] = ((2, 1), (2, 1)),
        prenorm: bool = True,
        last_stage: bool = True,
        out_char_num: int = 25,
        out_channels: int = 192,
        last_drop: float = 0.1,
        feature2d: bool = False,
        mlp_ratio: float = 4,
        qkv_bias: bool = True,
        qk_scale: float | None = None,
        eps: float = 1e-6,
        drop_rate: float = 0.0,
        attn_drop_rate: float = 0.0,
        drop_path_rate: float = 0.1,
        patch_merging: Literal["Conv"] = "Conv",
        sub_num: Literal[2] = 2,
        act: Literal["nn.GELU"] = "nn.GELU",
        norm_layer: Literal["nn.LayerNorm"] = "nn.LayerNorm",
        sub_norm: Literal["nn.LayerNorm"] = "nn.LayerNorm",
        block_unit: Literal["Block"] = "Block",
        use_lenhead: Literal[False] = False,
    ) -> None:
        super().__init__()
        if {len(embed_dim), len(depth), len(num_heads), len(local_mixer)} != {3} or len(mixer) < sum(depth):
            raise ValueError("embed_dim, depth, num_heads and local_mixer need three entries, and mixer one a block")
        self.input_size = (img_size[0], img_size[1])
        rows, columns = -(-img_size[0] // 4), -(-img_size[1] // 4)
        self.pos_embed = small_normal(1, rows * columns, embed_dim[0])
        self.patch_embed = _Named(proj=stem(in_channels, embed_dim[0]))
        self.dropout = nn.Dropout(drop_rate)
        kinds_and_rates = zip(mixer, _drop_path_rates(drop_path_rate, sum(depth)), strict=False)
        for stage, (width, heads, window) in enumerate(zip(embed_dim, num_heads, local_mixer, strict=True)):
            blocks = nn.Sequential()
            for _, (kind, rate) in zip(range(depth[stage]), kinds_and_rates, strict=False):
                mask = _window_mask(rows, columns, window) if kind == "Local" else None
                mixing = (
                    _GridConvolution(width, window, heads)
                    if kind == "Conv"
                    else Attention(width, heads, qkv_bias, qk_scale, attn_drop_rate, drop_rate, mask)
                )
                blocks.append(Block(width, mixing, MLP(width, mlp_ratio, nn.GELU, drop_rate), eps, rate, not prenorm))
            self.add_module(f"blocks{stage + 1}", blocks)
            if stage < 2:
                self.add_module(f"sub_sample{stage + 1}", Downsample(width, embed_dim[stage + 1], sub_k[stage]))
                rows, columns = -(-rows // sub_k[stage][0]), -(-columns // sub_k[stage][1])
        self.last_conv = nn.Conv2d(width, out_channels, 1, bias=False) if last_stage else None
        self.norm = nn.Identity() if prenorm else nn.LayerNorm(width, eps)
        self.last_dropout = nn.Dropout(last_drop)
        # Adaptive pooling as a product: it exports to ONNX at any ratio, and is deterministic on a GPU.
        self._pooling: Tensor
        pooling = F.adaptive_avg_pool1d(torch.eye(columns, dtype=torch.float64), out_char_num)
        self.register_buffer("_pooling", pooling > 0, persistent=False)
        self.out_channels = out_channels if last_stage else width
        self._gives_map = feature2d
        self.apply(initialise_svtr)

    def forward(self, images: Tensor) -> Tensor:
        grid = to_grid(self.patch_embed(images))
        grid = self.dropout(grid + self.pos_embed.view(1, *grid.shape[1:]))
        for name in ("blocks1", "sub_sample1", "blocks2", "sub_sample2", "blocks3", "norm"):
            grid = self.get_submodule(name)(grid)
        if self.last_conv is None:
            return to_map(grid) if self._gives_map else grid.flatten(1, 2)
        members = self._pooling.T.to(grid.dtype)
        row = (members / members.sum(dim=1, keepdim=True)) @ grid.mean(dim=1)
        return self.last_dropout(F.hardswish(F.linear(row, self.last_conv.weight.flatten(1))))
