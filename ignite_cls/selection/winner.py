"""Train a trial's config on the engine, and make it the folder's model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ..autoconfig.stacks import Design
from ..evaluation.cross_fitting import CrossFitting, folds_of
from ..evaluation.estimate import Outcomes, estimate_of, weak_classes
from ..evaluation.sample_results import score_with_samples
from ..handlers import Evaluation, Freeze, ModelCheckpoint
from ..handlers.core.run_state import run_state
from ..runtime.launch import on_main
from ..tasks.results import SampleResult
from ..training.concluding import final_scores
from ..training.linear_head import HeadInputs, LinearHead
from ..training.novelty import DescribeFeatures
from .folder import RETRAINED
from .training_runs import TrainingRuns


class Winner:
    """Making one writes ``best.pth`` and ``config.yml``. Only the last one is scored on the user's own sets."""

    def __init__(
        self,
        runs: TrainingRuns,
        design: Design,
        inputs: HeadInputs,
        tuned_weights: Mapping[str, Tensor] | None,
        is_last: bool,
    ) -> None:
        self._folder = folder = runs.folder
        wanted = LinearHead, Freeze, Evaluation, CrossFitting, DescribeFeatures, ModelCheckpoint
        self._trainer = runs.train(design, inputs, wanted, is_last, tuned_weights)
        self.experiment, self._out_of_fold = self._trainer.experiment, self._trainer.handlers["linear_head"].out_of_fold
        on_main(lambda: os.replace(folder.work / "best.pth", folder.path / "best.pth"))
        folder.write("config.yml", runs.planner.starter(runs.recipe_of(design), str(folder.path / RETRAINED)).config)

    def scores(self, searched: np.ndarray, correction: Tensor) -> tuple[dict[str, Any], list[SampleResult]]:
        """The summary's entries, and what it says of each training sample out of fold.

        Args:
            searched: The ids of the samples that chose it.
            correction: To their logits, for having been chosen by them.
        """
        experiment, trainer, feed = self.experiment, self._trainer, self._out_of_fold
        entries = {"best": run_state(trainer.engine).best["model"]}
        entries |= final_scores(experiment, trainer, self._folder.path / "best.pth")
        model = experiment.model.eval()
        if entries.get("estimated_on") == "folds":
            logits = feed.logits.clone()
            logits[np.searchsorted(feed.ids, searched)] += correction
            trainer.scorer.score(model, replace(feed, logits=logits), "folds")
            entries |= self._estimate(trainer.scorer.outcomes["folds"])
        return entries, score_with_samples(experiment.trained, feed, "folds", keep_logits=True)[1]

    def _estimate(self, outcomes: Outcomes) -> dict[str, Any]:
        """Each fold is decided by the thresholds that the others give."""
        task, rows, folds = self.experiment.task, outcomes.rows, folds_of(outcomes.group_ids)
        headlines = task.scoring.headlines()
        assert headlines is not None
        parts = [headlines.decided(rows[folds == fold], rows[folds != fold]) for fold in np.unique(folds)]
        decided = Outcomes(np.concatenate(parts), outcomes.group_ids[np.argsort(folds, kind="stable")])
        return {
            "estimate": estimate_of(task, decided, is_out_of_fold=True),
            "weak_classes": weak_classes(task, decided),
        }
