"""The transforms that involve no chance, by name. Prediction needs no others."""

from __future__ import annotations

from typing import Any

from . import decoders, framing, margins, text_resize, turning

DECODERS = {op.__name__: op for op in (decoders.Decode, decoders.DecodeImagePIL, decoders.DecodeImage)}

TEXT_RESIZES = {
    op.__name__: op
    for op in (
        text_resize.RecTVResize,
        text_resize.SVTRResize,
        text_resize.RecDynamicResize,
        text_resize.RatioResize,
        text_resize.LineResize,
    )
}
LIKE_TORCHVISION = {op.__name__: op for op in (framing.Resize, framing.CenterCrop, framing.Pad, framing.Grayscale)}
PIXEL_OPERATIONS: dict[str, Any] = {
    **DECODERS,
    **TEXT_RESIZES,
    **LIKE_TORCHVISION,
    **{op.__name__: op for op in (framing.FitAndCrop, margins.TrimMargins, turning.TurnTallText)},
}
DETERMINISTIC = (*PIXEL_OPERATIONS, "Normalize")
