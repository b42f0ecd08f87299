"""The ``teacher`` of a ``LinearHead``: a slower model, and unlabelled pictures on which to learn from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


def digests_of(sets: Iterable[Samples]) -> np.ndarray:
    """Of all their files."""
    return np.concatenate([*map(file_digests, sets)])


def without_copies(pictures: Samples, labelled: np.ndarray) -> Samples:
    """Of the files with those digests. A picture that is scored must not be learnt from."""
    return pictures.keeping(~np.isin(file_digests(pictures), labelled))


@dataclass
class _Options:
    members: Sequence[Section]
    unlabelled: str
    count: int = MOST_UNLABELLED

    def __post_init__(self) -> None:
        self.pictures = unlabelled_pictures(self.unlabelled, max(1, self.count))


class Teacher:
    """``labelled`` are the samples of all the run's splits."""

    def __init__(self, section: Section, labelled: Iterable[Samples]) -> None:
        self.pictures = without_copies(construct(_Options, section).pictures, digests_of(labelled))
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
