"""``--from``: what an earlier winner has to say of the next search."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..autoconfig.stacks import Stack
from ..data.layouts.reading import Hints
from ..errors import UserError, listed
from ..models.feature_stack import NAME
from ..models.members import Member
from ..models.weights import read_checkpoint
from ..support.run_names import model_file_at
from ..support.text_files import user_path
from .old_data import OldData

_NOTICEABLE = 0.02


@dataclass(frozen=True)
class Earlier:
    """The model that a fit starts from."""

    file: str
    members: Stack
    """Empty unless it is a ``feature_stack``."""
    classes: list[str]
    """Of any other model, those that its scores name."""
    recalls: dict[str, float | None]
    data: OldData | None
    """None if the file does not say which pictures it learnt from."""

    @classmethod
    def at(cls, place: str) -> Earlier:
        file = model_file_at(user_path(place)).absolute()
        stored = read_checkpoint(file, "--from: the model")
        is_stack = (stored.get("network") or {}).get("kind") == NAME
        members = tuple(Member(**each) for each in stored["config"]["Architecture"]["members"]) if is_stack else ()
        recalls = _recalls(stored.get("evaluation") or {})
        classes = stored["task"]["labels"] if is_stack else list(recalls)
        return cls(str(file), members, classes, recalls, OldData.of(stored, str(file)))

    def added_to(self, hints: Hints) -> Hints:
        """A new batch need not have all the classes, where the old pictures bring the others."""
        return replace(hints, classes=frozenset(self.classes)) if self.data else hints

    def require_its_classes(self, labels: Collection[str]) -> None:
        if lacking := [label for label in self.classes if label not in labels]:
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
