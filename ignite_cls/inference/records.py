"""An answer as JSON, the same from ``predict`` and from ``serve``."""

from __future__ import annotations

from typing import Any

from .results import Prediction


def record_of(result: Prediction) -> dict[str, Any]:
    """Without the entries that its model does not give."""
    record: dict[str, Any] = {"path": result.path, "prediction": result.prediction}
    record["confidence"] = _number(result.confidence)
    for key, name in (("top_k", "label"), ("characters", "character")):
        if entries := getattr(result, key):
            record[key] = [{name: entry, "confidence": _number(confidence)} for entry, confidence in entries]
    for character, columns in zip(record.get("characters", ()), result.columns, strict=False):
        character["columns"] = list(columns)
    if result.characters:
        record["min_confidence"] = _number(result.min_confidence)
    if result.rotation is not None:
        record["rotation"] = result.rotation
    if result.thresholded:
        record["thresholded"] = [x._asdict() | {"probability": _number(x.probability)} for x in result.thresholded]
    if result.withheld is not None:
        record["withheld"] = result.withheld
    if result.novelty is not None:
        record |= {"novelty": _number(result.novelty), "unfamiliar": result.unfamiliar}
    return record | ({"error": result.error} if result.error else {})


def _number(value: float | None) -> float | None:
    """JSON has no NaN."""
    return value if value == value else None
