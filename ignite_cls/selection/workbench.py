"""What a search works with: the pictures, the starts, the trials so far, and what it takes to finish one."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..autoconfig.stacks import Design, Stack, short_title
from ..data.samples import Samples
from ..errors import UserError, first_line
from ..evaluation.features import Extracted, FeatureExtractor
from ..experiment.build import Experiment
from ..handlers.core.collective import broadcast
from ..models.members import Member
from ..training.linear_head import labels_of
from .folder import FitFolder, digest_of
from .job import Clock
from .starts import Start, download, multiplications_a_second
from .trials import Pass, Trial, Trials, whole

logger = logging.getLogger(__name__)

_SEARCHED, _SEARCHED_A_CLASS, _MOST_SEARCHED = 1200, 6, 2400
_MOST_VALUES = 10**8
"""Of the winner's features, of which solving its head holds four copies."""
_USUAL_WIDTH = 2500
_LEAST_TO_LOAD, _CLOSING_SECONDS, _NOVELTY_SECONDS = 5, 1.3, 0.4
_PASSES_A_HEATMAP, _HEATMAP_SHARE = 44, 0.05
"""The report's heatmaps get that share of the time, if it is enough for one."""
_SECONDS_A_WEIGHT, _USUAL_WEIGHTS = 6e-8, 25e6
"""To build a model and write it."""
LATENCY_SHARE = 0.8
"""Timings vary, and the head and the export's own steps come on top."""


@dataclass(frozen=True)
class Space:
    """What may be tried."""

    starts: Sequence[str]
    sizes: Sequence[tuple[int, ...]]
    """The largest first."""
    may_mirror: bool
    max_latency: float | None
    first: Stack = ()
    """An earlier winner."""
    are_named: bool = False
    """Whether the user chose the starts, so that none may be passed over."""

    def allows(self, latency: float) -> bool:
        return not self.max_latency or latency <= LATENCY_SHARE * self.max_latency


