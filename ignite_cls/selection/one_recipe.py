"""``fit`` where there is nothing to search among: ``init``'s recipe, sized to the time."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from typing import Any

from ..autoconfig.config import Planner
from ..autoconfig.recipe import Recipe
from ..config.loading import load_config
from ..config.schema import Config
from ..errors import one_line
from ..experiment.build import OwnParts
from ..handlers.core.collective import broadcast
from ..reporting.report import report_of
from ..reporting.runs import read_run
from ..runtime.launch import on_main
from ..support.run_names import stored_config_in
from ..training.session import run_training
from .folder import DICTIONARY, FitFolder
from .job import Clock, Deadline
from .refit import Refit, is_worth_refitting

logger = logging.getLogger(__name__)

_TITLE = "init's recipe"
_PLANNED_SHARE, _OUTSIDE_SECONDS = 0.95, 15
"""Of the time that is left, and what planning, starting and reporting take of that."""


def _sized_recipe(planner: Planner, clock: Clock) -> Recipe:
    recipe = broadcast(planner.usual_recipe(max(1.0, _PLANNED_SHARE * clock.left - _OUTSIDE_SECONDS)))
    share = max(0.0, _PLANNED_SHARE * clock.left - _OUTSIDE_SECONDS / 3) / recipe.seconds
    # A recipe with frozen features has fitted itself to the time, and its epochs are the least of its cost.
    least_share = 0.9 if recipe.feature_views else 1 / recipe.epochs
    if share < least_share:
        clock.refuse(least_share * recipe.seconds + _OUTSIDE_SECONDS / 3)
    if share < 1 and not recipe.feature_views:
        recipe = replace(recipe, epochs=int(share * recipe.epochs))
    for line in (*recipe.notes, f"Start: {recipe.start}."):
        logger.info("%s", one_line(line))
    return recipe


def fit_one_recipe(planner: Planner, clock: Clock, folder: FitFolder) -> dict[str, Any]:
    """The summary. A launch after a kill goes on with the first one's plan."""
    if stored := on_main(lambda: stored_config_in(folder.path)):
        return _run_once(load_config(stored), planner, clock, folder)
    for planned in folder.kept("refit"):
        return Refit(**planned).run(planner, clock, folder)
    recipe = _sized_recipe(planner, clock)
    if is_worth_refitting(planner, recipe):
        refit = Refit.of(planner, recipe, folder)
        folder.keep("refit", asdict(refit))
        return refit.run(planner, clock, folder)
    if recipe.dictionary is not None:
        folder.write(DICTIONARY, "\ufeff" + "".join(f"{character}\n" for character in recipe.dictionary))
    sections = planner.config(recipe, str(folder.path), folder.path / DICTIONARY)
    return _run_once(planner.data.project.loaded(sections), planner, clock, folder)


def _run_once(config: Config, planner: Planner, clock: Clock, folder: FitFolder) -> dict[str, Any]:
    """The folder is then an ordinary run's, and resumes as one."""
    data = planner.data
    scored_share = (2 * data.validation + data.test) / (3 * data.training + data.validation + data.test)
    deadline = Deadline(clock, reserve=clock.left * scored_share / 3)
    summary = run_training(config, own=OwnParts(handlers={"deadline": deadline}))
    folder.write_trials([{"trial": 1, "title": _TITLE, **(summary.get("best") or {})}])
    folder.write("report.html", report_of([read_run(folder.path, folder.path.name, None, trust_code=False)]))
    summary["fit"] = {"winner": _TITLE, "trials": 1, "seconds": round(clock.spent, 1)}
    folder.write_summary(summary)
    return summary
