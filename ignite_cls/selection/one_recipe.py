"""``fit`` where there is nothing to search among: ``init``'s recipe, sized to the time."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

from ..autoconfig.config import Planner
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

logger = logging.getLogger(__name__)

_PLANNED_SHARE, _OUTSIDE_SECONDS = 0.95, 15
"""Of the time that is left, and what planning, starting and reporting take of that."""


def _new_config(planner: Planner, clock: Clock, folder: FitFolder) -> Config:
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
    if recipe.dictionary is not None:
        folder.write(DICTIONARY, "\ufeff" + "".join(f"{character}\n" for character in recipe.dictionary))
    return planner.data.project.loaded(planner.config(recipe, str(folder.path), folder.path / DICTIONARY))


def fit_one_recipe(planner: Planner, clock: Clock, folder: FitFolder) -> dict[str, Any]:
    """The summary. The folder is an ordinary run's, and resumes as one."""
    stored = on_main(lambda: stored_config_in(folder.path))
    config, data = load_config(stored) if stored else _new_config(planner, clock, folder), planner.data
    scored_share = (2 * data.validation + data.test) / (3 * data.training + data.validation + data.test)
    deadline = Deadline(clock, reserve=clock.left * scored_share / 3)
    summary = run_training(config, own=OwnParts(handlers={"deadline": deadline}))
    folder.write_trials([{"trial": 1, "title": "init's recipe", **(summary.get("best") or {})}])
    folder.write("report.html", report_of([read_run(folder.path, folder.path.name, None, trust_code=False)]))
    return summary
