"""The Transformer decoder of NRTR (Sheng et al., 2019), which writes one character at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from .blocks import MLP, attend, to_tokens


class _SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.heads, self.dropout, self.causal = heads, nn.Dropout(dropout), causal
        self.qkv, self.out_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).chunk(3, dim=-1)
        return self.out_proj(attend(query, key, value, self.heads, self.dropout.p * self.training, causal=self.causal))


class _CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.q, self.kv, self.out_proj = nn.Linear(width, width), nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, keys_and_values: Tensor) -> Tensor:
        key, value = keys_and_values.chunk(2, dim=-1)
        return self.out_proj(attend(self.q(x), key, value, self.heads, self.dropout.p * self.training))


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, attention_dropout: float, dropout: float, is_decoder: bool) -> None:
        super().__init__()
        self.self_attn = _SelfAttention(width, heads, attention_dropout, causal=is_decoder)
        self.norm1 = nn.LayerNorm(width)
        if is_decoder:
            self.cross_attn = _CrossAttention(width, heads, attention_dropout)
            self.norm2 = nn.LayerNorm(width)
        self.mlp = MLP(width, 4, nn.ReLU, dropout)
        self.norm3 = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, keys_and_values: Tensor | None = None) -> Tensor:
        x = self.norm1(x + self.dropout(self.self_attn(x)))
        if keys_and_values is not None:
            x = self.norm2(x + self.dropout(self.cross_attn(x, keys_and_values)))
        return self.norm3(x + self.dropout(self.mlp(x)))


class _Embedding(nn.Module):
    def __init__(self, classes: int, width: int, is_scaled: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, width, padding_idx=0)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.scale = math.sqrt(width) if is_scaled else 1.0

    def forward(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens) * self.scale


class _Sinusoids(nn.Module):
    pe: Tensor

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        angles = torch.arange(5000.0)[:, None] * torch.exp(torch.arange(0.0, width, 2) * (-math.log(10000) / width))
        self.register_buffer("pe", torch.stack([angles.sin(), angles.cos()], dim=-1).view(1, -1, width))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(x + self.pe[:, : x.shape[1]])


class NRTRDecoder(nn.Module):
    """Given targets, returns the teacher-forced logits. Without, decodes greedily and returns probabilities."""

    label_codec = "AR"
    needs_targets = True
    ignored_options = ("beam_size",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        nhead: int | None = None,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        max_len: int = 25,
        attention_dropout_rate: float = 0.0,
        residual_dropout_rate: float = 0.1,
        scale_embedding: bool = True,
    ) -> None:
        super().__init__()
        heads = nhead or max(1, in_channels // 32)
        if in_channels % heads:
            raise ValueError(
                f"the encoder's width of {in_channels} cannot be divided among {heads} heads; change nhead"
            )
        self.max_len, self._start = max_len, out_channels - 2
        self.embedding = _Embedding(out_channels, in_channels, scale_embedding)
        self.positional_encoding = _Sinusoids(in_channels, residual_dropout_rate)
        shape = (in_channels, heads, attention_dropout_rate, residual_dropout_rate)
        self.encoder = nn.Sequential(*(_Layer(*shape, is_decoder=False) for _ in range(num_encoder_layers)))
        self.decoder = nn.ModuleList(_Layer(*shape, is_decoder=True) for _ in range(num_decoder_layers))
        self.tgt_word_prj = nn.Linear(in_channels, out_channels - 2, bias=False)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_normal_(module.weight)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, features: Tensor, targets: Mapping[str, Tensor] | None = None) -> Tensor:
        memory = to_tokens(features)
        if self.encoder:
            memory = self.encoder(self.positional_encoding(memory))
        memories = [layer.get_submodule("cross_attn.kv")(memory) for layer in self.decoder]
        if targets is not None:
            return self.tgt_word_prj(self._states(targets["label"][:, : int(targets["length"].max()) + 1], memories))
        tokens = torch.full((len(memory), 1), self._start, device=memory.device)
        steps = []
        for count in range(1, self.max_len + 1):
            steps.append(self.tgt_word_prj(self._states(tokens, memories)[:, -1]).softmax(dim=-1))
            tokens = torch.cat([tokens, steps[-1].argmax(dim=-1, keepdim=True)], dim=1)
            if (tokens.is_cpu or count % 4 == 0) and (tokens == 0).any(dim=1).all():  # asking waits for a GPU
                break
        return torch.stack(steps, dim=1)

    def _states(self, tokens: Tensor, memories: list[Tensor]) -> Tensor:
        x = self.positional_encoding(self.embedding(tokens))
        for layer, keys_and_values in zip(self.decoder, memories, strict=True):
            x = layer(x, keys_and_values)
        return x
