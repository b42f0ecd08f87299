"""Trials that fine-tune: copies of one start, sized to the time, to stand beside the best frozen model."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor

from ..autoconfig.stacks import Design, Tuning, short_title
from ..evaluation.features import Extracted
from ..handlers import LRSchedule, NonFiniteGuard
from ..handlers.core.collective import world_size
from ..handlers.core.errors import TrainingError
from ..handlers.core.run_state import run_state
from ..models.members import Member
from ..models.tuned_copies import Tuned
from ..support.durations import spelt
from ..training.linear_head import HeadInputs, LinearHead
from .folder import digest_of
from .job import Deadline
from .starts import Start
from .training_runs import TrainingRuns
from .trials import Pass, Trial
from .workbench import Workbench

logger = logging.getLogger(__name__)

_GROUPS_A_CLASS, _LEAST_GROUPS = 25, 15
_GAIN_FROM_INNER_LAYERS = 1.1
_LEAST_STEPS, _LEAST_EPOCHS, _AMPLE_EPOCHS, _MOST_EPOCHS = 40, 1.5, 8, 25
_USUAL_PIXELS = 128 * 128
_MARGIN, _AUGMENTING_SECONDS, _BUILDING_SECONDS = 1.15, 0.001, 3
_FROZEN_ON_A_CPU = 0.15
_LEAST_STEP_COST = 2.5
"""A training step takes at least so many times as long as the forward pass."""
_AMPLE_STEPS = 3 * _LEAST_STEPS


class Tuner:
    def __init__(self, bench: Workbench, runs: TrainingRuns) -> None:
        self._bench, self._runs, self._trials = bench, runs, bench.trials
        self._on_gpu = bench.survey.runtime.device.type == "cuda"
        self._tried = {tuning.model.start for tuning in self._trials.tunings}

    def is_promising(self) -> bool:
        """Fine-tuning pays with many samples of each class, of a kind that the starts have not learnt from."""
        labels = self._trials.labels
        if self._tried or not self._trials.done:
            return False
        are_many = len(np.unique(labels.groups)) >= _GROUPS_A_CLASS * labels.targets.shape[1]
        return are_many and (self._on_gpu or self._trials.gain_from_inner_layers() > _GAIN_FROM_INNER_LAYERS)

    def try_one(self, share: float) -> bool:
        """In that share of the spare time, if there is anything to gain."""
        bench = self._bench
        if bench.leader().score >= 1 or len(np.unique(self._trials.labels.groups)) < _LEAST_GROUPS:
            return False
        leading, cheapest = self._trials.best_alone()[0].start, next(iter(self._trials.passes)).start
        for name in (leading,) if self._on_gpu else (cheapest, leading):
            start = None if name in self._tried else bench.start(name)
            if start and (tuning := self._plan(start, share * bench.spare_seconds())):
                self._tried.add(name)
                return self._run(tuning, start)
        return False

    def _choices(self, start: Start) -> Iterator[tuple[Tuned, float]]:
        """The largest first, each with the fewest epochs that make it worth its size."""
        space = self._bench.space
        copies, frozen_share = (5, 0.0) if self._on_gpu else (3, _FROZEN_ON_A_CPU)
        room = min(each.latency for each in self._trials.passes.values())
        for size in space.sizes:
            tuned = Tuned(start.name, size, copies, frozen_share)
            if not space.max_latency or (
                space.allows(room + copies * start.seconds(tuned.member))
                and space.allows(room + copies * start.latency(tuned.member, exported=True))
            ):
                yield tuned, _AMPLE_EPOCHS if math.prod(size) > _USUAL_PIXELS else _LEAST_EPOCHS

    def _plan(self, start: Start, seconds: float) -> Tuning | None:
        """The largest that gets enough steps in so many seconds. Steps are counted over all ranks together."""
        bench, ranks = self._bench, world_size()
        for tuned, least_epochs in self._choices(start):
            tuning = Tuning(tuned, 0, start.has_batch_norm, self._on_gpu)
            # Each sample is trained on by all the copies but one.
            steps_an_epoch = bench.count * (tuned.copies - 1) / tuning.batch_size
            least_steps = max(_LEAST_STEPS, least_epochs * steps_an_epoch)
            most_steps = max(_AMPLE_STEPS * ranks, _MOST_EPOCHS * steps_an_epoch)
            forward = start.seconds(tuned.member)
            scoring = bench.count * (forward + bench.loading_seconds)
            for_steps = seconds - _BUILDING_SECONDS - scoring
            if least_steps * tuning.batch_size * _LEAST_STEP_COST * forward > for_steps:  # spares the timing
                continue
            a_picture = start.training_seconds(tuned) + 2 * bench.loading_seconds + _AUGMENTING_SECONDS
            steps = min(ranks * for_steps / (_MARGIN * tuning.batch_size * a_picture), most_steps)
            if steps >= least_steps:
                return replace(tuning, steps=int(steps / ranks) * ranks)
        return None

    def _run(self, tuning: Tuning, start: Start) -> bool:
        bench, tuned = self._bench, tuning.model
        logger.info("%s left. Fine-tuning %s.", spelt(bench.clock.left), short_title(tuned.member))
        design = Design((min(self._trials.best_alone(), key=self._cost_beside_tuning),), tuning)
        deadline = Deadline(bench.clock, reserve=bench.clock.left - bench.spare_seconds())
        inputs = HeadInputs([bench.all_features(design.members[0])])
        try:
            trainer = self._runs.train(design, inputs, (LinearHead, LRSchedule, NonFiniteGuard), deadline=deadline)
        except TrainingError as error:
            logger.warning("The fine-tuning is left out: %s", error)
            return False
        if run_state(trainer.engine).stop:
            return False  # its config would not give these weights
        inputs, copies = trainer.handlers["linear_head"].inputs, trainer.experiment.model.get_submodule("tuned")
        weights = {name: value.cpu() for name, value in copies.state_dict().items()}
        bench.folder.keep(f"tuned_{digest_of(tuning)}", (weights, inputs.tuned_logits))
        logits = Extracted(bench.ids, [inputs.tuned_logits[np.searchsorted(inputs.members[0].ids, bench.ids)]])
        latency = tuned.copies * start.latency(tuned.member, exported=bool(bench.space.max_latency))
        own = self._trials.tunings[tuning] = Pass(logits, tuned.copies * start.seconds(tuned.member), latency)
        bench.keep([], design, own)
        return True

    def _cost_beside_tuning(self, member: Member) -> float:
        return self._bench.finishing_seconds(Design((member,))) + self._trials.latency(Design((member,)))

    def blend_with_the_best(self) -> None:
        """For each tuned model, the best frozen one that leaves it room."""
        new: list[Trial] = []
        for tuning, own in self._trials.tunings.items():
            frozen = self._trials.frozen()
            fitting = [x for x in frozen if self._bench.space.allows(self._trials.latency(x.design) + own.latency)]
            leading = [x for x in fitting if x.design.members == self._bench.leader().design.members]
            for trial in fitting[:1] + leading:
                new += self._trials.blend(trial, tuning)
        if new:
            self._bench.keep(new)

    def result_of(self, tuning: Tuning) -> tuple[dict[str, Tensor], Tensor]:
        """The copies' weights, and all the training samples' logits out of fold."""
        return self._bench.folder.kept(f"tuned_{digest_of(tuning)}")[0]
