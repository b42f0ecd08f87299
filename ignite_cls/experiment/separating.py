"""Hold out the evaluation data, and mark what is not new in it. A run's files keep the outcome, so it never drifts."""

from __future__ import annotations

import logging
import re
from functools import partial

import numpy as np

from ..config.schema import Config, Eval
from ..config.shorthand import cross_validates
from ..data import holding_out
from ..data.grouping.fingerprints import file_digests
from ..data.grouping.groups import EVIDENCE
from ..data.grouping.record import PictureRecord, ScoredSet, listing_digest
from ..data.grouping.separation import Novelty, Separator
from ..data.holding_out import Strata
from ..data.samples import SEEN, Samples
from ..errors import one_line
from ..tasks.base import Task
from .splits import Split, Splits

logger = logging.getLogger(__name__)

_EXAMPLES = 10
_FIRST_SUFFIXES = re.compile(r"(?i)\.(jpe?g|jpe|jfif|a?png|bmp|gif|webp|tiff?|p[pgbn]m|avif|mpo|jp2)$")
"""Of the files that release 0.1.0 took for images in a folder."""


def separate_for_training(
    splits: Splits, task: Task, record: PictureRecord, is_resumed: bool, separator: Separator | None = None
) -> PictureRecord:
    """Changes the splits, and gives the record for the model's files.

    ``record`` is that of the run that is resumed, or else of the model that the run starts from.
    """
    config, stored = task.config, dict(record.sets) if is_resumed else {}
    separator = separator or separator_for(splits.training.samples if splits.training else Samples([]), task, record)
    sets = {}
    if cross_validates(config) and splits.training and len(splits.training.samples):
        splits.training.samples = splits.training.samples.with_group_ids(separator.groups.ids)
    if config.eval.holds_out:
        training = splits.to_hold_out_of(config.eval).samples
        known = stored.get("Eval")
        is_same = known is not None and known.listing == listing_digest(training)
        sets["Eval"] = known if known and is_same else hold_out(training, task, separator)
        if not is_same and len(training):
            splits.to_hold_out_of(config.eval).samples = training.with_group_ids(separator.groups.ids)
        splits.hold_out(sets["Eval"], config.eval)
    for split in filter(None, (None if config.eval.holds_out else splits.validation, splits.test)):
        known = stored.get(split.title)
        if known is None or known.listing != listing_digest(split.samples):
            chooser = splits.validation if split is splits.test and not config.eval.holds_out else None
            known = compare(split, task, separator, chooser.samples if chooser else None)
        sets[split.title], split.samples = known, split.samples.with_group_ids(known.group_ids)
    return PictureRecord(record.seen if is_resumed else separator.seen(), sets)


def separate_as_first_released(splits: Splits, task: Task) -> None:
    """For a run that release 0.1.0 began. Its split follows from the data alone, so the data must be unchanged."""
    evaluation = task.config.eval
    for split in filter(None, (splits.training, *splits.evaluation.values())):
        if any(part.source.finds_files for part in split.samples.parts):
            was_found = (
                not source.finds_files or _FIRST_SUFFIXES.search(source.key(row)) for source, row in split.samples
            )
            split.samples = split.samples.keeping(np.fromiter(map(bool, was_found), bool))
    if evaluation.holds_out:
        training = splits.to_hold_out_of(evaluation).samples
        positions = np.flatnonzero(_chosen(training, evaluation, _strata_of(task), None, None))
        groups = [training.locate(sample) for sample in positions.tolist()]
        names = [part.source.group(row) or f"\0{number}" for number, (part, row) in enumerate(groups)]
        splits.hold_out(ScoredSet("", positions, np.unique(names, return_inverse=True)[1], positions), evaluation)


def find_held_out(training: Samples, stored: ScoredSet) -> ScoredSet:
    """The same pictures, also after others were added, removed or renamed."""
    if stored.listing == listing_digest(training) and stored.positions.max(initial=0) < len(training):
        is_held_out = np.isin(np.arange(len(training)), stored.positions)
        if np.array_equal(file_digests(training.keeping(is_held_out)), stored.files):
            return stored
    files, group_of = file_digests(training), dict(zip(stored.files.tolist(), stored.group_ids.tolist(), strict=True))
    positions = np.flatnonzero(np.isin(files, stored.files) & (files != 0))
    logger.info(
        "The training data has changed. Of the %s pictures that were held out, %s are still there, and are scored.",
        *(f"{count:,}" for count in (len(stored.files), np.isin(stored.files, files[positions]).sum())),
    )
    return ScoredSet("", positions, np.array([group_of[file] for file in files[positions].tolist()]), files[positions])


