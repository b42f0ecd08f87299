"""An encoder and a decoder, chosen by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ...config.components import construct, find
from ...config.section import Section
from .aster import ResNetAster
from .ctc import CTCDecoder, RCTCDecoder
from .nrtr import NRTRDecoder
from .repsvtr import RepSVTREncoder
from .small import SmallTextEncoder
from .svtr import SVTRNet, SVTRv2LNConvTwo33

Targets = Mapping[str, Tensor]


def _decode(decoder: nn.Module, features: Tensor, targets: Targets | None) -> Any:
    return decoder(features, targets) if getattr(decoder, "needs_targets", False) else decoder(features)


class GTCDecoder(nn.Module):
    """A CTC head that, with ``infer_gtc``, is guided in training by an attention head on the same encoder."""

    @staticmethod
    def label_codec(options: Section) -> str:
        return "GTC" if options.get("infer_gtc") else "CTC"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        ctc_decoder: Section,
        gtc_decoder: Section | None = None,
        infer_gtc: bool = False,
        detach: bool = True,
    ) -> None:
        super().__init__()
        self.detach, self.needs_targets = detach, infer_gtc
        self.gtc_decoder = None
        if infer_gtc:
            if gtc_decoder is None:
                raise ValueError("infer_gtc needs a gtc_decoder")
            self.gtc_decoder = _build_decoder(gtc_decoder, in_channels, out_channels + 2)  # start and padding
        self.ctc_decoder = _build_decoder(ctc_decoder, in_channels, out_channels)

    def forward(self, features: Tensor, targets: Targets | None = None) -> Tensor | dict[str, Tensor]:
        ctc = self.ctc_decoder(features.detach() if self.detach else features)
        if self.gtc_decoder is None:
            return ctc
        return {"ctc": ctc, "gtc": _decode(self.gtc_decoder, features, targets)}


ENCODERS = {
    "SmallTextEncoder": SmallTextEncoder,
    "SVTRv2LNConvTwo33": SVTRv2LNConvTwo33,
    "SVTRNet": SVTRNet,
    "RepSVTREncoder": RepSVTREncoder,
    "ResNet_ASTER": ResNetAster,
}
DECODERS = {decoder.__name__: decoder for decoder in (CTCDecoder, RCTCDecoder, NRTRDecoder, GTCDecoder)}


def _build_decoder(section: Section, in_channels: int, out_channels: int) -> nn.Module:
    provided = {"in_channels": in_channels, "out_channels": out_channels}
    return construct(find(section, DECODERS, "decoder"), section, provided, ignored=("name", *provided))


class Recogniser(nn.Module):
    """The ``Architecture`` section of a recognition config."""

    ignored_options = ("model_type", "algorithm")

    def __init__(
        self,
        num_classes: int,
        Encoder: Section,
        Decoder: Section | None = None,
        Transform: Section | None = None,
        in_channels: int = 3,
        use_wd: bool = True,
    ) -> None:
        super().__init__()
        if Transform:
            raise Transform.error(f"'{Transform.get('name')}' is not supported: no Transform is. Leave it empty.")
        if in_channels not in (1, 3):
            raise ValueError("in_channels must be 1 or 3")
        self.encoder = construct(find(Encoder, ENCODERS, "encoder"), Encoder, {"in_channels": in_channels})
        if not isinstance(getattr(self.encoder, "out_channels", None), int):
            raise Encoder.error("an encoder needs an attribute out_channels: the width of its output.")
        decoder = Decoder or Section.of({"name": "CTCDecoder"})
        self.decoder = _build_decoder(decoder, self.encoder.out_channels, num_classes)
        self.no_decay_words = getattr(self.encoder, "no_decay_words", ()) if use_wd else ()

    def forward(self, images: Tensor, targets: Targets | None = None) -> Any:
        return _decode(self.decoder, self.encoder(images), targets)

    def without_guide(self) -> Recogniser:
        """Drop the attention head that only guides training, in place."""
        if isinstance(self.decoder, GTCDecoder):
            self.decoder.gtc_decoder, self.decoder.needs_targets = None, False
        return self

    def nearest_input_size(self, height: int, width: int) -> tuple[int, int]:
        """The same size, if the encoder takes it."""
        largest = getattr(self.encoder, "largest_input", (height, width))
        fitted = getattr(self.encoder, "input_height", min(height, largest[0])), min(width, largest[1])
        return getattr(self.encoder, "input_size", fitted)
