"""Compare everything that two runs leave behind."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

_TIMINGS = ("fps", "seconds", "size", "sizes")


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in _TIMINGS:
                yield from _leaves(item, f"{path}/{key}")
    else:
        yield path, value.numpy().tobytes() if isinstance(value, torch.Tensor) else repr(value)


def outcome(folder: Path) -> dict[str, Any]:
    """Everything that a run leaves behind, apart from timings and the settings that say where and how it ran."""
    content: dict[str, Any] = {"summary": json.loads((folder / "summary.json").read_text())}
    for file in folder.glob("*.pth"):
        if "previous" not in file.name:
            content[file.name] = torch.load(file, weights_only=True) | {"config": None}
    content["metrics"] = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    events = (event for file in sorted(folder.glob("events.*")) for event in LegacyEventFileLoader(str(file)).Load())
    content["tensorboard"] = [
        (e.step, v.tag, v.simple_value) for e in events for v in e.summary.value if "fps" not in v.tag
    ]
    content["litter"] = [file.name for file in folder.glob(".*.tmp")]
    return dict(_leaves(content, ""))


def differences(folder: Path, twin: Path) -> list[str]:
    ours, theirs = outcome(folder), outcome(twin)
    return [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