def separator_for(training: Samples, task: Task, record: PictureRecord) -> Separator:
    evidence = task.config.eval.group_by
    return Separator(training, _strata_of(task), record, EVIDENCE if evidence is None else evidence)


def holding_out_settings(config: Config) -> str:
    return f"split {config.eval.split}, folds {config.eval.folds}, fold {config.eval.fold}"


def hold_out(training: Samples, task: Task, separator: Separator) -> ScoredSet:
    """A new choice, by ``Eval.split`` or ``Eval.folds``."""
    if not len(training):  # the screening says why
        return ScoredSet("", np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.uint64))
    if account := separator.groups.account():
        logger.info("Train: %s", account)
    is_held_out, novelty = separator.hold_out(partial(_chosen, training, task.config.eval, _strata_of(task)))
    _report_copies("Eval", training.keeping(is_held_out), novelty, task)
    settings = holding_out_settings(task.config)
    return ScoredSet(listing_digest(training), np.flatnonzero(is_held_out), novelty.group_ids, novelty.files, settings)


def compare(split: Split, task: Task, separator: Separator, also_known: Samples | None = None) -> ScoredSet:
    """Of a set that the user has put aside."""
    novelty = separator.compare(split.samples, also_known)
    _report_copies(split.title, split.samples, novelty, task)
    group_ids = novelty.group_ids
    # A few broken files would make up too much of a small rest. They are named when the whole set is scored.
    if (group_ids == SEEN).any() and novelty.unreadable.mean() <= task.config.settings.max_lost_share:
        group_ids = np.where(novelty.unreadable, SEEN, group_ids)
    return ScoredSet(listing_digest(split.samples), np.arange(len(split.samples)), group_ids, novelty.files)


def _strata_of(task: Task) -> Strata:
    return task.tag_reader or task.is_stratified


def _chosen(
    samples: Samples, evaluation: Eval, strata: Strata, groups: np.ndarray | None, is_new: np.ndarray | None
) -> np.ndarray:
    """Which samples to hold out. Without ``groups``, as release 0.1.0 did."""
    folds, fold = evaluation.folds, evaluation.fold
    try:
        if evaluation.split and groups is not None and is_new is not None:
            return holding_out.in_share(samples, evaluation.split, strata, groups, is_new)
        if evaluation.split:
            return holding_out.in_share_as_first_released(samples, evaluation.split, strata)
        if holding_out.has_folds(samples):
            return holding_out.in_named_fold(samples, folds, fold)
        if folds is None:
            raise ValueError("also give Eval.folds, or the dataset's fold_column")
        if fold is not None and not (str(fold).isdecimal() and int(fold) < folds):
            raise ValueError(f"must be a number from 0 to {folds - 1}, not {fold}")
        return holding_out.in_fold(samples, folds, int(fold or 0), strata, groups)
    except ValueError as error:
        raise evaluation.error(f"{error}.", evaluation.holding_key) from None


def _report_copies(title: str, samples: Samples, novelty: Novelty, task: Task) -> None:
    seen = np.flatnonzero(novelty.group_ids == SEEN).tolist()
    if not seen:
        return
    pairs = (filter(None, (samples.name(sample), novelty.twins.get(sample))) for sample in seen[:_EXAMPLES])
    examples = "".join(f"\n  {' ~ '.join(map(one_line, pair))}" for pair in pairs)
    effect = f"Only the other {len(samples) - len(seen):,} count in choices and estimates."
    if len(seen) == len(samples):
        effect = "So their scores say nothing of new data. Add pictures of other things, pages or patients."
    task.findings.warn(
        "leak",
        f"{title}: {len(seen):,} of {len(samples):,} pictures are not new to the model: it learns from them, from "
        f"copies of them or from their groups. {effect}{examples}",
    )
