"""``--from``: what an earlier winner has to say of the next search."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..autoconfig.stacks import Stack
from ..config.section import Section
from ..data.grouping.fingerprints import file_digests
from ..data.grouping.record import PictureRecord
from ..data.samples import Samples
from ..data.sources.catalogue import read_samples
from ..errors import UserError, first_line, listed
from ..models.feature_stack import NAME
from ..models.members import Member
from ..models.weights import read_checkpoint
from ..support.console import without_notices
from ..support.run_names import model_file_at
from ..support.text_files import user_path

_NOTICEABLE = 0.02
_SHARED_BY_CHANCE = 0.1
"""A new batch may repeat so much of the old one."""
_OF_A_RECIPE = ("transforms", "samples_per_epoch")


@dataclass(frozen=True)
class Earlier:
    file: str
    members: Stack
    """Empty unless it is a ``feature_stack``."""
    labels: list[str]
    recalls: dict[str, float | None]
    dataset: dict[str, Any] = field(default_factory=dict)
    """That it was trained on."""
    pictures: PictureRecord | None = None

    @classmethod
    def at(cls, place: str) -> Earlier:
        file = model_file_at(user_path(place)).absolute()
        stored = read_checkpoint(file, "--from: the model")
        if (stored.get("network") or {}).get("kind") != NAME:
            return cls(str(file), (), [], {})
        members = tuple(Member(**each) for each in stored["config"]["Architecture"]["members"])
        dataset = {key: value for key, value in stored["config"]["Train"]["dataset"].items() if key not in _OF_A_RECIPE}
        recalls, pictures = _recalls(stored["evaluation"] or {}), PictureRecord.stored_in(stored, str(file))
        return cls(str(file), members, stored["task"]["labels"], recalls, dataset, pictures)

    def mixed_with(self, dataset: dict[str, Any], samples: Samples) -> dict[str, Any] | None:
        """Its own training data together with that. None if that has the old pictures already."""
        if not self.pictures:
            return None
        # Each old picture has two digests.
        shared, fewer = (
            np.isin(file_digests(samples), self.pictures.seen).sum(),
            min(len(samples), len(self.pictures.seen) / 2),
        )
        if shared > _SHARED_BY_CHANCE * fewer:
            return None
        try:
            with without_notices():
                read_samples(Section.of(self.dataset, self.file, "Train.dataset", trusted=False), {"encoding": None})
        except UserError as error:
            raise UserError(
                f"The data has only new pictures, and those of {self.file} cannot be read ({first_line(error)}). "
                "Put the old and the new in one folder, or leave out --from."
            ) from None
        sources = self.dataset["sources"] if self.dataset["name"] == "MixedDataSet" else {"batch_1": self.dataset}
        return {"name": "MixedDataSet", "sources": {**sources, f"batch_{len(sources) + 1}": dataset}}

    def require_its_classes(self, labels: Collection[str]) -> None:
        if lacking := [label for label in self.labels if label not in labels]:
            raise UserError(
                f"The data has no {listed(lacking)}, which {self.file} knows. The new model learns from this data "
                "alone, so give it the old pictures too, or leave out --from."
            )

    def changes(self, scores: Mapping[str, Any]) -> dict[str, list[float | None]]:
        """Each class's recall, before and after."""
        return {label: [self.recalls.get(label), recall] for label, recall in _recalls(scores).items()}


def _recalls(scores: Mapping[str, Any]) -> dict[str, float | None]:
    return {label: own["recall"] for label, own in (scores.get("per_class") or {}).items()}


def change_lines(changes: Mapping[str, list[Any]]) -> list[str]:
    kinds = dict[str, list[str]](Better=[], Worse=[], New=[])
    for label, (before, after) in changes.items():
        if after is not None and before is None:
            kinds["New"].append(f"{label} {after:.2f}")
        elif after is not None and abs(after - before) >= _NOTICEABLE:
            kinds["Better" if after > before else "Worse"].append(f"{label} {before:.2f} to {after:.2f}")
    return [f"{kind}, by recall: {listed(entries) or 'none'}." for kind, entries in kinds.items()]
