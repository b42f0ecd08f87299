"""A pretrained model as a source of features: which of its layers are read, and how they are pooled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..support.limits import require_range
from .fast_linear import use_fast_linear
from .hub import HubClassifier
from .timm_hub import build_timm_model

Pooling = Literal["mean", "max", "std"]

STAGES = (1, 2, 3, 4)
POOLINGS: tuple[Pooling, ...] = ("mean", "max", "std")
_GRID_STAGE, _GRID_SIDE = 3, 3
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""With which a stack's input is normalised."""


@dataclass(frozen=True)
class Member:
    """A pretrained model, and how it is read. The defaults read all that there is."""

    start: str
    size: Sequence[int]
    stages: Sequence[int] = STAGES
    """Whose outputs are pooled over the picture: a CNN's last four, or a transformer's quarters."""
    poolings: Sequence[Pooling] = POOLINGS
    grid: bool = True
    """Whether to read stage 3 in 3 x 3 cells too, which keeps where things are."""
    final: bool = True
    """Whether to read what the model's own head would."""
    mirror: bool = False
    """Whether to average with the mirror image."""

    def __post_init__(self) -> None:
        require_range(16, 1024, size=self.size)
        poolings = tuple(pooling for pooling in POOLINGS if pooling in self.poolings)
        vars(self).update(size=tuple(self.size), stages=tuple(sorted(set(self.stages))), poolings=poolings)
        if len(self.size) != 2 or not set(self.stages) <= set(STAGES) or not self.blocks:
            raise ValueError("a member needs a height and a width, and stages from 1 to 4 or its final layer")

    @property
    def blocks(self) -> list[str]:
        """The names of the vectors that it gives, in order."""
        pooled = [f"{pooling}{stage}" for stage in self.stages for pooling in self.poolings]
        return pooled + ["grid"] * self.grid + ["final"] * self.final

    def described(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}


class Reader(nn.Module):
    """Gives a member's blocks of features, each [N, D]. ``network`` describes its start."""

    start: Any
    gain: Tensor
    offset: Tensor

    def __init__(self, member: Member, network: Mapping[str, Any]) -> None:
        super().__init__()
        self.member = member
        if network["kind"] == "transformers":
            self.start = HubClassifier(network, 1)
            del self.start.head
        else:
            self.start = build_timm_model(network, {"input_size": list(member.size)}, 0)
            use_fast_linear(self.start)
        own_mean, own_std = network["input"].get("mean", _MEAN), network["input"].get("std", _STD)
        mean, std, own_mean, own_std = (torch.tensor(each)[:, None, None] for each in (_MEAN, _STD, own_mean, own_std))
        self._is_normalised_alike = torch.allclose(mean, own_mean) and torch.allclose(std, own_std)
        self.register_buffer("gain", std / own_std, persistent=False)
        self.register_buffer("offset", (mean - own_mean) / own_std, persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        images = _resized(images, self.member.size)
        images = images if self._is_normalised_alike else images * self.gain + self.offset
        blocks = self._blocks(images)
        if self.member.mirror:
            return [(one + other) / 2 for one, other in zip(blocks, self._blocks(images.flip(3)), strict=True)]
        return blocks

    def _blocks(self, images: Tensor) -> list[Tensor]:
        member, read = self.member, self._hub_layers if isinstance(self.start, HubClassifier) else self._timm_layers
        stages = sorted({*member.stages, *[_GRID_STAGE] * member.grid})
        outputs, final = read(images, stages)
        by_stage = {stage: output.float() for stage, output in zip(stages, outputs, strict=True)}
        blocks = [_pooled(by_stage[stage], pooling) for stage in member.stages for pooling in member.poolings]
        if member.grid:
            blocks.append(_in_cells(_as_map(by_stage[_GRID_STAGE], member.size)))
        return [*blocks, final.float()] if member.final else blocks

    def _hub_layers(self, images: Tensor, stages: list[int]) -> tuple[list[Tensor], Any]:
        states, final = self.start.states_and_features(images)
        return [states[round((len(states) - 1) * stage / 4)] for stage in stages], final

    def _timm_layers(self, images: Tensor, stages: list[int]) -> tuple[list[Tensor], Any]:
        start = self.start
        if not stages:
            return [], start(images)
        count = len(start.feature_info)
        indices = [round(count * stage / 4) - 1 if count > 5 else max(0, count - 5 + stage) for stage in stages]
        wanted, final = sorted(set(indices)), None
        if self.member.final:
            last, outputs = start.forward_intermediates(images, indices=wanted)
            final = start.forward_head(last, pre_logits=True)
        else:
            outputs = start.forward_intermediates(images, indices=wanted, stop_early=True, intermediates_only=True)
        return [outputs[wanted.index(index)] for index in indices], final


def _pooled(output: Tensor, pooling: Pooling) -> Tensor:
    """[N, D], from maps [N, D, H, W] or tokens [N, T, D]."""
    places = (2, 3) if output.ndim == 4 else (1,)
    if pooling == "std":
        deviations = output - output.mean(dim=places, keepdim=True)
        return ((deviations * deviations).mean(dim=places) + 1e-8).sqrt()
    return output.mean(dim=places) if pooling == "mean" else output.amax(dim=places)


def _as_map(output: Tensor, size: Sequence[int]) -> Tensor:
    """A transformer's last tokens are its patches. Their side is the smallest that gives no more than there are."""
    if output.ndim == 4:
        return output
    shapes = ((size[0] // side, size[1] // side) for side in range(1, min(size) + 1))
    rows, columns = next(shape for shape in shapes if shape[0] * shape[1] <= int(output.shape[1]))
    return output[:, -rows * columns :].transpose(1, 2).reshape(-1, int(output.shape[2]), rows, columns)


def _in_cells(maps: Tensor) -> Tensor:
    """By a plain pooling, since few runtimes have an adaptive one."""
    sides = [int(side) for side in maps.shape[2:]]
    strides = [max(1, side // _GRID_SIDE) for side in sides]
    kernel = [max(1, side - (_GRID_SIDE - 1) * stride) for side, stride in zip(sides, strides, strict=True)]
    return F.avg_pool2d(maps, kernel, strides).flatten(1)


def _resized(images: Tensor, size: Sequence[int]) -> Tensor:
    """Halving first does what antialiasing would, which few runtimes have."""
    while int(images.shape[2]) >= 2 * size[0]:
        images = F.avg_pool2d(images, 2)
    if [int(side) for side in images.shape[2:]] == list(size):
        return images
    # By factors, which OpenCV can load, and raised a little so that no side is rounded down.
    factors = [(wanted + 1e-3) / int(side) for wanted, side in zip(size, images.shape[2:], strict=True)]
    return F.interpolate(images, scale_factor=factors, mode="bilinear")
