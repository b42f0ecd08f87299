"""Spend the time on candidates: a cheap look at every start, and then more at those that lead."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

from ..autoconfig.stacks import Design
from ..errors import UserError, one_line
from ..handlers.core.collective import broadcast
from ..models.members import Member
from ..support.durations import spelt
from .distilling import Distiller
from .starts import Start
from .trials import Pass, Trial, ways_of_reading, whole
from .tuning import Tuner
from .workbench import LATENCY_SHARE, Workbench

logger = logging.getLogger(__name__)

_FIRST_LOOK, _TEACHER_LOOK, _EARLY_TUNING, _LATER_LOOK = 0.22, 0.15, 0.7, 0.9
"""The share of the spare time that each may take."""
_STARTS_BEFORE_TUNING = 3
_LEAST_FOR_ANOTHER_START = 12
"""With fewer seconds left, the next start could be loaded but not looked at."""
_FOR_THE_FIRST_PASS = 10
"""Seconds that it may take of any that are left. Starting up costs about as much, so a smaller view saves little."""
_LAST_LOOK, _LAST_RESORT = 0.9, 0.6
"""The shares for a start that no other can follow, and for one that fits into no usual share."""
_GRACE, _MOST_GRACE = 0.05, 1.5
"""The share of the time, and the seconds, that the first pass may borrow. Finishing is reckoned with room to spare, and
in a short fit one second is the difference between a thumbnail and a fair view of the pictures."""
_TEACHERS = slice(1, 3)
"""The larger ones among the usual starts."""


class NoStart(UserError):
    """None of the pretrained models can be had."""


class Search:
    def __init__(self, bench: Workbench, tuner: Tuner, distiller: Distiller | None) -> None:
        self._bench, self._tuner, self._distiller = bench, tuner, distiller
        self._space, self._trials = bench.space, bench.trials

    def leaders(self) -> Iterator[Trial]:
        """The leader after each step. There is at least one."""
        bench, trials = self._bench, self._trials
        if trials.done:
            yield bench.leader()
        for _ in filter(None, self._steps()):
            self._tuner.blend_with_the_best()
            leader = bench.leader()
            logger.info(
                "%s left, %d trials. Leading with %s %.3f: %s",
                *(spelt(bench.clock.left), len(trials.done), trials.labels.score_name, leader.score),
                one_line(leader.design.title),
            )
            yield leader
        if not trials.done:
            self._refuse()

    def _steps(self) -> Iterator[bool]:
        """Whether each has tried anything. Each choice is made once the steps before it are done."""
        space = self._space
        for member in space.first:
            size = member.size if member.size in space.sizes else space.sizes[0]
            yield self._try_one_of([replace(whole(member), size=size)], _LATER_LOOK / 2)
        for number, name in enumerate(space.starts, 1):
            yield self._first_look(name)
            if not self._trials.done and self._bench.starts[name] and not (space.max_latency or space.are_named):
                return  # the others are slower still
            if number == _STARTS_BEFORE_TUNING and not space.max_latency and self._tuner.is_promising():
                yield self._tuner.try_one(_EARLY_TUNING)
        if not self._trials.done:
            return
        if self._distiller:
            for name in space.starts if space.are_named else space.starts[_TEACHERS]:
                yield self._try_one_of([Member(name, size) for size in space.sizes], _TEACHER_LOOK, is_teacher=True)
            yield self._distiller.try_one(_LATER_LOOK)
        if self._tuner.is_promising():
            yield self._tuner.try_one(_EARLY_TUNING)
        while any(self._try_one_of(choices, _LATER_LOOK) for choices in self._closer_looks()):
            yield True
        while self._tuner.try_one(_LATER_LOOK):
            yield True

    def _first_look(self, name: str) -> bool:
        space, passes = self._space, self._trials.passes
        if any(member.start == name for member in passes):
            return False
        choices = [Member(name, size) for size in space.sizes]
        is_tiny_of_use = space.max_latency or space.are_named or self._bench.unsearched
        left = self._bench.clock.left
        share = _LAST_LOOK if left < _LEAST_FOR_ANOTHER_START else _FIRST_LOOK
        if not passes:
            share = max(share, min(_LAST_LOOK, _FOR_THE_FIRST_PASS / max(1, left)))
        if self._try_one_of(choices if is_tiny_of_use else choices[:-1], share):
            return True
        return not passes and (self._try_one_of(choices, _LAST_RESORT) or self._try_one_of(choices[-1:], 1))

    def _closer_looks(self) -> Iterator[list[Member]]:
        """Larger sizes for the two leading starts, and then the mirror image and a smaller size."""
        alone = (whole(member) for member in self._trials.best_alone())
        ranked, sizes = [x for x in alone if self._space.allows(self._trials.passes[x].latency)], self._space.sizes
        names = list(dict.fromkeys(member.start for member in ranked))[:2]
        leading = [next(member for member in ranked if member.start == name) for name in names]
        for member in leading:
            largest = min(sizes.index(tuple(each.size)) for each in ranked if each.start == member.start)
            yield [Member(member.start, size) for size in sizes[:largest]]
        for member in leading:
            if smaller := sizes[sizes.index(tuple(member.size)) + 1 :]:
                yield [Member(member.start, smaller[1] if len(smaller) > 1 else smaller[0])]
            if self._space.may_mirror:
                yield [replace(member, mirror=True)]

    def _try_one_of(self, choices: Sequence[Member], share: float, is_teacher: bool = False) -> bool:
        """The first that is new, and that the limits allow. A teacher may have any latency."""
        bench, trials = self._bench, self._trials
        for member in choices:
            if member in trials.passes or not (start := bench.start(member.start)):
                continue
            each = start.seconds(member)
            spare = min(bench.spare_seconds(), bench.clock.left - bench.finishing_seconds_alone(member, each))
            if not trials.done:
                spare += min(_MOST_GRACE, _GRACE * bench.clock.seconds)
            seconds = each * len(bench.ids) + bench.trial_seconds
            # The first model is finished at once, to have a usable file early.
            early = 0 if trials.done or share == 1 else each * bench.unsearched
            if seconds + early <= share * spare and (is_teacher or self._is_quick_enough(start, member)):
                self._try(member, start)
                return True
        return False

    def _is_hopeless(self, start: Start, member: Member) -> bool:
        """Without the cost of an export."""
        limit, is_on_cpu = self._space.max_latency, self._bench.survey.runtime.device.type == "cpu"
        return bool(limit and is_on_cpu and not start.was_exported(member) and start.seconds(member) > 2 * limit)

    def _is_quick_enough(self, start: Start, member: Member) -> bool:
        if not self._space.max_latency:
            return True
        return not self._is_hopeless(start, member) and self._space.allows(start.latency(member, exported=True))

    def _try(self, member: Member, start: Start) -> None:
        bench, trials, limit = self._bench, self._trials, self._space.max_latency
        leader = bench.leader().design.members if trials.done else ()
        features, started = bench.searched_features(member), time.perf_counter()
        latency = start.latency(member, exported=bool(limit) and not self._is_hopeless(start, member))
        own = trials.passes[member] = Pass(features, start.seconds(member), latency)
        new = trials.run(ways_of_reading(member))
        combinations = trials.combinations(member, leader)
        new += trials.run(x for x in combinations if self._distiller or self._space.allows(trials.latency(Design(x))))
        bench.keep(new, Design((member,)), own)
        bench.trial_seconds = broadcast(time.perf_counter() - started)

    def _refuse(self) -> NoReturn:
        bench, limit = self._bench, self._space.max_latency
        smallest = [(start, Member(name, self._space.sizes[-1])) for name, start in bench.starts.items() if start]
        if not smallest:
            raise NoStart("\n".join(bench.faults))
        quickest, member = min(smallest, key=lambda pair: pair[0].seconds(pair[1]))
        if limit and not self._is_quick_enough(quickest, member):
            least = math.ceil(1e4 * quickest.latency(member, exported=True) / LATENCY_SHARE) / 10
            raise UserError(f"No model answers in {1000 * limit:g} ms here. Give --max-latency {least:g}ms or more.")
        each = quickest.seconds(member)
        bench.clock.refuse(each * len(bench.ids) + bench.finishing_seconds_alone(member, each))
