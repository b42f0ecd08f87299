"""How a model of the transformers library expects its images, found by showing its own processor a few pictures.

Each family spells its steps in other options, and leaves some to its class. What comes out cannot be misread.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # as Pillow numbers them
_HEIGHT = 512
_USUAL_CROP_SHARE = 0.875


def inputs_of(processor: Any) -> tuple[dict[str, Any], bool]:
    """The fields of ``InputDefaults``, for RGB, and whether the model takes its channels in the reverse order."""

    def processed(pixels: np.ndarray) -> np.ndarray:
        return np.asarray(processor(images=Image.fromarray(pixels), return_tensors="pt")["pixel_values"][0], float)

    black, white, red = (
        processed(np.full((_HEIGHT, _HEIGHT, 3), colour, np.uint8)).mean(axis=(1, 2))
        for colour in (0, 255, (255, 0, 0))
    )
    is_reversed = bool(np.argmax(red - black) == 2)
    order = slice(None, None, -1 if is_reversed else 1)
    std = 1 / (white - black)[order]
    mean = -black[order] * std

    # Red rises from left to right and green from top to bottom, so what is left of them shows the crop.
    rows, columns = np.mgrid[0 : 1 : _HEIGHT * 1j, 0 : 1 : 2 * _HEIGHT * 1j]
    ramps = processed(np.rint(255 * np.dstack([columns, rows, rows])).astype(np.uint8))[order]
    across, down = np.ptp(ramps[0].mean(axis=0)) * std[0], np.ptp(ramps[1].mean(axis=1)) * std[1]
    _, height, width = processed(np.zeros((_HEIGHT, _HEIGHT, 3), np.uint8)).shape
    inputs = {
        "size": height if height == width else [height, width],
        "crop_share": min(_stated_shares(processor, height), key=lambda share: abs(share * (1 - 1 / height) - down)),
        "crop_mode": "squash" if across > 0.75 * down else "center",
        "interpolation": _RESAMPLING.get(int(getattr(processor, "resample", None) or 0), "bilinear"),
        "mean": [round(value, 6) + 0.0 for value in mean.tolist()],
        "std": [round(value, 6) for value in std.tolist()],
    }
    return inputs, is_reversed


def _stated_shares(processor: Any, height: int) -> list[float]:
    """A measured share is not exact enough to give the same pixels."""
    size = dict(getattr(processor, "size", None) or {})
    scaled = size.get("height") or size.get("shortest_edge") or height
    return [min(1.0, height / scaled), getattr(processor, "crop_pct", None) or 1.0, 1.0, _USUAL_CROP_SHARE]


def inputs_of_timm(published: dict[str, Any]) -> dict[str, Any]:
    """The same for a timm model in the library's wrapper, from its ``pretrained_cfg``."""
    names = {"crop_pct": "crop_share"} | {key: key for key in ("crop_mode", "interpolation", "mean", "std")}
    size = {"size": list(published["input_size"][-2:])} if published.get("input_size") else {}
    return size | {ours: published[theirs] for theirs, ours in names.items() if published.get(theirs)}
