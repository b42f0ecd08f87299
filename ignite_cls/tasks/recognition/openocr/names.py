"""Tell whether a config needs OpenOCR, without importing it."""

from __future__ import annotations

from collections.abc import Iterator

from ....config.schema import operations_of
from ....config.section import Section

# Those of its release 0.1.5 that we lack.
_ENCODERS = """AutoSTREncoder CAMEncoder ConvNeXtV2 FocalSVTR MobileNetV1Enhance MobileNetV3 MTB NRTREncoder
    PPHGNet_small PPLCNetV3 ResNet ResNet31 ResNet45 ResNet_FPN SVTRNet2DPos SVTRv2 SVTRv2LNConv ViT"""
_METHODS = """ABINet ASTER BUS CAM CDistNet CE Char CMER CPPD DAN DPTR EP IGTR LISTER LPV MATRN MDiff MGP MPG OTE PARSeq
    RobustScanner SAR SEED SMTR SRN UniRec VisionLAN"""
_OTHERS = "TPS Aster_TPS MORN SMTRDecoderNumAttn DptrParseq NRTRLabelDecode Fasttext CMERProcessor"
COMPONENTS = frozenset(
    [
        *_ENCODERS.split(),
        *_OTHERS.split(),
        *(method + role for method in _METHODS.split() for role in ("Decoder", "Loss", "LabelEncode", "LabelDecode")),
    ]
)
IMAGE_OPERATIONS = frozenset(
    """ABINetAug ABINetResize BDA CDistNetResize DocAug LongResize NaSizeResize RobustScannerRecResizeImg SliceResize
    SliceTVResize SRNRecResizeImg SVTRAug VisionLANResize""".split()
)


def is_label_operation(name: str) -> bool:
    return name.endswith("LabelEncode") or name in ("Fasttext", "KeepKeys")


def foreign_components(config: Section) -> list[tuple[str, Section]]:
    """Those that the config names, with where it does."""
    return [(name, section) for name, section in _components(config) if name in COMPONENTS]


def _components(config: Section) -> Iterator[tuple[str, Section]]:
    parts = [config["Architecture"].get(key) for key in ("Decoder", "Encoder", "Transform")]
    if isinstance(decoder := parts[0], Section):
        # A guide that is not used is not built.
        parts += [decoder.get("ctc_decoder"), decoder.get("gtc_decoder") if decoder.get("infer_gtc") else None]
    for section in (*parts, config["PostProcess"], config["Loss"]):
        if isinstance(section, Section):
            yield str(section.get("name")), section
    yield from operations_of(config["Train"].get("dataset"))
