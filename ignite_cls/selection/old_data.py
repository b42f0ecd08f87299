"""``--from``: find the pictures that the earlier model learnt from, so that the next one learns from them too."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..config.section import Section
from ..data.grouping.fingerprints import file_digests
from ..data.grouping.record import PictureRecord
from ..data.layouts.reading import Dataset, Reading
from ..data.samples import Samples
from ..data.sources.catalogue import read_samples
from ..errors import UserError, first_line, one_line
from ..support.console import without_notices

logger = logging.getLogger(__name__)

_OF_A_RECIPE = ("transforms", "samples_per_epoch", "cache_dir", "cache_size", "weight", "augment")
_UPDATED_FROM = 0.5
"""New data that has this share of a source's pictures is that source updated. What it lacks was taken out."""
_MAY_BE_LOST = 0.1


@dataclass(frozen=True)
class OldData:
    origin: str
    """The model's file."""
    sources: list[Dataset]
    seen: np.ndarray
    """The digests of what it learnt from."""
    count: int
    """Of its training samples."""

    @classmethod
    def of(cls, stored: Mapping[str, Any], origin: str) -> OldData | None:
        """None for a checkpoint that has no record of its pictures."""
        record = PictureRecord.stored_in(stored, origin)
        dataset = record and len(record.seen) and (stored["config"].get("Train") or {}).get("dataset")
        if not record or not dataset:
            return None
        members = dataset["sources"].values() if dataset["name"] == "MixedDataSet" else [dataset]
        common = {key: dataset[key] for key in ("leave_out", "only") if key in dataset}
        sources = [{k: v for k, v in (common | each).items() if k not in _OF_A_RECIPE} for each in members if each]
        return cls(origin, sources, record.seen, stored["run"]["data"]["Train"]["samples"])

    def joined_with(self, new: Reading) -> Dataset | None:
        """The new data with the old sources that it lacks, or None if it lacks none. Says what was found."""
        known = file_digests(new.samples)
        in_the_new = int(np.isin(known, self.seen).sum())
        added, found, faults = [], in_the_new, []
        for source in self.sources:
            try:
                samples = self._read(source, new.hints.encoding)
            except UserError as error:
                faults.append(first_line(error))
                continue
            digests = file_digests(samples)
            is_old, is_repeated = np.isin(digests, self.seen), np.isin(digests, known)
            if is_old.any() and is_repeated[is_old].mean() < _UPDATED_FROM:
                # The new label of a repeated picture may be a correction.
                repeated = [each.key(row) for each, row in samples.keeping(is_repeated)]
                added.append(_without(source, repeated) | {"weight": int((~is_repeated).sum())})
                found += int((is_old & ~is_repeated).sum())
        self._report(in_the_new, found, faults)
        if not added:
            return None
        batches = enumerate([*added, new.dataset | {"weight": len(new.samples)}], 1)
        return {"name": "MixedDataSet", "sources": {f"batch_{number}": each for number, each in batches}}

    def _read(self, source: Dataset, encoding: str | None) -> Samples:
        with without_notices():
            section = Section.of(source, self.origin, "Train.dataset", trusted=False)
            return read_samples(section, {"encoding": encoding, "split": "train"})

    def _report(self, in_the_new: int, found: int, faults: list[str]) -> None:
        """Raises if much is lost with a source that cannot be read."""
        lost = max(0, self.count - found)
        if faults and lost > _MAY_BE_LOST * self.count:
            raise UserError(
                f"The data lacks {lost:,} pictures that {self.origin} learnt from, and they cannot be read "
                f"({faults[0]}). Put the old and the new in one folder, or leave out --from."
            )
        origin, added = one_line(self.origin), found - in_the_new
        logger.info(
            "Of the pictures that %s learnt from, %d are in the data, and %d are added.", origin, in_the_new, added
        )
        if lost:
            logger.warning("%d of them are no longer there, so the new model does not learn from those.", lost)


def _without(source: Dataset, names: list[str]) -> Dataset:
    """Where a file lists what is left out, no names can be added, and those samples stay."""
    earlier = source.get("leave_out") or []
    return source | {"leave_out": earlier + names} if names and isinstance(earlier, list) else source
