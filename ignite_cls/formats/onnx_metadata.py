"""The metadata of an export. Each value is JSON."""

from __future__ import annotations

import hashlib
import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import UserError, import_extra
from .versions import VERSIONS, migrate

_UNSIGNED = "sha256:" + "-" * 64


def onnx_metadata(description: Mapping[str, Any]) -> dict[str, str]:
    """``labels``, ``positive_class`` and the thresholds are there for people who serve the file."""
    scores = description["evaluation"] or {}
    entries = {
        "format_version": VERSIONS["export"],
        **description,
        "labels": description["task"]["labels"],
        **{key: description["config"]["Metric"].get(key) for key in ("positive_class", "negative_class")},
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


def is_our_export(metadata: Mapping[str, str]) -> bool:
    return metadata.keys() >= {"format_version", "task", "preprocessing"}


def verify_checksum(path: Path, metadata: Mapping[str, str]) -> None:
    checksum = metadata.get("checksum", "").strip('"') if is_our_export(metadata) else ""
    if checksum and checksum != _digest(path.read_bytes().replace(checksum.encode(), _UNSIGNED.encode())):
        raise UserError(
            f"{path} has changed since it was exported: its checksum is wrong. Copy it again or, if a tool of yours "
            f"has changed it, run: ignite-cls stamp {shlex.quote(str(path))} --out NEW.onnx"
        )


def content_of(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    """The entries that a checkpoint has too, at their present versions."""
    keys = {"format_version", "config", "task", "preprocessing", "evaluation", "net_info"}
    keys |= metadata.keys() & {"calibration", "pictures", "novelty"}
    try:
        content = {key: json.loads(metadata[key]) for key in keys}
    except (KeyError, ValueError):
        raise UserError(f"{path} is damaged: its metadata is not as ignite_cls writes it. Copy it again.") from None
    migrate(content, "export", path)
    return content