class Workbench:
    """``survey`` holds the screened training data. So many more samples are ``scored`` at the end."""

    def __init__(self, space: Space, survey: Experiment, scored: int, clock: Clock, folder: FitFolder) -> None:
        self.space, self.survey, self.clock, self.folder, self._scored = space, survey, clock, folder, scored
        samples = survey.splits.training_samples
        assert samples is not None
        self.count, started = len(samples), time.perf_counter()
        self._searched = self.extractor(samples, _ids_to_search(survey), keeps_pictures=True)
        self.ids = self._searched(lambda images: [images[:, 0, 0]], (1, 1), "pictures").ids
        self.loading_seconds = broadcast(time.perf_counter() - started) / len(self._searched.ids)
        self._others = self.extractor(samples, np.setdiff1d(np.arange(len(samples)), self._searched.ids))
        self.unsearched = len(self._others.ids)
        self.trials, self._speed = Trials(labels_of(survey, self.ids)[0]), multiplications_a_second()
        self.starts: dict[str, Start | None] = {}
        self.faults: list[str] = []
        self.trial_seconds = 0.0
        """What the trials of one pass take."""
        self.slowness = 1.0
        """How many times longer than expected it has taken to write a model."""
        self._completed = {Member(**member) for member in folder.kept("completed_*")}
        self._steps = 0
        self._restore()

    def extractor(self, samples: Samples, ids: np.ndarray, keeps_pictures: bool = False) -> FeatureExtractor:
        return FeatureExtractor(samples, ids, self.survey.pipelines.evaluation, self.survey.runtime, keeps_pictures)

    def keep(self, trials: Sequence[Trial], owner: Design | None = None, own: Pass | None = None) -> None:
        """For a later launch: these trials, and the pass of that design's one member or of its tuned copies."""
        kept: dict[str, Any] = {"trials": [each.described() for each in trials]}
        if owner and own:
            kept |= {"owner": owner.described(), "blocks": own.features.blocks, "costs": (own.seconds, own.latency)}
        self._steps += 1
        self.folder.keep(f"step_{self._steps:04}", kept)

    def _restore(self) -> None:
        for kept in self.folder.kept("step_*"):
            self._steps += 1
            self.trials.done += map(Trial.of, kept["trials"])
            if "owner" in kept:
                owner, own = Design.of(kept["owner"]), Pass(Extracted(self.ids, kept["blocks"]), *kept["costs"])
                if owner.tuning:
                    self.trials.tunings[owner.tuning] = own
                else:
                    self.trials.passes[owner.members[0]] = own
        if self.trials.done:
            logger.info("Going on after %d finished trials.", len(self.trials.done))

    def start(self, name: str) -> Start | None:
        """None if it cannot be had, or if there is no time to load it."""
        if name not in self.starts and self.spare_seconds() >= _LEAST_TO_LOAD:
            try:
                self.needed_start(name)
            except UserError as error:
                if self.space.are_named:
                    raise
                self.starts[name] = None
                self.faults.append(first_line(error))
                logger.warning("%s is left out: %s", name, self.faults[-1])
        return self.starts.get(name)

    def needed_start(self, name: str) -> Start:
        if not (start := self.starts.get(name)):
            download(name, self.clock)
            start = self.starts[name] = Start(name, self.survey.runtime, self.space.sizes[0])
        return start

    def searched_features(self, member: Member) -> Extracted:
        start, started = self.needed_start(member.start), time.perf_counter()
        features = self._searched(start.reader(member), member.size, short_title(member))
        start.note_seconds(member, (time.perf_counter() - started) / len(self.ids))
        if not all(torch.isfinite(block).all() for block in features.blocks):
            raise UserError(f"{member.start} gives values that are not finite. Name other starts with --pretrained.")
        return features

    def all_features(self, member: Member) -> Extracted:
        """Of all the training samples, also those that the search does without."""
        own = self.trials.features(member)
        if not self.unsearched:
            return own
        others = self.kept_features(member, self._others, "others")
        self.folder.keep(f"completed_{digest_of(member)}", member.described())
        self._completed.add(member)
        return Extracted.joined([own, others])

    def kept_features(self, member: Member, extractor: FeatureExtractor, title: str) -> Extracted:
        """Computed once for each ``title``."""
        name = f"{title}_{digest_of(member)}"
        for ids, blocks in self.folder.kept(name):
            return Extracted(ids.numpy(), blocks)
        found = extractor(self.needed_start(member.start).reader(member), member.size, short_title(member))
        self.folder.keep(name, [torch.from_numpy(found.ids), found.blocks])
        return found

    def contenders(self) -> list[Trial]:
        """Those within the limit of latency, the best first."""
        allowed = (trial for trial in self.trials.done if self.space.allows(self.trials.latency(trial.design)))
        return sorted(allowed, key=lambda trial: trial.rank)

    def leader(self) -> Trial:
        """Of those that there is time to finish, or else the quickest to finish."""
        left, ranked = self.clock.left, self.contenders()
        allowed = (trial for trial in ranked if self._can_finish(trial.design, left))
        return next(allowed, None) or min(ranked, key=lambda trial: self.finishing_seconds(trial.design))

    def _can_finish(self, design: Design, left: float) -> bool:
        if not self.unsearched or self._completed.issuperset([*design.members, *design.teachers]):
            return True
        return self.finishing_seconds(design) <= left and self.count * self.trials.width(design.members) <= _MOST_VALUES

    def spare_seconds(self) -> float:
        if not self.trials.done:
            return math.inf
        design, for_heatmaps = self.leader().design, _HEATMAP_SHARE * self.clock.seconds
        if for_heatmaps <= self.heatmap_seconds(design):
            for_heatmaps = 0
        return self.clock.left - self.finishing_seconds(design) - for_heatmaps

    def finishing_seconds(self, design: Design) -> float:
        """To train it on all the data, score it and report."""
        waiting = [each for each in (*design.members, *design.teachers) if each not in self._completed]
        extraction = [self.trials.passes[whole(member)].seconds for member in waiting]
        seconds = self._finishing([each.seconds for each in self.trials.passes_of(design)], extraction)
        seconds += self.publishing_seconds(design)
        rows = self.count + (design.teaching.count if design.teaching else 0)
        lessons = 6 * self.solving_seconds(self.count, self.trials.width(design.teachers)) * bool(design.teaching)
        return seconds + lessons + self.solving_seconds(rows, self.trials.width(design.members))

    def publishing_seconds(self, design: Design) -> float:
        """To write its model, once the head is solved."""
        names = [member.start for member in design.members]
        names += [design.tuning.model.start] * design.tuning.model.copies if design.tuning else []
        weights = sum(start.weights if (start := self.starts.get(name)) else _USUAL_WEIGHTS for name in names)
        return self.slowness * (0.4 + _SECONDS_A_WEIGHT * weights)

    def finishing_seconds_alone(self, member: Member, each: float) -> float:
        """The same for one untried member, which takes so long for a picture."""
        width = min(_USUAL_WIDTH, _MOST_VALUES // self.count)
        seconds = self._finishing([each], [each]) + self.publishing_seconds(Design((member,)))
        return seconds + self.solving_seconds(self.count, width)

    def _finishing(self, in_use: Sequence[float], to_extract: Sequence[float]) -> float:
        seconds = 1.1 * self.unsearched * sum(each + self.loading_seconds for each in to_extract)
        seconds += self._scored * (2 * self.loading_seconds + 2 * sum(in_use))  # in full precision
        return seconds + self.closing_seconds + _NOVELTY_SECONDS

    @property
    def closing_seconds(self) -> float:
        """To report on the winner, and to exit."""
        return self.trial_seconds / 4 + self.slowness * _CLOSING_SECONDS

    def heatmap_seconds(self, design: Design) -> float:
        return _PASSES_A_HEATMAP * 2 * sum(each.seconds for each in self.trials.passes_of(design))

    def solving_seconds(self, rows: int, width: int) -> float:
        rank = min(rows, width)
        return (3 * rows * width * rank + 6 * rank**3) / self._speed


def _ids_to_search(survey: Experiment) -> np.ndarray:
    """All of them, or a random few in which the rare classes are whole."""
    samples, classes = survey.splits.training_samples, survey.task.num_outputs
    assert samples is not None
    count = min(_MOST_SEARCHED, max(_SEARCHED, _SEARCHED_A_CLASS * classes))
    turns, seen = np.random.default_rng(0).random(len(samples)), dict[str, int]()
    for sample in np.argsort(turns).tolist():
        label = samples.label(sample)
        seen[label] = seen.get(label, -1) + 1
        turns[sample] += seen[label]
    return np.sort(np.argsort(turns)[:count])
