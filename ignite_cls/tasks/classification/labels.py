"""From a sample's label to its class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from ...data.screening import LabelCheck, Rejection, malformed
from ...data.sources.base import Source
from ...errors import listed, one_line, suggest
from ...formats.labels import class_name
from ..base import Task


class ClassIndex:
    """Finds a label's class by its name or, failing that, by its code or its number."""

    def __init__(self, names: Sequence[str], first_index: int, codes: Sequence[str] = ()) -> None:
        self._by_name = {name: index for index, name in enumerate(names)}
        # Where names are numbers themselves, an unknown one must not pass for an index.
        numbered = range(0 if any(name.isdigit() for name in names) else len(names))
        codes = codes or [str(index + first_index) for index in numbered]
        self._by_number = {code: index for index, code in enumerate(codes)}

    def get(self, label: str) -> int | None:
        if label in self._by_name:
            return self._by_name[label]
        name = class_name(label)
        return self._by_name.get(name, self._by_number.get(name.removesuffix(".0")))

    def __call__(self, labels: Sequence[str]) -> Tensor:
        return torch.tensor([self.get(label) for label in labels])


class ClassTally(LabelCheck):
    """Counts the samples of each class, and finds labels that are no class."""

    def __init__(self, task: Task, index: ClassIndex) -> None:
        self._task, self._index = task, index
        self._counts: Counter[int] = Counter()
        self._unknown: dict[str, str] = {}

    def __call__(self, source: Source, row: int, label: str) -> Rejection | None:
        found = self._index.get(label)
        if found is not None:
            self._counts[found] += 1
        elif not label.strip():
            return malformed("its label is empty")
        elif class_name(label) not in self._unknown:
            self._unknown[class_name(label)] = source.where(row)
        return None

    def report(self, title: str, is_training: bool) -> None:
        labels, findings = self._task.labels, self._task.findings
        counts = self._task.class_counts[title] = {label: self._counts[index] for index, label in enumerate(labels)}
        for label, where in list(self._unknown.items())[:5]:
            findings.error(
                "unknown_class",
                f"{where}: {title} has the class '{one_line(label)}', which the model does not have. "
                f"{suggest(label, labels)} Rename or remove it, or list every class in the file that "
                "Global.class_list_path names.",
            )
        absent = [label for label, count in counts.items() if not count]
        if absent and self._counts:
            effect = "The model cannot learn them" if is_training else "No score says anything about them"
            message = f"{title} has no sample of {len(absent)} of the {len(labels)} classes: {listed(absent)}."
            findings.warn("absent_class", f"{message} {effect}; add samples if they matter.")
