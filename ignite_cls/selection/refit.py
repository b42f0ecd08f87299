"""Train a recogniser on all the data, once a first run with some of it held out has given the estimate.

The second run goes on from the first one's weights, so little time is lost. The estimate is that of a model with less
data and about half the training, and so errs on the safe side.
"""

from __future__ import annotations

import logging
import math
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from ..autoconfig.config import Planner
from ..autoconfig.recipe import Recipe, one_digit
from ..config.schema import Config
from ..data.samples import Samples
from ..errors import one_line
from ..evaluation.estimate import estimate_lines
from ..experiment.build import OwnParts
from ..handlers.core.collective import rank
from ..handlers.core.events import on_step_end
from ..handlers.core.run_state import run_state
from ..handlers.progress import format_values
from ..handlers.storage.atomic_file import atomic_path
from ..reporting.report import report_of
from ..reporting.runs import read_run
from ..runtime.launch import on_main
from ..support.console import without_notices
from ..training.concluding import tell_what_is_kept
from ..training.rehearsal import SCORE as RENDERED
from ..training.rehearsal import Rehearsal
from ..training.session import run_training
from ..training.trying import command_to_try
from .folder import HELD_OUT, RETRAINED, FitFolder
from .job import Clock, Deadline

logger = logging.getLogger(__name__)

_FIRST_SHARE, _LEAST_EPOCHS = 0.5, 4
_SECOND_RATE = 0.6
"""Of the first run's. A single falling schedule would be about there."""
_RESERVED, _CLOSING_SECONDS = 0.48, 2
"""The share of the time that the first run must leave, and what the second must."""
_OF_THE_FIRST = ("format_version", "finished", "start", "best", "estimate", "estimated_on")
_ONLY_TO_RESUME = ("handlers", "gradients", "stopped_early")


def is_worth_refitting(planner: Planner, recipe: Recipe) -> bool:
    """Nothing checks the second run, so it is only for a recipe that is sure to gain from more samples."""
    return recipe.has_much_to_learn and planner.sections.holds_out and recipe.epochs >= _LEAST_EPOCHS


@dataclass(frozen=True)
class Refit:
    """Plain data, so that a later launch can go on with it."""

    first: dict[str, Any]
    second: dict[str, Any]
    """The sections of the two configs."""
    first_text: str
    second_text: str
    """Each as the winner's ``config.yml``."""
    title: str

    @classmethod
    def of(cls, planner: Planner, recipe: Recipe, folder: FitFolder) -> Refit:
        """The two runs together take about as long as the recipe would."""
        data, start = planner.data, str(folder.path / HELD_OUT / "best.pth")
        first = _with_epochs(recipe, round(_FIRST_SHARE * recipe.epochs))
        kept_share = data.training / (data.training + data.validation)
        second = replace(
            _with_epochs(recipe, round((recipe.epochs - first.epochs) * kept_share)),
            architecture={**recipe.architecture, "pretrained": start},
            optimizer=replace(recipe.optimizer, lr=one_digit(_SECOND_RATE * recipe.optimizer.lr)),
            settings={**recipe.settings, "eval_at_start": None},
            handlers={**recipe.handlers, "rehearsal": {"teacher": recipe.architecture["pretrained"]}},
            metric={},
            trains_on_all=True,
        )
        first_config = planner.config(first, str(folder.path / HELD_OUT))
        second_config = planner.config(second, str(folder.work / "all"))
        first_text, second_text = (planner.starter(x, str(folder.path / RETRAINED)).config for x in (first, second))
        return cls(first_config, second_config, first_text, second_text, recipe.start)

    def run(self, planner: Planner, clock: Clock, folder: FitFolder) -> dict[str, Any]:
        """The summary."""
        data, loaded = planner.data, planner.data.project.loaded
        closing = _CLOSING_SECONDS + clock.left * data.test / (3 * data.training + data.validation + data.test) / 3
        untested = {name: section for name, section in self.first.items() if name != "Test"}
        first = _run_first(loaded(untested), Deadline(clock, closing + _RESERVED * (clock.left - closing)), folder)
        folder.write("config.yml", self.first_text)
        folder.write_trials([{"trial": 1, "title": self.title, **(first.get("best") or {})}])
        summary = {key: value for key, value in first.items() if key in _OF_THE_FIRST}
        summary["fit"] = {"winner": self.title, "trials": 1}
        if first.get("best", {}).get("best_step"):
            logger.info("Going on with the %s held-out samples too.", f"{data.validation:,}")
            last, summary["fit"][RENDERED] = _run_second(loaded(self.second), Deadline(clock, closing), folder)
            folder.write("config.yml", self.second_text)
        else:
            logger.info("Training did not beat its start, so best.pth holds the first weights.")
            last = run_training(loaded(self.first), own=OwnParts(is_a_stage=True))  # which only scores any test set
        summary |= {key: last[key] for key in ("test", "estimate", "estimated_on") if last.get(key)}
        summary["fit"]["seconds"] = round(clock.spent, 1)
        folder.write_summary(summary)
        folder.clear_work()
        _tell(summary, folder.path, data.train.samples)
        return summary


