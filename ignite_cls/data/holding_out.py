"""Hold samples out by group, by fold or by tag. Like a plain split, it does not depend on the run's seed."""

from __future__ import annotations

import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from ..errors import listed
from ..formats.labels import TagReader
from ..handlers.core.randomness import generator
from .samples import Samples, codes_of, ids_by_value

logger = logging.getLogger(__name__)

Strata = bool | TagReader
"""Whether a held-out share keeps the proportions of the labels; or what parts a label into the tags that it keeps."""

_MOST_GROUPS_STRATIFIED = 20_000  # scikit-learn places them one by one, and so many even out by chance
_NO_FOLD = ("", "-1")


def has_groups(samples: Samples) -> bool:
    return any(part.source.has_groups for part in samples.parts)


def has_folds(samples: Samples) -> bool:
    return any(part.source.has_folds for part in samples.parts)


def fold_names(values: Iterable[str]) -> list[str]:
    """In order. A row with no fold, or with -1, is always trained on."""
    return sorted({value.removesuffix(".0") for value in values} - set(_NO_FOLD), key=lambda name: (len(name), name))


def in_named_fold(samples: Samples, folds: int | None, fold: int | str | None) -> np.ndarray:
    """Which samples have that value in their ``fold_column``. Raises ``ValueError``."""
    values = [source.fold(row).removesuffix(".0") for source, row in samples]
    names = fold_names(values)
    if len(names) < 2 or folds not in (None, len(names)):
        raise ValueError(f"fold_column has {len(names)} folds ({listed(names)}). Correct or remove the count")
    if fold is not None and str(fold) not in names:
        raise ValueError(f"fold_column has no fold {fold}. Choose from: {listed(names, 20)}")
    return np.array(values) == (names[0] if fold is None else str(fold))


def in_fold(samples: Samples, folds: int, fold: int, stratified: Strata, groups: np.ndarray | None) -> np.ndarray:
    """Which samples are in one of so many folds. Without ``groups``, the data's own count. Raises ``ValueError``."""
    return _Units(samples, stratified, groups).in_folds(folds, [fold])


