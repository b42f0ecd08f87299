"""Put the evidence of columns, pictures and names together into groups."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...errors import one_line
from ..samples import Samples, codes_of
from .names import NameRule, plain_name, repeat_rules, source_rules
from .near_copies import components, near_copies

EVIDENCE = ("names", "pictures")
_FEWEST_NAMED, _FEWEST_NUMBERED, _FEWEST_WORDS = 3, 8, 30
"""Groups that a rule must give. A few words, as in cat/siamese, are rather kinds that the model has to learn."""
_LEAST_SHARE_GROUPED, _LARGEST_SHARE = 0.2, 0.6
_NAMES_INSPECTED = 20_000


@dataclass(frozen=True)
class Groups:
    ids: np.ndarray
    """A number for each sample, from 0, which the samples of one group share."""
    reasons: list[str] = field(default_factory=list)
    """What was grouped and why, with an example."""

    @property
    def count(self) -> int:
        return int(self.ids.max(initial=-1)) + 1

    def account(self) -> str:
        """For the user. Empty if each sample stands alone."""
        reasons = "".join(f"\n  {reason}" for reason in self.reasons)
        return f"{len(self.ids):,} samples make {self.count:,} groups:{reasons}" if reasons else ""


class GroupFinder:
    """Each step joins groups that the earlier ones left apart.

    Args:
        prints: The samples' fingerprints, or None if their pictures were not looked at.
        are_classes: Whether each label is a class, of which a split needs two groups.
        evidence: Which of ``EVIDENCE`` to go by. Columns, DICOM headers and exact copies always count.
    """

    def __init__(
        self, samples: Samples, prints: np.ndarray | None, are_classes: bool, evidence: Collection[str] = EVIDENCE
    ) -> None:
        self._samples, self._prints, self._are_classes, self._evidence = samples, prints, are_classes, evidence
        self.groups = Groups(np.arange(len(samples)))

    def all_groups(self) -> Groups:
        self.join_repeats(np.ones(len(self._samples), bool))
        self.join_sources()
        return self.groups

    def join_repeats(self, is_asked: np.ndarray) -> None:
        """By column, patient, copy and video. Near-copies are looked for only of the samples that are asked about."""
        if any(part.source.has_groups for part in self._samples.parts):
            self._join("share their group in the data", _sharing(source.group(row) for source, row in self._samples))
        if self._prints is not None:
            self._join("are of one patient, by their DICOM headers", _sharing(self._prints["patient"].tolist()))
            self._join("are exact copies", _sharing(self._prints["pixels"].tolist()))
            if "pictures" in self._evidence:
                pairs = near_copies(self._prints, self._labels, self._are_classes, is_asked)
                self._join("look like copies or frames of each other", pairs)
        if "names" in self._evidence:
            for rule in repeat_rules(self._example_text):
                keys = self._keys_across(rule, is_asked)
                if self._can_be_split(self._joined(pairs := _sharing(keys)), _FEWEST_NAMED, groups_a_class=2):
                    self._join(f"are named after {rule.what}", pairs)

    def join_sources(self) -> None:
        """By page, writer or folder: the widest that leaves enough groups, or else the one that leaves the most."""
        candidates = []
        for rule in source_rules(self._example_text) if "names" in self._evidence else ():
            keys = [*map(rule.key, self._names)]
            keys = keys if rule.is_named else self._without_class_names(keys)
            distinct, pairs = set(keys) - {""}, _sharing(keys)
            is_numbered = 2 * sum(bool(re.search(r"\d", key)) for key in distinct) > len(distinct)
            fewest = _FEWEST_NAMED if rule.is_named else _FEWEST_NUMBERED if is_numbered else _FEWEST_WORDS
            if len(distinct) >= fewest and len(np.unique(pairs)) >= _LEAST_SHARE_GROUPED * len(keys):
                ids = self._joined(pairs)
                if self._can_be_split(ids, fewest, groups_a_class=2 if rule.is_named else 3):
                    count = int(ids.max()) + 1
                    candidates.append(((0, count) if count >= _FEWEST_NUMBERED else (1, -count), rule.what, pairs))
        if candidates:
            _, what, pairs = min(candidates, key=lambda candidate: candidate[0])
            self._join(f"share {what}", pairs)

    def _without_class_names(self, keys: list[str]) -> list[str]:
        """A key that most of a class has, as in cat_12, is that class's name."""
        if not self._are_classes:
            return keys
        sizes, counts = np.bincount(self._labels), Counter(zip(keys, self._labels.tolist(), strict=True))
        names = {key for (key, label), count in counts.items() if count > max(2, _LARGEST_SHARE * sizes[label])}
        return ["" if key in names else key for key in keys]

    @cached_property
    def _labels(self) -> np.ndarray:
        return codes_of(map(str.strip, self._samples.labels()))

    @cached_property
    def _names(self) -> list[str]:
        """Empty for a sample that has only a number, such as a row of a database."""
        return [plain_name(source.key(row)) if source.has_names else "" for source, row in self._samples]

    @cached_property
    def _example_text(self) -> str:
        return "\n".join(self._names[:: 1 + len(self._names) // _NAMES_INSPECTED]).lower()

    def _keys_across(self, rule: NameRule, is_asked: np.ndarray) -> list[object]:
        """Where two splits have files of one name, each numbers its own from 1, and a shared key means nothing."""
        asked = {name for name, flag in zip(self._names, is_asked.tolist(), strict=True) if flag}
        others = (name for name, flag in zip(self._names, is_asked.tolist(), strict=True) if not flag)
        restarts = not asked.isdisjoint(filter(None, others))
        keys = zip(map(rule.key, self._names), is_asked.tolist(), strict=True)
        return [key and (key, flag and restarts) for key, flag in keys]

    def _joined(self, pairs: np.ndarray) -> np.ndarray:
        ids = self.groups.ids
        return components(ids[pairs], self.groups.count)[ids]

    def _can_be_split(self, ids: np.ndarray, fewest: int, groups_a_class: int) -> bool:
        sizes = np.bincount(ids)
        if len(sizes) < fewest or sizes.max() > _LARGEST_SHARE * len(ids):
            return False
        if not self._are_classes:
            return True
        groups_of_classes = np.bincount(np.unique(self._labels * len(sizes) + ids) // len(sizes))
        return bool(np.mean(groups_of_classes >= groups_a_class) > 0.5)

    def _join(self, why: str, pairs: np.ndarray) -> None:
        new = pairs[self.groups.ids[pairs[:, 0]] != self.groups.ids[pairs[:, 1]]]
        if len(new):
            first, second = (one_line(self._samples.short_name(sample)) for sample in sorted(new[0].tolist()))
            reason = f"{len(np.unique(pairs)):,} {why}, such as {first} and {second}"
            self.groups = Groups(self._joined(new), [*self.groups.reasons, reason])


def _sharing(keys: Iterable[object]) -> np.ndarray:
    """[M, 2]: each sample with the first one that has its key. An empty key links nothing."""
    firsts: dict[object, int] = {}
    pairs = [(at, first) for at, key in enumerate(keys) if key and (first := firsts.setdefault(key, at)) != at]
    return np.array(pairs, int).reshape(-1, 2)
