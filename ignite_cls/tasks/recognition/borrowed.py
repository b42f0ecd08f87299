"""Configs whose network, dictionary and preprocessing come with the weights, as PP-OCR's do."""

from __future__ import annotations

from typing import Literal

from ...config.components import construct
from ...config.schema import Operation
from ...config.section import Section, to_plain
from ...formats.pp_ocr import published_transforms
from ...handlers.core.limits import require_range
from ...models.recognition.pp_ocr import is_pp_ocr
from ..planning import operation


def leaves_network_to_weights(config: Section) -> bool:
    """Whether the config names a PP-OCR model, or weights and no model at all."""
    architecture, settings = config["Architecture"], config["Global"]
    if name := architecture.get("name"):
        return is_pp_ocr(str(name))
    weights = architecture.get("pretrained") or settings.get("pretrained_model") or settings.get("checkpoints")
    return isinstance(weights, str) and not architecture.get("Encoder")


def _borrowed_network_options(
    pretrained: str | None = None, dropout: float = 0.0, in_channels: Literal[3] = 3, Decoder: Section | None = None
) -> None:
    """The keys of an ``Architecture`` whose network comes with the weights."""
    require_range(0, 0.99, dropout=dropout)
    if Decoder and to_plain(Decoder.without("out_channels")) != {"name": "CTCDecoder"}:
        raise ValueError("the weights bring their own Decoder; remove it")


def settle_borrowed_network(draft: Section) -> None:
    architecture = draft["Architecture"]
    if name := architecture.pop("name", None):
        if architecture.get("pretrained", True) is not True:
            raise architecture.error("a PP-OCR model is named by its weights alone. Remove 'name'.", "pretrained")
        architecture.put("pretrained", name, architecture.origins.get("name"))
    construct(_borrowed_network_options, architecture, ignored=())


def borrowed_defaults(height: int, for_testing_only: bool) -> tuple[Operation, Operation]:
    """The decoder and the resize. The published resize pads to 320 columns, most of which training would waste."""
    decoder, resize, _ = (operation(name, **each[name]) for each in published_transforms(height) for name in each)
    return decoder, resize if for_testing_only else operation("LineResize", height=height, min_width=128)