def in_share(samples: Samples, share: float, stratified: Strata, groups: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """Which samples make up about that share of each class or tag, in whole groups of which all are new.

    Every class stays in training, and is held out too if it can be. The rarest is dealt first, since the common ones
    have samples to spare.
    """
    is_offered = _may_be_held_out(samples)
    if is_new[is_offered].all() and groups.max(initial=-1) + 1 == len(samples):
        return in_plain_share(samples, share, stratified)
    labels = (stratified(label) or [""] if callable(stratified) else [label * stratified] for label in samples.labels())
    strata = [own if offered else () for own, offered in zip(labels, is_offered.tolist(), strict=True)]
    dealer = _Dealer(strata, groups, share)
    dealer.forbid(groups[~is_new | ~is_offered])
    for stratum in sorted(dealer.members, key=lambda each: (len(dealer.members[each]), each)):
        dealer.deal(stratum)
    return dealer.is_held_out[groups]


class _Dealer:
    """Deals whole groups. It draws as ``in_plain_share`` does, so a few copies change little of a split."""

    def __init__(self, strata: Sequence[Sequence[str]], groups: np.ndarray, share: float) -> None:
        self._groups = groups
        self.members: defaultdict[str, list[int]] = defaultdict(list)
        self._contents: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for sample, (group, own) in enumerate(zip(groups.tolist(), strata, strict=True)):
            for stratum in own:
                self.members[stratum].append(sample)
                self._contents[group][stratum] += 1
        self._wanted = {stratum: _count_of(len(own), share) for stratum, own in self.members.items()}
        self._held = Counter[str]()
        self.is_held_out, self._is_free = np.zeros(groups.max() + 1, bool), np.ones(groups.max() + 1, bool)

    def forbid(self, groups: np.ndarray) -> None:
        self._is_free[groups] = False

    def deal(self, stratum: str) -> None:
        drawn = list(dict.fromkeys(self._groups[generator("split", stratum).permutation(self.members[stratum])]))
        for group in drawn:
            if self._held[stratum] >= self._wanted[stratum]:
                return
            if self._can_be_spared(group) and self._comes_closer(group, stratum):
                self._hold_out(group)
        if not self._held[stratum] and (large := [*filter(self._can_be_spared, drawn)]):
            self._hold_out(min(large, key=lambda group: self._contents[group].total()))

    def _can_be_spared(self, group: int) -> bool:
        counts = self._contents[group].items()
        return self._is_free[group] and all(self._held[each] + n < len(self.members[each]) for each, n in counts)

    def _comes_closer(self, group: int, stratum: str) -> bool:
        """To the stratum's share, without taking far more than theirs of the others."""
        counts, missing = self._contents[group], self._wanted[stratum] - self._held[stratum]
        is_modest = all(self._held[each] + n <= 2 * self._wanted[each] + 1 for each, n in counts.items())
        return is_modest and (counts[stratum] <= 2 * missing or not self._held[stratum])

    def _hold_out(self, group: int) -> None:
        self._held.update(self._contents[group])
        self.is_held_out[group], self._is_free[group] = True, False


def _count_of(members: int, share: float) -> int:
    return min(members - 1, max(1, round(members * share)))


def _may_be_held_out(samples: Samples) -> np.ndarray:
    """Generated samples stay, unless there are no others."""
    is_real = ~samples.are_generated()
    return is_real if is_real.any() else ~is_real


def in_plain_share(samples: Samples, share: float, stratified: Strata) -> np.ndarray:
    """Which samples make up that share of each class or tag, where each stands alone."""
    if callable(stratified):
        return in_share_of_tags([stratified(label) or [""] for label in samples.labels()], share)
    ids, is_held_out = np.flatnonzero(_may_be_held_out(samples)), np.zeros(len(samples), bool)
    strata = codes_of(map(samples.label, ids.tolist())) if stratified else np.zeros(len(ids), int)
    for positions in ids_by_value(strata).values():
        members = ids[positions]
        drawn = generator("split", samples.label(int(members[0])) if stratified else "").permutation(members)
        is_held_out[drawn[: _count_of(len(members), share)]] = True
    return is_held_out


def in_share_as_first_released(samples: Samples, share: float, stratified: Strata) -> np.ndarray:
    """The split of a run that release 0.1.0 began, whose files do not hold it. Raises ``ValueError``."""
    if not has_groups(samples):
        return in_plain_share(samples, share, stratified)
    units = _Units(samples, stratified, None)
    most = max(2, min(units.group_count, max(20, round(1 / share))))
    fraction = min(max(Fraction(share).limit_denominator(most), Fraction(1, most)), Fraction(most - 1, most))
    return units.in_folds(fraction.denominator, range(fraction.numerator))


def in_share_of_tags(tags: Sequence[Sequence[str]], share: float) -> np.ndarray:
    """Which samples to hold out, given the tags of each. Every tag stays in training, and is held out too if it can be.

    The rarest tag is dealt first, since the common ones have samples to spare (Sechidis et al., 2011).
    """
    members: defaultdict[str, list[int]] = defaultdict(list)
    for sample in generator("split").permutation(len(tags)).tolist():
        for tag in tags[sample]:
            members[tag].append(sample)
    staying = {tag: len(own) for tag, own in members.items()}
    is_held_out, is_dealt = np.zeros(len(tags), bool), np.zeros(len(tags), bool)

    def hold_out(tag: str, candidates: list[int], count: int) -> None:
        for sample in candidates:
            if len(members[tag]) - staying[tag] >= count:
                return
            if not is_held_out[sample] and all(staying[own] > 1 for own in tags[sample]):
                is_held_out[sample] = True
                staying.update((own, staying[own] - 1) for own in tags[sample])

    for tag, own in sorted(members.items(), key=lambda entry: (len(entry[1]), entry[0])):
        hold_out(tag, [sample for sample in own if not is_dealt[sample]], max(1, round(len(own) * share)))
        hold_out(tag, own, 1)
        is_dealt[own] = True
    return is_held_out


class _Units:
    """The class and group of each sample that may be held out: generated ones stay, unless there are no others."""

    def __init__(self, samples: Samples, stratified: Strata, groups: np.ndarray | None) -> None:
        self._samples, is_offered = samples, _may_be_held_out(samples)
        self._ids, real = np.flatnonzero(is_offered), samples.keeping(is_offered)
        self._classes = codes_of(_strata_of(real, stratified)) if stratified else None
        own = (source.group(row) or position for position, (source, row) in enumerate(real))
        groups = codes_of(own if groups is None else groups[is_offered].tolist())
        self._is_grouped = has_groups(real) or groups.max(initial=-1) + 1 < len(groups)
        self.group_count = int(groups.max(initial=-1)) + 1
        self._groups = generator("groups").permutation(self.group_count)[groups]

    def in_folds(self, folds: int, chosen: Iterable[int]) -> np.ndarray:
        if self.group_count < folds:
            what = "groups" if self._is_grouped else "samples"
            raise ValueError(f"{folds} parts cannot be made of {self.group_count} {what}. Add data, or ask for fewer")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of rare classes, which the run itself reports
            parts = [held_out for _, held_out in self._folds(folds)]
        is_chosen = np.zeros(len(self._ids), bool)
        for fold in chosen:
            is_chosen[parts[fold]] = True
        self._keep_every_class(is_chosen)
        is_held_out = np.zeros(len(self._samples), bool)
        is_held_out[self._ids[is_chosen]] = True
        return is_held_out

    def _folds(self, folds: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

        can_stratify = self._classes is not None and np.bincount(self._classes).max() >= folds
        if not self._is_grouped:
            splitter = (StratifiedKFold if can_stratify else KFold)(folds, shuffle=True, random_state=0)
            return splitter.split(self._ids, self._classes)
        can_stratify &= self.group_count <= _MOST_GROUPS_STRATIFIED
        return (StratifiedGroupKFold if can_stratify else GroupKFold)(folds).split(
            self._ids, self._classes, self._groups
        )

    def _keep_every_class(self, is_chosen: np.ndarray) -> None:
        """The model must have each class that it is scored on."""
        if self._classes is None:
            return
        kept = []
        for absent in np.setdiff1d(self._classes, self._classes[~is_chosen]):
            members = np.flatnonzero(self._classes == absent)
            if is_chosen[members].all():
                is_chosen[self._groups == self._groups[members[0]]] = False
                kept.append(self._samples.label(int(self._ids[members[0]])))
        if kept:
            logger.warning("These classes are too rare to be held out, so they stay in Train: %s.", listed(kept))


def _strata_of(samples: Samples, stratified: Strata) -> Iterable[str]:
    """Each sample's class, or its rarest tag."""
    if not callable(stratified):
        return map(str.strip, samples.labels())
    counts = Counter(tag for label in samples.labels() for tag in stratified(label))
    return (min(stratified(label), key=counts.__getitem__, default="") for label in samples.labels())