def _run_first(config: Config, deadline: Deadline, folder: FitFolder) -> dict[str, Any]:
    """Its summary. It leaves a model and the report."""
    copier = _Copier(folder.path / HELD_OUT / "best.pth", folder.path / "best.pth")
    try:
        summary = run_training(config, own=OwnParts(handlers={"deadline": deadline, "copier": copier}, is_a_stage=True))
    finally:
        copier.copy()
    with without_notices():
        folder.write("report.html", report_of([read_run(folder.path / HELD_OUT, HELD_OUT, None, trust_code=False)]))
    return summary


def _run_second(config: Config, deadline: Deadline, folder: FitFolder) -> tuple[dict[str, Any], float | None]:
    """Its summary, and the rehearsal's score. It replaces the model."""
    scorer = _RenderedScore()
    summary = run_training(config, own=OwnParts(handlers={"deadline": deadline, "scorer": scorer}, is_a_stage=True))
    on_main(lambda: _publish(Path(config.settings.output_dir, "latest.pth"), folder.path / "best.pth"))
    return summary, scorer.score


def _with_epochs(recipe: Recipe, epochs: int) -> Recipe:
    """With its views and its frozen epochs in proportion."""
    share, freezing = epochs / recipe.epochs, recipe.freezing
    if freezing and freezing.until_epoch:
        frozen = math.ceil(share * freezing.until_epoch)
        freezing = replace(freezing, until_epoch=frozen if frozen < epochs else None)
    views = recipe.feature_views and max(1, round(share * recipe.feature_views))
    return replace(recipe, epochs=max(1, epochs), feature_views=views, freezing=freezing)


class _Copier:
    """Keeps a copy of the first run's best model where the user looks for one."""

    def __init__(self, source: Path, target: Path) -> None:
        self._source, self._target, self._copied = source, target, 0

    def attach(self, engine: Engine) -> None:
        on_step_end(engine, lambda _: self.copy())

    def copy(self) -> None:
        if rank() == 0 and self._source.exists() and (changed := self._source.stat().st_mtime_ns) != self._copied:
            with atomic_path(self._target) as partial:
                shutil.copyfile(self._source, partial)
            self._copied = changed


class _RenderedScore:
    """The rehearsal's score at the end of a run that has no evaluation."""

    score: float | None = None

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self._take)

    def _take(self, engine: Engine) -> None:
        for handler in run_state(engine).handlers:
            if isinstance(handler, Rehearsal):
                self.score = handler.score()


def _publish(checkpoint: Path, target: Path) -> None:
    content = torch.load(checkpoint, map_location="cpu", weights_only=True)
    weights = {key: value for key, value in content.items() if key not in _ONLY_TO_RESUME}
    with atomic_path(target) as partial:
        torch.save(weights | {"optimizer": None, "scheduler": None}, partial)


def _tell(summary: dict[str, Any], folder: Path, samples: Samples) -> None:
    if "test" in summary:
        logger.info("test: %s", format_values(summary["test"]))
    before, after = summary.get("start", {}).get(RENDERED), summary["fit"].get(RENDERED)
    if before is not None and after is not None:
        tell_what_is_kept(before, after)
    if lines := [*estimate_lines(summary.get("estimate") or {}, ("cer", "acc", "strict_acc"))]:
        is_tested = summary["estimated_on"] == "test"
        source = "the test set" if is_tested else "the held-out samples, before it learnt from them"
        logger.info("Expect on new data, going by %s:\n%s", source, "\n".join(lines))
    logger.info("The report is %s", shlex.quote(str(folder / "report.html")))
    if rank() == 0 and (command := command_to_try(samples, folder / "best.pth")):
        logger.info("Try it: %s", one_line(command))
