"""Keep what a model is scored on apart from what it learns from."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...handlers.core.collective import broadcast, rank
from ..holding_out import Strata, has_groups
from ..samples import SEEN, Samples, codes_of
from .fingerprints import FINGERPRINT, file_digests, fingerprints_of
from .groups import EVIDENCE, GroupFinder, Groups
from .record import PictureRecord

logger = logging.getLogger(__name__)

MOST_PICTURES = 500_000
"""A fingerprint takes 1.3 kB, and a model file holds 21 bytes for each picture."""

Choice = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given each sample's group and whether it is new to the model, which samples to hold out."""


@dataclass(frozen=True)
class Novelty:
    """Of each sample that is to be scored."""

    group_ids: np.ndarray
    """``SEEN`` for a picture that the model learns from, or that is of a group with one."""
    files: np.ndarray
    twins: dict[int, str]
    """For those, the name of such a training picture, where it is known."""
    were_decoded: bool = True

    @property
    def unreadable(self) -> np.ndarray:
        return (self.files == 0) & self.were_decoded


class Separator:
    """Call its methods on all ranks.

    Args:
        training: Before anything is held out of it.
        earlier: What the model, or the one that it starts from, has seen already.
    """

    def __init__(
        self, training: Samples, strata: Strata, earlier: PictureRecord, evidence: Collection[str] = EVIDENCE
    ) -> None:
        self._known, self._strata, self._earlier, self._evidence = training, strata, earlier, evidence
        self._is_trained_on = np.ones(len(training), bool)
        self._copies: list[np.ndarray] = []

    @cached_property
    def _prints(self) -> np.ndarray | None:
        return _prints_of(self._known)

    @property
    def unreadable(self) -> np.ndarray:
        """Which training samples have no picture, as far as those were looked at."""
        if self._prints is None:
            return np.zeros(len(self._known), bool)
        return (self._prints["file"] == 0) & ~self._known.are_generated()

    def _finder(self, samples: Samples, prints: np.ndarray | None) -> GroupFinder:
        return GroupFinder(samples, prints, self._strata is True, self._evidence)

    @cached_property
    def groups(self) -> Groups:
        """Of the training data."""
        finder = self._finder(self._known, self._prints)
        return broadcast(finder.all_groups() if rank() == 0 else None)  # type: ignore[return-value]

    def hold_out(self, choose: Choice) -> tuple[np.ndarray, Novelty]:
        """Which samples are held out. Where no group can be, some are all the same, and they count as ``SEEN``.

        A sample without a picture or a label stays behind, so that what is held out has no losses.
        """
        ids, prints = self.groups.ids, self._prints
        is_new = np.ones(len(ids), bool) if prints is None else ~self._earlier.has_seen(prints)
        is_sound = ~self.unreadable
        if not callable(self._strata):
            is_sound &= np.fromiter((bool(label.strip()) for label in self._known.labels()), bool, len(ids))
        attempts = [(ids, is_new), (ids, np.ones_like(is_new))]
        attempts += [] if has_groups(self._known) else [(np.arange(len(ids)), np.ones_like(is_new))]
        for group_ids, may_be_chosen in attempts:
            has_sound = np.isin(group_ids, group_ids[is_sound])
            if (is_held_out := choose(group_ids, may_be_chosen & has_sound) & is_sound).any():
                break
        self._is_trained_on = ~is_held_out
        held_out = self._known.keeping(is_held_out)
        files = file_digests(held_out) if prints is None else prints["file"][is_held_out]
        group_ids, twins = _marked(self._known, ids, is_held_out, ~is_held_out & is_sound, ~is_new)
        if prints is not None:
            self._copies.append(prints[is_held_out][group_ids == SEEN])
        return is_held_out, Novelty(group_ids, files, twins)

    def compare(self, scored: Samples, also_known: Samples | None = None) -> Novelty:
        """With the training data, and with ``also_known``: the samples that choose the best model.

        The lines of one page, or the words of one writer, are not taken for copies of each other: whoever made these
        sets has settled whether they may share those.
        """
        prints = _prints_of(scored)
        if prints is None:
            return Novelty(np.arange(len(scored)), np.zeros(len(scored), np.uint64), {}, were_decoded=False)
        others = [(self._known, self._prints), *([(also_known, _prints_of(also_known))] if also_known else [])]
        others = [(samples, own) for samples, own in others if own is not None or has_groups(samples)]
        everything = Samples([part for samples, _ in [*others, (scored, prints)] for part in samples.parts])
        is_scored = np.arange(len(everything)) >= len(everything) - len(scored)
        is_seen = np.zeros(len(everything), bool)
        is_seen[is_scored] = self._earlier.has_seen(prints)
        found = None
        if rank() == 0:
            if any(own is None for _, own in others):  # too many for more than their group column
                finder = GroupFinder(everything, None, False, ())
            else:
                finder = self._finder(everything, np.concatenate([*(own for _, own in others), prints]))
            finder.join_repeats(is_scored)
            group_ids, twins = _marked(everything, finder.groups.ids, is_scored, ~is_scored, is_seen)
            own = self._finder(scored, prints)
            own.groups = Groups(codes_of(finder.groups.ids[is_scored].tolist()))
            own.join_sources()
            found = Novelty(np.where(group_ids == SEEN, SEEN, own.groups.ids), prints["file"], twins)
        novelty: Novelty = broadcast(found)  # type: ignore[assignment]
        self._copies.append(prints[novelty.group_ids == SEEN])
        return novelty

    def keep_only_seen(self) -> None:
        """For a trained model, whose training folder may have gained pictures since."""
        if self._prints is not None:
            is_seen = self._earlier.has_seen(self._prints)
            self._known, self._prints = self._known.keeping(is_seen), self._prints[is_seen]

    def seen(self) -> np.ndarray:
        """For the ``PictureRecord`` of the model that is trained."""
        trained_on = np.zeros(0, FINGERPRINT) if self._prints is None else self._prints[["file", "pixels"]]
        prints = [trained_on[self._is_trained_on[: len(trained_on)]], *self._copies]
        digests = np.concatenate([self._earlier.seen, *(each[key] for each in prints for key in ("file", "pixels"))])
        return np.unique(digests[digests != 0])  # in an order that says nothing of their labels


def _prints_of(samples: Samples) -> np.ndarray | None:
    if len(samples.without_generated()) > MOST_PICTURES or len(samples) > 2 * MOST_PICTURES:
        if len(samples.without_generated()):
            logger.info("Of over %s pictures, none is compared or recorded.", f"{MOST_PICTURES:,}")
        return None
    return fingerprints_of(samples)


def _marked(
    samples: Samples, ids: np.ndarray, is_scored: np.ndarray, is_learnt: np.ndarray, was_seen: np.ndarray
) -> tuple[np.ndarray, dict[int, str]]:
    """The scored samples' groups, with ``SEEN`` for those that reach into what is learnt, and some of their twins."""
    own = ids[is_scored]
    twin_of = np.full(ids.max(initial=0) + 1, -1)
    twin_of[ids[is_learnt]] = np.flatnonzero(is_learnt)
    twins = {at: samples.name(int(twin_of[own[at]])) for at in np.flatnonzero(twin_of[own] >= 0)[:100].tolist()}
    return np.where((twin_of[own] >= 0) | np.isin(own, ids[was_seen]), SEEN, own), twins
