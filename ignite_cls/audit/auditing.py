"""One pass over all splits, and what follows from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..config.schema import Config
from ..data.feeds import EachImage
from ..data.grouping.record import PictureRecord
from ..data.samples import Samples, codes_of, ids_by_value
from ..data.screening import report_losses, screen
from ..errors import UserError
from ..evaluation.loop import Evaluated, EvaluationLoop
from ..experiment.separating import hold_out, separator_for
from ..experiment.splits import Split, no_dataset, read_splits
from ..images.decoding import Picture, Stored, as_array, decode
from ..runtime.device import Runtime
from ..support.findings import Findings
from ..tasks.base import Task
from ..tasks.catalogue import task_for
from .duplicates import copies, signature_of
from .judges import FeatureJudge, Judge, ReadingJudge
from .models import second_opinion

_OUTLYING = 3.5  # robust standard deviations (Iglewicz and Hoaglin, 1993)
_LEAST_EXCESS, _FEWEST_PEERS = 0.1, 3


@dataclass(frozen=True)
class Entry:
    """A sample that the audit has something to say about."""

    sample: int
    path: str
    label: str
    split: str
    score: float = 0.0
    suggestion: str | None = None
    original: Entry | None = None
    """For a copy, the image that it repeats."""

    @property
    def crosses_splits(self) -> bool:
        return self.original is not None and self.original.split != self.split

    @property
    def has_two_labels(self) -> bool:
        return self.original is not None and self.original.label != self.label


@dataclass(frozen=True)
class Audit:
    """Each list has the worst first."""

    samples: Samples
    model: str | None
    suspects: list[Entry]
    duplicates: list[Entry]
    outliers: list[Entry]
    class_sizes: Counter[str]
    """In the training data. Empty for text."""


def audit(config: Config, pretrained: str | None) -> Audit:
    task = task_for(config, Findings())
    splits = _real_splits(task)
    model = second_opinion(task, splits[0].samples, pretrained)
    judge = (FeatureJudge if task.is_stratified else ReadingJudge)(task, model)
    everything = Samples([part for split in splits for part in split.samples.parts])
    is_read, signatures = _one_pass(everything, judge)
    samples = everything.keeping(is_read)
    ends = [int(is_read[:end].sum()) for end in accumulate(len(split.samples) for split in splits)]

    def entry(sample: int, **more: Any) -> Entry:
        title = splits[int(np.searchsorted(ends, sample, side="right"))].title
        return Entry(sample, samples.name(sample), task.scoring.truth(samples.label(sample)), title, **more)

    def pixels(sample: int) -> np.ndarray:
        part, row = samples.locate(sample)
        return as_array(_decoded(part.source.read(row), judge))

    duplicates = [
        entry(copy, score=likeness, original=entry(original))
        for copy, original, likeness in _groups(list(copies(signatures, pixels)), len(samples), ends[0])
    ]
    duplicates.sort(key=lambda each: (not each.has_two_labels, not each.crosses_splits, -each.score))
    doubts = sorted(judge.doubts(list(samples.labels())), key=lambda doubt: -doubt.score)
    suspects = [entry(sample, suggestion=suggestion, score=score) for sample, suggestion, score in doubts]
    truths = [*map(task.scoring.truth, samples.labels())] if task.is_stratified else []
    outliers = [entry(sample, score=score) for sample, score in _outliers(judge.strangeness(), codes_of(truths))]
    return Audit(samples, model.name if model else None, suspects, duplicates, outliers, Counter(truths[: ends[0]]))


def _real_splits(task: Task) -> list[Split]:
    """Train comes first. Each has only its samples with an image and a usable label."""
    found = read_splits(task.config, task)
    if found.training is None:
        raise no_dataset(task.config.train)
    if task.config.eval.holds_out:  # as training will
        samples = found.training.samples
        found.hold_out(hold_out(samples, task, separator_for(samples, task, PictureRecord())), task.config.eval)
    if task.is_stratified:
        task.learn_labels(found.training.samples)
    splits = [split for split in (found.training, *found.scored) if len(split.samples.without_generated())]
    if not splits:
        raise UserError("The config has no stored images, so there is nothing to audit. Point it at your data.")
    for split in splits:
        check = task.label_check(None, None)
        screened = screen(split.samples.without_generated(), check, is_training=True)
        report_losses(split.title, screened, split.dataset, 1, True, task.findings)
        check.report(split.title, split is found.training)
        split.samples = screened.samples
    task.findings.raise_errors()
    return splits


def _decoded(stored: Stored, judge: Judge) -> Picture:
    return judge.model.preprocessor.decoder(stored) if judge.model else decode(stored)


def _one_pass(samples: Samples, judge: Judge) -> tuple[np.ndarray, np.ndarray]:
    """Shows the judge each image. Gives which could be read, and their signatures."""
    is_read, signatures = np.zeros(len(samples), bool), []

    def load(stored: Stored) -> tuple[np.ndarray, Any]:
        picture = _decoded(stored, judge)
        return signature_of(as_array(picture)), judge.load(picture)

    def take(batch: Evaluated) -> None:
        is_read[batch.ids] = True
        signatures.append(np.stack([signature for signature, _ in batch.inputs]))

    loop = EvaluationLoop(Runtime.start(judge.task.config.settings))
    loop.run(lambda pairs, _: judge.see([inputs for _, inputs in pairs]), EachImage(samples, load), "audit", take)
    if is_read.sum() < 2:
        raise UserError("Fewer than two images can be read, so there is nothing to compare.")
    return is_read, np.concatenate(signatures)


def _groups(pairs: Sequence[tuple[int, int, float]], count: int, training: int) -> Iterator[tuple[int, int, float]]:
    """Each copy with its group's original and its likeness. An image that is scored outranks one in ``training``."""
    if not pairs:
        return
    firsts, seconds, values = map(np.array, zip(*pairs, strict=True))
    _, group = connected_components(coo_array((values, (firsts, seconds)), shape=(count, count)), directed=False)
    likeness = np.zeros(count)
    np.maximum.at(likeness, np.r_[firsts, seconds], np.r_[values, values])
    paired = np.flatnonzero(likeness)
    for members in ids_by_value(group[paired]).values():
        original, *others = sorted(paired[members].tolist(), key=lambda sample: sample < training)
        yield from ((copy, original, float(likeness[copy])) for copy in others)


def _outliers(strangeness: np.ndarray, classes: np.ndarray) -> list[tuple[int, float]]:
    """A rare class's pictures have few neighbours, so each must also stand out among its own."""
    if not len(strangeness):
        return []
    excess = strangeness - np.median(strangeness)
    limit = max(_OUTLYING * 1.4826 * np.median(np.abs(excess)), _LEAST_EXCESS)
    for members in ids_by_value(classes).values():
        if len(members) >= _FEWEST_PEERS:
            excess[members] -= max(0, np.median(excess[members]))
    return [(int(k), float(strangeness[k])) for k in np.argsort(-excess, kind="stable") if excess[k] > limit]
