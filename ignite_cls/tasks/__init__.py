"""What differs between classification and recognition: labels, transforms, loss, decoding and scores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..config.section import Section
from ..support.findings import Findings
from .base import Task
from .classification.task import Classification
from .recognition.task import Recognition


def task_for(config: Section, findings: Findings, stored: Mapping[str, Any] | None = None) -> Task:
    """``stored`` is a model file's description of its labels, which then outranks the files that the config names."""
    kind = Recognition if config["Architecture"].get("Encoder") else Classification
    return kind(config, findings, stored)
