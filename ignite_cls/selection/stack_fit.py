"""``fit`` for classifiers: a search among stacks of pretrained models, from its first trial to its report."""

from __future__ import annotations

import logging
import shlex
import time
from typing import Any

from ..autoconfig import stacks
from ..autoconfig.config import Planner
from ..autoconfig.stacks import Design
from ..errors import UserError, listed, one_line
from ..formats.versions import VERSIONS
from ..handlers.core.collective import broadcast, rank
from ..handlers.core.plain_values import plain
from ..reporting.runs import Run
from ..training.concluding import tell_scores
from ..training.linear_head import HeadInputs
from ..training.trying import command_to_try
from .distilling import Distiller
from .earlier import Earlier, change_lines
from .folder import FitFolder
from .job import Clock, Job
from .report import search_report
from .search import Search
from .training_runs import TrainingRuns
from .trials import Trial, logits_of_the_choice
from .tuning import Tuner
from .winner import Winner
from .workbench import Space, Workbench

logger = logging.getLogger(__name__)

_MOST_SAMPLES = 100_000
_SECONDS_FOR_LARGE_STARTS = 600
_PUBLISHING_SHARE = 0.06
"""Of the time, for the models that are written on the way."""
_LEAST_LEAD = 5
"""The seconds by which such a model must come before the last one."""


class StackFit:
    """``named`` are the starts that the user has chosen, if any."""

    def __init__(
        self, job: Job, planner: Planner, clock: Clock, folder: FitFolder, earlier: Earlier | None, named: list[str]
    ) -> None:
        self._job, self._clock, self._folder, self._earlier, data = job, clock, folder, earlier, planner.data
        if data.training > _MOST_SAMPLES:
            raise UserError(f"fit takes up to {_MOST_SAMPLES:,} training pictures. For more, use init and train.")
        self._runs = TrainingRuns(planner, folder)
        for note in self._runs.recipe_of(Design(())).notes:
            logger.info("  %s", one_line(note))
        survey = self._runs.survey()
        if earlier:
            earlier.require_its_classes(survey.task.labels)
        is_ample = survey.runtime.device.type != "cpu" or clock.seconds >= _SECONDS_FOR_LARGE_STARTS
        more = stacks.SMALL_STARTS if job.max_latency else stacks.LARGE_STARTS if is_ample else []
        sizes, first = stacks.member_sizes(data), earlier.members if earlier else ()
        space = Space(
            named or stacks.STARTS + more, sizes, stacks.may_mirror(data), job.max_latency, first, bool(named)
        )
        self._bench = bench = Workbench(space, survey, data.validation + data.test, clock, folder)
        self._tuner = Tuner(bench, self._runs)
        self._distiller = Distiller(bench, job.unlabelled, planner.all_samples) if job.unlabelled else None

    def run(self) -> dict[str, Any]:
        bench, published, spent = self._bench, None, 0.0
        for leader in Search(bench, self._tuner, self._distiller).leaders():
            self._folder.write_trials(self._records())
            cost = bench.publishing_seconds(leader.design)
            is_cheap = spent + cost < _PUBLISHING_SHARE * self._clock.spent and not bench.unsearched
            is_end_near = bench.spare_seconds() < 3 * cost + _LEAST_LEAD
            if not is_end_near and (published is None or (leader is not published and is_cheap)):
                self._publish(leader.design, is_last=False)
                published, spent = leader, spent + cost
        tried = {member.start for member in bench.trials.passes}
        if bench.space.are_named and (untried := [name for name in bench.space.starts if name not in tried]):
            limits = "--time or --max-latency" if self._job.max_latency else "--time"
            logger.warning("Too slow for %s, and so not tried: %s.", limits, listed(untried))
        return self._conclude(bench.leader())

    def _publish(self, design: Design, is_last: bool) -> Winner:
        members, teachers = ([*map(self._bench.all_features, stack)] for stack in (design.members, design.teachers))
        unlabelled = self._distiller.unlabelled_features(design) if self._distiller and teachers else ()
        weights, logits = self._tuner.result_of(design.tuning) if design.tuning else (None, None)
        started = time.perf_counter()
        winner = Winner(self._runs, design, HeadInputs(members, logits, teachers, unlabelled), weights, is_last)
        solving = self._bench.solving_seconds(self._bench.count, self._bench.trials.width(design.members))
        taken = broadcast(time.perf_counter() - started) - solving
        self._bench.slowness = max(1.0, self._bench.slowness * taken / self._bench.publishing_seconds(design))
        return winner

    def _records(self) -> list[dict[str, Any]]:
        trials = self._bench.trials
        return [
            {
                "trial": number,
                "title": trial.design.title,
                trials.labels.score_name: trial.score,
                "loss": trial.loss,
                "latency_ms": round(1000 * trials.latency(trial.design), 2),
                **trial.design.described(),
            }
            for number, trial in enumerate(trials.done, 1)
        ]

    def _conclude(self, leader: Trial) -> dict[str, Any]:
        trials, folder, winner = self._bench.trials, self._folder, self._publish(leader.design, is_last=True)
        # Any better trial came too late to be finished.
        rivals = [trial for trial in self._bench.contenders() if trial.rank >= leader.rank]
        correction = logits_of_the_choice(rivals, trials.labels) - leader.logits
        scores, samples = winner.scores(self._bench.ids, correction)
        found: dict[str, Any] = {
            "winner": leader.design.title,
            "trials": len(trials.done),
            "latency_ms": round(1000 * trials.latency(leader.design), 2),
            "latency_through": "ONNX Runtime" if self._job.max_latency else "PyTorch",
        }
        if self._earlier:
            found["recall_before_and_after"] = self._earlier.changes(scores["best"])
        summary = plain({"format_version": VERSIONS["summary"], "finished": True, **scores, "fit": found})
        experiment = winner.experiment
        # Where not even one heatmap fits in, the report goes without.
        spare = self._clock.left - self._bench.closing_seconds
        if spare <= self._bench.heatmap_seconds(leader.design):
            spare = 0
        if rank() == 0:
            run = Run(
                folder.path.name, {}, summary, [], summary["best"], experiment.task, experiment.splits.training_samples
            )
            run.samples, run.estimate = samples, summary["estimate"]
            run.model, run.heatmap_seconds = experiment.trained.for_inference("the winner"), spare
            curve = trials.learning_curve(leader.design.members)
            folder.write("report.html", search_report(run, self._records(), trials.labels.score_name, curve))
        summary["fit"]["seconds"] = round(self._clock.spent, 1)
        folder.write_summary(summary)
        folder.clear_work()

        logger.info("Winner of %d trials: %s.", found["trials"], one_line(found["winner"]))
        logger.info("One picture takes %.1f ms on one core, through %s.", found["latency_ms"], found["latency_through"])
        tell_scores({key: value for key, value in summary.items() if key != "best"}, experiment)
        for line in change_lines(found["recall_before_and_after"]) if self._earlier else ():
            logger.info("%s", one_line(line))
        logger.info("The report is %s", shlex.quote(str(folder.path / "report.html")))
        if rank() == 0 and (command := command_to_try(experiment.splits.samples_to_try, folder.path / "best.pth")):
            logger.info("Try it: %s", one_line(command))
        return summary
