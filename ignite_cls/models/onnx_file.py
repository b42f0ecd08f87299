"""The ONNX file's metadata, and running such a file as if it were a module."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UserError, import_extra
from ..support.text_files import missing_path
from .recognition import pp_ocr

logger = logging.getLogger(__name__)

ONNX_FORMAT_VERSION = 1
_UNSIGNED = "sha256:" + "-" * 64


def onnx_metadata(description: Mapping[str, Any]) -> dict[str, str]:
    """Each value is JSON. ``labels``, ``positive_class`` and the thresholds are there for people who serve the file."""
    scores = description["evaluation"] or {}
    entries = {
        "format_version": ONNX_FORMAT_VERSION,
        **description,
        "labels": description["task"]["labels"],
        "positive_class": description["config"]["Metric"].get("positive_class"),
        **{key: scores.get(key) for key in ("threshold", "threshold_log_odds")},
        **{key: scores[key] for key in ("thresholds_log_odds",) if key in scores},
    }
    return {key: json.dumps(value) for key, value in entries.items()}


def with_metadata(graph: Any, metadata: Mapping[str, str]) -> bytes:
    """The serialised ``ModelProto``, with the digest of all its other bytes as the ``checksum``."""
    import_extra("onnx", "onnx").helper.set_model_props(graph, {**metadata, "checksum": json.dumps(_UNSIGNED)})
    content = graph.SerializeToString()
    return content.replace(_UNSIGNED.encode(), _digest(content).encode())


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def open_session(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    if not path.is_file():
        raise UserError(missing_path(path, "The model file"))
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it shares the cores with torch
    try:
        return runtime.InferenceSession(os.fspath(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its error types derive from Exception alone
        raise UserError(f"{path} is damaged, or is not an ONNX file: {error}") from None


class OnnxModel(nn.Module):
    """One of our exports, or a PP-OCR recogniser as its makers publish it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._session = open_session(path)
        self._input = self._session.get_inputs()[0].name
        metadata = self._session.get_modelmeta().custom_metadata_map
        is_ours = metadata.keys() >= {"format_version", "task", "preprocessing"}
        self.description = self._own_description(path, metadata) if is_ours else self._pp_ocr(path, metadata)

    def _pp_ocr(self, path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
        height = pp_ocr.height_of(self._session.get_inputs()[0].shape)
        try:
            _, _, outputs = self(torch.zeros(1, 3, height, 320)).shape
        except Exception:  # ONNX Runtime's error types derive from Exception alone
            raise UserError(
                f"{path} has no labels or preprocessing, and is no PP-OCR recogniser. Make it with 'ignite-cls export'."
            ) from None
        return {
            "config": {"Architecture": {"pretrained": str(path)}},
            "task": pp_ocr.describe_task(pp_ocr.labels_of(path, metadata, outputs)),
            "preprocessing": {"channels": 3, "transforms": pp_ocr.published_transforms(height)},
            "evaluation": None,
            "net_info": None,
        }

    def _own_description(self, path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
        if json.loads(metadata["format_version"]) > ONNX_FORMAT_VERSION:
            raise UserError(f"{path} was exported by a newer release. Upgrade ignite_cls.")
        checksum = metadata.get("checksum", "").strip('"')
        if checksum and checksum != _digest(path.read_bytes().replace(checksum.encode(), _UNSIGNED.encode())):
            # Not an error, since tools that optimise or quantise a file keep its metadata.
            logger.warning(
                "%s has changed since it was exported. Unless a tool of yours did that, it is damaged.", path
            )
        keys = ("config", "task", "preprocessing", "evaluation", "net_info", *metadata.keys() & {"calibration"})
        return {key: json.loads(metadata[key]) for key in keys}

    def forward(self, images: Tensor) -> Tensor:
        """On the CPU, wherever the images are."""
        (outputs, *_) = self._session.run(None, {self._input: images.cpu().contiguous().numpy()})
        return torch.from_numpy(outputs).to(images.device)
