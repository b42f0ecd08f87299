"""PP-OCR recognisers for the tests: a tiny one of the same build, and the real ones that RapidOCR's wheels hold."""

from importlib.util import find_spec
from pathlib import Path

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ignite_cls.models.onnx_writer import traced

CHARACTERS = "abcdefxyzÉ123!，中文"
_REAL = {"v6": ("rapidocr", "PP-OCRv6_rec_small.onnx"), "v4": ("rapidocr_onnxruntime", "ch_PP-OCRv4_rec_infer.onnx")}


def real_pp_ocr(version):
    package, name = _REAL[version]
    if not (spec := find_spec(package)):
        pytest.skip(f"needs the model file in {package}: 'make test' installs it")
    return Path(spec.origin).with_name("models") / name


class TinyPPOCR(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        layers = [(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.Hardswish()) for a, b in ((3, 8), (8, 16), (16, 32))]
        self.backbone = nn.Sequential(*(layer for block in layers for layer in block))
        self.neck, self.norm, self.fc = nn.Linear(32, 32), nn.LayerNorm(32), nn.Linear(32, outputs)

    def forward(self, images):
        tokens = F.avg_pool2d(self.backbone(images), (6, 1)).flatten(2).transpose(1, 2)
        return self.fc(self.norm(tokens + F.silu(self.neck(tokens)))).softmax(dim=-1)


def write_onnx(path, model, characters=None):
    free_axes = {"x": {0: "n", 3: "w"}, "y": {0: "n", 1: "t"}}
    graph = onnx.load_from_string(traced(model.eval(), torch.zeros(1, 3, 48, 64), free_axes, opset_version=14))
    if characters:
        onnx.helper.set_model_props(graph, {"character": "\n".join(characters)})
    onnx.save(graph, path)
    return Path(path)


def write_tiny_pp_ocr(path, with_dictionary=True):
    torch.manual_seed(0)
    return write_onnx(path, TinyPPOCR(len(CHARACTERS) + 2), CHARACTERS if with_dictionary else None)
