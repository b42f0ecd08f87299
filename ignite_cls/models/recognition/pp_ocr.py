"""PaddleOCR's PP-OCR recognisers, from an ONNX file or through transformers."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import UserError, first_line, import_extra
from ...formats.pp_ocr import describe_task, height_of, labels_of, published_file
from ..graph.reading import read_graph
from ..hub import hub_name, loading
from ..networks import new_network
from ..onnx_writer import traced
from .graph_recogniser import GraphRecogniser, describe_recogniser

_LARGEST_GAP = 1e-2


def is_pp_ocr(name: str) -> bool:
    """Going by the name and, for a folder, its config. Nothing is fetched."""
    if not name.startswith("hf:"):
        return published_file(Path(name)).suffix == ".onnx"
    config = Path(hub_name(name), "config.json")
    kind = config.read_text(encoding="utf-8", errors="replace") if config.is_file() else name
    return bool(re.search("pp[-_]ocr", kind, re.IGNORECASE))


def from_onnx(path: Path, session: Any, dictionary: str | None) -> dict[str, Any]:
    """A checkpoint, once it is seen to give what ONNX Runtime gives."""
    metadata, images = session.metadata, session.input
    if "task" in metadata:
        raise UserError(f"{path} was exported by ignite_cls. Name the .pth file that it was made from.")
    onnx = import_extra("onnx", "onnx")
    try:
        model = onnx.load(path, load_external_data=False)
        network, weights = describe_recogniser(read_graph(model), height_of(path, images.shape))
        example = _example(network["height"])
        _verify(network, weights, example, torch.from_numpy(session.run(example.numpy())))
    except Exception as error:  # ONNX Runtime's error types derive from Exception alone
        raise UserError(f"{path} cannot be trained from: {first_line(error)}. Name a PP-OCR recogniser.") from None
    return _checkpoint(network, weights, labels_of(path, metadata, len(weights["decoder.fc.bias"]), dictionary))


class _Probabilities(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).last_hidden_state


def from_transformers(name: str) -> dict[str, Any]:
    """The model is traced into the same form as an ONNX file's, so what is tuned from it needs no transformers."""
    onnx = import_extra("onnx", "onnx")
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(hub_name(name), trust_remote_code=False)
        if not re.fullmatch("pp_ocr.*_rec", config.model_type):
            raise UserError(f"{name} is no PP-OCR recogniser. For a classifier, give it as Architecture.name.")
        model = transformers.AutoModelForTextRecognition.from_pretrained(hub_name(name), dtype=torch.float32)
        processor = transformers.AutoImageProcessor.from_pretrained(hub_name(name), trust_remote_code=False)
    model, example = _Probabilities(model).eval(), _example(processor.size["height"])
    try:
        free_axes = {"images": {0: "batch", 3: "width"}, "probabilities": {0: "batch", 1: "frames"}}
        graph = read_graph(onnx.load_from_string(traced(model, example[:1, :, :, :64], free_axes)))
        network, weights = describe_recogniser(graph, example.shape[2])
        with torch.no_grad():
            _verify(network, weights, example, model(example))
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{name} cannot be trained from: {first_line(error)}. Try its ONNX file.") from None
    metadata = {"character": "\n".join(processor.character_list[1:])}
    return _checkpoint(network, weights, labels_of(Path(name), metadata, len(weights["decoder.fc.bias"])))


def _example(height: int) -> Tensor:
    return torch.rand(2, 3, height, 104, generator=torch.Generator().manual_seed(0)) * 2 - 1


@torch.no_grad()
def _verify(network: dict[str, Any], weights: dict[str, Tensor], example: Tensor, expected: Tensor) -> None:
    model = GraphRecogniser(network, len(weights["decoder.fc.bias"])).eval()
    model.load_state_dict(weights)
    found = model(example)
    if found.ndim != 3 or found.shape != expected.shape or not (found - expected).abs().max() <= _LARGEST_GAP:
        raise ValueError("its copy in torch does not give the same probabilities for each frame")


def _checkpoint(network: dict[str, Any], weights: dict[str, Tensor], labels: list[str]) -> dict[str, Any]:
    return {"state_dict": weights, "network": new_network("graph_recogniser", network), "task": describe_task(labels)}
