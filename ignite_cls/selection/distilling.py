"""The trial in which a model that is too slow teaches the leader, on unlabelled pictures."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..autoconfig.stacks import Design, Teaching
from ..data.samples import Samples
from ..errors import UserError
from ..evaluation.features import Extracted
from ..handlers.core.collective import broadcast, rank
from ..training.linear_head import HeadInputs
from ..training.teacher import digests_of, unlabelled_pictures, without_copies
from .trials import Trial, whole
from .workbench import Workbench

logger = logging.getLogger(__name__)

_FEWEST = 16


def pool_in(folder: str) -> Samples:
    """The unlabelled pictures that may be used."""
    try:
        return unlabelled_pictures(folder)
    except ValueError as error:
        raise UserError(f"--unlabelled: {error}.") from None


class Distiller:
    """``labelled`` are the samples of all the splits, whose copies in the folder are not learnt from."""

    def __init__(self, bench: Workbench, folder: str, labelled: Sequence[Samples]) -> None:
        self._bench, self._folder, self._trials = bench, folder, bench.trials
        self._labelled, pool = digests_of(labelled), pool_in(folder)
        copies = len(pool) - len(without_copies(pool, self._labelled))
        if copies == len(pool):
            raise UserError(f"--unlabelled: each picture in {folder} is in the data too. Name a folder of others.")
        if copies:
            logger.info("  %s unlabelled pictures are in the data too, and are passed over.", f"{copies:,}")

    def try_one(self, share: float) -> bool:
        """On as many pictures as that share of the spare time allows."""
        bench, trials = self._bench, self._trials
        if any(trial.design.teaching for trial in trials.done):
            return False
        teacher, student = trials.frozen()[0].design, Design(bench.leader().design.members)
        if teacher == student:
            logger.info("The unlabelled pictures are not used: no slower model that was tried is better.")
            return False
        members = [*student.members, *teacher.members]
        each = sum(trials.passes[whole(member)].seconds + bench.loading_seconds for member in members)
        count, spare = len(unlabelled_pictures(self._folder)), bench.spare_seconds()
        while count >= _FEWEST:
            design = replace(student, teaching=Teaching(teacher.members, self._folder, count))
            more = bench.finishing_seconds(design) - bench.finishing_seconds(student)
            if count * each + 2 * more <= share * spare:  # it is solved now, and again at the end
                return self._run(design)
            count = count * 4 // 5
        logger.warning("The unlabelled pictures are not used, for lack of time. Give more --time.")
        return False

    def _run(self, design: Design) -> bool:
        trials = self._trials
        members, teachers = ([*map(trials.features, stack)] for stack in (design.members, design.teachers))
        inputs = HeadInputs(members, None, teachers, self.unlabelled_features(design))
        logits = broadcast(inputs.solve(trials.labels)[2] if rank() == 0 else None)
        assert logits is not None
        student = next(trial for trial in trials.frozen() if trial.design.members == design.members)
        trials.done.append(Trial.scored(design, logits, trials.labels, student.help_from_fold))
        self._bench.keep(trials.done[-1:])
        return True

    def unlabelled_features(self, design: Design) -> list[Extracted]:
        """As ``HeadInputs`` takes them."""
        assert design.teaching is not None
        pictures = without_copies(unlabelled_pictures(self._folder, design.teaching.count), self._labelled)
        extractor, members = self._bench.extractor(pictures, np.arange(len(pictures))), design.members + design.teachers
        found = [self._bench.kept_features(member, extractor, f"unlabelled{len(pictures)}") for member in members]
        if not len(found[0].ids):
            raise UserError(f"--unlabelled: no picture in {self._folder} can be read.")
        return found
