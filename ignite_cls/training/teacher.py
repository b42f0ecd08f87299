"""The ``teacher`` of a ``LinearHead``: a slower model, and unlabelled pictures on which to learn from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..config.components import construct
from ..config.section import Section
from ..data.grouping.fingerprints import file_digests
from ..data.grouping.record import PictureRecord
from ..data.samples import Part, Samples
from ..data.sources.files import FileNameDataSet
from ..experiment.build import Experiment
from ..models.members import Member, Reader
from ..models.stack_starts import parts_in, pretrained_reader

MOST_UNLABELLED = 4000


def unlabelled_pictures(folder: str, count: int = MOST_UNLABELLED) -> Samples:
    """Up to so many, from all over the folder. Raises ``ValueError``."""
    source = FileNameDataSet(folder, "(?s)(.*)")
    if not len(source):
        raise ValueError(f"{folder} holds no picture")
    return Samples([Part(source, np.arange(len(source)))]).spread_samples(count)


@dataclass
class _Options:
    members: Sequence[Section]
    unlabelled: str
    count: int = MOST_UNLABELLED

    def __post_init__(self) -> None:
        self.pictures = unlabelled_pictures(self.unlabelled, max(1, self.count))


class Teacher:
    def __init__(self, section: Section) -> None:
        self.pictures = construct(_Options, section).pictures
        self._members = parts_in(Member, section["members"], section, "members")

    def readers(self, experiment: Experiment) -> list[Reader]:
        readers = [*map(pretrained_reader, self._members)]
        for reader in readers:
            experiment.runtime.place(reader, experiment.pipelines.evaluation.input_shape)
        return readers

    def added_to(self, record: PictureRecord) -> PictureRecord:
        """The model learns from these pictures too, so no later estimate may rest on them."""
        digests = file_digests(self.pictures)
        return replace(record, seen=np.union1d(record.seen, digests[digests > 0]))
