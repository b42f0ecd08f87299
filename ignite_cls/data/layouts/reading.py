"""What a layout is told, and what it answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...config.schema import Global
from ...config.section import Section
from ...errors import UserError, listed
from ...formats.labels import TagReader, class_name, tags_in
from ...images.decoding import UnreadableImage
from ...support.console import without_notices
from ..label_signs import LabelKind, are_shaped_like_text, are_tags, label_kind, signs_of_misreading, tag_separator_of
from ..readers.split_names import Role
from ..readers.table import Table
from ..samples import Samples
from ..sources.catalogue import read_samples

Dataset = dict[str, Any]


@dataclass(frozen=True)
class Hints:
    """What the user, or a trained model, has settled already."""

    encoding: str | None = None
    layout: str | None = None
    label_column: str | None = None
    image_column: str | None = None
    group_column: str | None = None
    label_pattern: str | None = None
    kind: LabelKind | None = None
    bands: tuple[int, ...] | None = None
    max_lost_share: float = Global.max_lost_share
    classes: frozenset[str] = frozenset()
    """Those of the model that is to be scored, or whose own pictures will be added."""


class Strength(IntEnum):
    DOUBTFUL = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


@dataclass(eq=False)
class Reading:
    """One way to get labelled images from a place."""

    place: Path
    dataset: Dataset
    evidence: str
    """Where the labels come from, and what speaks for that."""
    strength: Strength
    hints: Hints
    role: Role | None = None
    suggests: LabelKind | None = None
    problem: str | None = None
    """Why it cannot be used as it is, and what to do."""
    may_fall_back: bool = True
    """Whether a set that is only scored may be read in the default way, despite the problem."""
    table: Table | None = None
    layout: str = ""

    def with_keys(self, keys: Dataset) -> Reading:
        return replace(self, dataset=self.dataset | keys)

    @cached_property
    def samples(self) -> Samples:
        """Read as training will read them."""
        provided = {"encoding": self.hints.encoding, "has_tags": (self.hints.kind or self.suggests) == "tags"}
        with without_notices():
            return read_samples(Section.of(self.dataset, str(self.place), "DATA"), provided)

    @cached_property
    def labels(self) -> list[str]:
        return list(self.samples.labels())

    @cached_property
    def sizes(self) -> np.ndarray:
        """Widths and heights of a few hundred images."""
        sizes, faults = (
            [],
            [f"{where}: {why}" for part in self.samples.parts for where, why in part.source.malformed[:1]],
        )
        for part, row in map(self.samples.locate, self.samples.spread(200)):
            try:
                sizes.append(part.source.size(row))
            except UnreadableImage as fault:
                faults.append(f"{part.source.where(row)}: {fault}")
        if not sizes:
            cause = listed(faults, 1) or "It lists none"
            raise UserError(f"No labelled image of {self.place} can be read. {cause}. Put the images beside it.")
        return np.array(sizes)

    @cached_property
    def kind(self) -> LabelKind:
        if self.hints.kind:
            return self.hints.kind
        may_be_tags = self.table and self.suggests != "text" and not are_shaped_like_text(self.sizes)
        return "tags" if may_be_tags and are_tags(self.labels) else label_kind(self.labels, self.sizes, self.suggests)

    @cached_property
    def tag_separator(self) -> str | None:
        return tag_separator_of(self.labels) if self.kind == "tags" else None

    @property
    def tag_reader(self) -> TagReader | None:
        return partial(tags_in, separator=self.tag_separator) if self.kind == "tags" else None

    @cached_property
    def class_counts(self) -> Counter[str]:
        """Of each class or tag."""
        read = self.tag_reader or (lambda label: [class_name(label)])
        return Counter(name for label in self.labels for name in read(label) if name)

    @cached_property
    def signs(self) -> list[str]:
        return signs_of_misreading(self.samples, self.kind, self.hints.classes)


Layout = Callable[[Path, Hints], Iterable[Reading]]
"""Given a file, a folder or an archive, the readings that it offers there."""
