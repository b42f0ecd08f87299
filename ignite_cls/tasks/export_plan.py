"""What export must know of a task's model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from torch import nn

from ..images.decoding import Stored
from ..inference.results import Prediction


class ExportTarget(Protocol):
    """Another program, which feeds a model in its own way."""

    def wrap(self, exported: Any) -> Any:
        """The ONNX model that this program loads, given the plain one."""

    def verify(self, file: Path, images: Sequence[Stored]) -> float:
        """Feed the file as the program does. Gives the largest gap to torch's outputs; raises if it is too large."""

    def reader(self, file: Path) -> Callable[[Sequence[Stored]], list[Prediction]]:
        """Gives the answers that the program would."""


@dataclass(frozen=True)
class ExportPlan:
    """An exported model's output, and the axes besides the batch whose size is free, by their names."""

    output: str = "logits"
    free_input_axes: Mapping[int, str] = field(default_factory=dict)
    free_output_axes: Mapping[int, str] = field(default_factory=dict)
    other_widths: Sequence[int] = ()
    """Input widths to verify, besides the usual one."""
    targets: Mapping[str, Callable[[nn.Module], ExportTarget]] = field(default_factory=dict)
    """By the name of each other program that can load it."""
