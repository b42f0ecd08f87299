"""Targets from OpenOCR's label ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.utils.data import default_collate

from ....data.screening import Rejection
from ....data.sources.base import Source
from ....errors import UserError
from ..screening import TextCheck

_MOST_LABELS_TRIED = 20_000


@dataclass
class LabelOperations:
    """Gives what follows the image in OpenOCR's batch, keyed by position."""

    operations: Sequence[Callable[[Any], Any]]
    normalise: Callable[[str], str]

    def encode(self, label: str) -> list[Any] | None:
        """None if an op rejects it."""
        sample: Any = {"image": None, "label": self.normalise(label)}
        for operation in self.operations:
            if (sample := operation(sample)) is None:
                return None
        return sample[1:]

    def __call__(self, labels: Sequence[str]) -> dict[str, Tensor]:
        rows = [self.encode(label) for label in labels]
        if rejected := [label for label, row in zip(labels, rows, strict=True) if row is None]:
            raise UserError(
                f"OpenOCR's label op rejects {rejected[0]!r}, unlike others as long. Leave that sample out."
            )
        return {str(position): column for position, column in enumerate(default_collate(rows), 1)}


class OperationCheck(TextCheck):
    """In training it also asks the label ops. They are slow, so in a large set one label stands for all as long."""

    def __init__(self, get_operations: Callable[[], LabelOperations], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._get_operations, self._by_length = get_operations, dict[int, bool]()
        self._operations: LabelOperations | None = None

    def for_training(self) -> OperationCheck:
        self._operations = self._get_operations()
        return self

    def __call__(self, source: Source, row: int, label: str) -> Rejection | None:
        if (rejection := super().__call__(source, row, label)) or self._operations is None:
            return rejection
        length = len(self._codec.known_part(label))
        if self.labels <= _MOST_LABELS_TRIED or not self._by_length.get(length):
            self._by_length[length] = self._operations.encode(label) is not None
        if self._by_length[length]:
            return None
        fix = "Some ops need room for an end mark, so raise Global.max_text_length."
        return Rejection("rejected_label", "are rejected by OpenOCR's label op", repr(label[:60]), fix)
