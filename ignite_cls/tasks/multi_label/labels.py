"""From a sample's label to its row of 0s and 1s."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from ...data.screening import LabelCheck, Rejection
from ...data.sources.base import Source
from ...errors import listed, one_line, suggest
from ...formats.labels import tags_in
from ..base import Task
from ..classification.labels import ClassIndex

logger = logging.getLogger(__name__)


class TagIndex:
    """Finds each tag by its name or, failing that, by its number."""

    def __init__(
        self, names: Sequence[str], first_index: int, separator: str | None, codes: Sequence[str] = ()
    ) -> None:
        self._index, self._count, self.separator = ClassIndex(names, first_index, codes), len(names), separator

    def lookup(self, label: str) -> dict[str, int | None]:
        return {tag: self._index.get(tag) for tag in tags_in(label, self.separator)}

    def known(self, label: str) -> list[int]:
        return sorted({index for index in self.lookup(label).values() if index is not None})

    def __call__(self, labels: Sequence[str]) -> Tensor:
        targets = torch.zeros(len(labels), self._count)
        for row, label in zip(targets.numpy(), labels, strict=True):
            row[self.known(label)] = 1
        return targets


class TagTally(LabelCheck):
    """Counts the samples of each label, and finds tags that are no label."""

    def __init__(self, task: Task, index: TagIndex) -> None:
        self._task, self._index = task, index
        self._counts: Counter[int] = Counter()
        self._unknown: Counter[str] = Counter()
        self._first_unknown, self._untagged = "", 0

    def __call__(self, source: Source, row: int, label: str) -> Rejection | None:
        found = self._index.lookup(label)
        self._counts.update(self._index.known(label))
        self._unknown.update(tag for tag, index in found.items() if index is None)
        self._untagged += not found
        if self._unknown and not self._first_unknown:
            self._first_unknown = source.where(row)
        return None

    def report(self, title: str, is_training: bool) -> None:
        labels, findings = self._task.labels, self._task.findings
        counts = self._task.class_counts[title] = {label: self._counts[index] for index, label in enumerate(labels)}
        if self._unknown:
            # Rare tags often turn up only in a test set, and the others can still be scored.
            is_fatal = is_training or self._unknown.total() > self._counts.total()
            fix = "Rename or remove them, or set Global.tag_separator." if is_fatal else "They are not scored."
            (findings.error if is_fatal else findings.warn)(
                "unknown_class",
                f"{self._first_unknown}: {title} has tags that the model does not have: "
                f"{one_line(listed(self._unknown))}. {suggest(next(iter(self._unknown)), labels)} {fix}",
            )
        if absent := [label for label, count in counts.items() if not count]:
            effect = "The model cannot learn them" if is_training else "They count as 0 in map and the other means"
            message = f"{title} has no sample of {len(absent)} of the {len(labels)} labels: {listed(absent)}."
            findings.warn("absent_class", f"{message} {effect}; add samples if they matter.")
        if self._untagged:
            logger.info("%s: %s samples have no tag, and count as having none of the labels.", title, self._untagged)
