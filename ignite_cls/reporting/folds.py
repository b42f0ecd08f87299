"""The mean and spread of runs that are folds of one cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from .runs import Run

_OF_THE_FOLD = ("Eval.fold", "Global.output_dir")


@dataclass(frozen=True)
class CrossValidation:
    runs: list[Run]

    @property
    def title(self) -> str:
        total = self.runs[0].settings.get("Eval.folds")
        return (
            f"{len(self.runs)} of {total} folds" if total not in (None, len(self.runs)) else f"{len(self.runs)} folds"
        )

    def rows(self, names: Sequence[str]) -> list[tuple[str, float, float, float, float]]:
        """For each score that all runs have: the mean, the sample standard deviation, the lowest and the highest.

        A run's estimate outranks its score, which is flattered by having chosen the model.
        """
        scores = [run.scores | {name: figure["value"] for name, figure in run.estimate.items()} for run in self.runs]
        by_name = {name: [each.get(name) for each in scores] for name in names}
        numbers = {
            name: [v for v in values if isinstance(v, int | float) and v == v] for name, values in by_name.items()
        }
        return [(name, fmean(v), stdev(v), min(v), max(v)) for name, v in numbers.items() if len(v) == len(self.runs)]


def cross_validations(runs: Sequence[Run]) -> list[CrossValidation]:
    """Runs belong together if they differ in their fold, and in no other setting."""
    groups: dict[str, dict[str, Run]] = {}
    for run in runs:
        if run.settings.get("Eval.folds") is not None or run.settings.get("Eval.fold") is not None:
            others = sorted((key, str(value)) for key, value in run.settings.items() if key not in _OF_THE_FOLD)
            groups.setdefault(str(others), {}).setdefault(str(run.settings.get("Eval.fold") or 0), run)
    return [CrossValidation(list(folds.values())) for folds in groups.values() if len(folds) > 1]
