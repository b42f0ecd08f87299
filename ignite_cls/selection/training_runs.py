"""Run a design's config on the engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ..autoconfig.aims import with_aims
from ..autoconfig.config import Planner
from ..autoconfig.recipe import Recipe
from ..autoconfig.stacks import Design, member_sizes, stack_recipe
from ..experiment.build import Experiment, OwnParts, build_experiment
from ..support.console import without_notices
from ..support.findings import Findings
from ..tasks.catalogue import with_task_defaults
from ..training.linear_head import HeadInputs
from ..training.trainer import Trainer, build_trainer
from .folder import FitFolder


@dataclass
class TrainingRuns:
    planner: Planner
    folder: FitFolder
    _findings: Findings = field(default_factory=Findings)  # shared, so that each warning is given once

    def recipe_of(self, design: Design) -> Recipe:
        return with_aims(stack_recipe(self.planner.data, design), self.planner.data, None)

    def survey(self) -> Experiment:
        """With the data as every design gets it, and a model that costs nothing."""
        sections = self.planner.config(self.recipe_of(Design(())), str(self.folder.path))
        size = list(member_sizes(self.planner.data)[0])
        sections["Architecture"] = {"name": "small_cnn", "widths": [4], "input_size": size}
        with without_notices():
            return self._experiment(sections, is_scored=False, handlers={})

    def train(
        self,
        design: Design,
        inputs: HeadInputs,
        wanted: tuple[type, ...],
        is_scored: bool = False,
        tuned_weights: Mapping[str, Tensor] | None = None,
        **handlers: Any,
    ) -> Trainer:
        """With those of its handlers that are ``wanted``, and these others. Files go to the folder's ``work``.

        Unless it ``is_scored``, it has none of the user's ``Eval`` and ``Test`` data.
        """
        with without_notices():
            sections = self.planner.config(self.recipe_of(design), str(self.folder.path))
            experiment = self._experiment(sections, is_scored, handlers)
            if tuned_weights:
                experiment.model.get_submodule("tuned").load_state_dict(tuned_weights)
            trainer = build_trainer(experiment, lambda handler: isinstance(handler, wanted))
            trainer.handlers["linear_head"].inputs = inputs
            if "checkpoint" in trainer.handlers:
                trainer.handlers["checkpoint"].output_dir = self.folder.work
            trainer.run()
        return trainer

    def _experiment(self, sections: dict[str, Any], is_scored: bool, handlers: Mapping[str, Any]) -> Experiment:
        kept = dict(sections)
        if not is_scored:
            kept.pop("Test", None)
            transforms = kept.pop("Eval", {}).get("dataset", {}).get("transforms")
            kept |= {"Eval": {"dataset": {"transforms": transforms}}} if transforms else {}
        config = with_task_defaults(self.planner.data.project.loaded(kept))
        own = OwnParts(handlers=handlers, separator=self.planner.sections.separator)
        return build_experiment(config, self._findings, own=own)
