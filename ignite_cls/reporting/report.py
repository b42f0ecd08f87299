"""Put the report's chapters together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..config.yaml_text import dump_yaml
from ..errors import listed
from ..evaluation.estimate import counted
from ..html.charts import Line, bar_chart, line_chart
from ..html.page import Chapter, Chart, Gallery, Table, Tile, render
from ..tasks.results import SampleResult
from .curves import training_curves
from .folds import CrossValidation, cross_validations
from .pictures import heatmaps_of, picture_of
from .runs import Run

_TILES = 21
_NOT_SCORES = (
    "fps",
    "best_epoch",
    "best_step",
    "threshold_log_odds",
    "thresholds_log_odds",
    "per_class",
    "confusion",
    "confusions",
    "estimate",
    "skipped",
    "num_samples",
)
_TIME_SPENT = {
    "step": "training steps",
    "data": "waiting for data",
    "evaluation": "evaluation",
    "handlers": "logs and saves",
}


class _Scored:
    """A run with what follows from its samples."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.analysis = run.task.analyse(run.samples) if run.task and run.samples else None
        self.is_right = self.analysis.is_right if self.analysis else []

    def tile(self, sample: SampleResult, truth: str, answer: str) -> Tile:
        assert self.run.data is not None
        confidence = "" if sample.confidence is None else f"{sample.confidence:.1%} · "
        return Tile(
            picture_of(self.run.data, sample.sample),
            truth,
            answer,
            confidence + self.run.data.short_name(sample.sample),
        )


def report_of(runs: Sequence[Run]) -> str:
    scored = [_Scored(run) for run in runs]
    curves = [*training_curves({run.name: run.records for run in runs}), *filter(None, map(_time_chart, runs))]
    chapters = [_headline(scored), Chapter("Training", parts=list(curves))]
    validations = cross_validations(runs)
    if len(runs) > 1:
        chapters.insert(1, _settings(runs))
        # Folds share no samples, so there is nothing to compare one by one.
        other_folds = [run.name for each in validations if each.runs[0] is runs[0] for run in each.runs]
        chapters += [_fixed_and_broken(scored[0], other) for other in scored[1:] if other.run.name not in other_folds]
    chapters += [_errors(entry) for entry in scored]
    if validations:
        chapters.insert(0, _folds(validations))
    return render(" vs ".join(run.name for run in runs), chapters)


def chapters_on_samples(run: Run) -> list[Chapter]:
    """What to expect of a model, and its errors."""
    return [Chapter("Scores", parts=list(_estimates([run]))), _errors(_Scored(run))]


def score_names(runs: Sequence[Run]) -> list[str]:
    return [name for name in dict.fromkeys(key for run in runs for key in run.scores) if name not in _NOT_SCORES]


def _folds(validations: Sequence[CrossValidation]) -> Chapter:
    headings = ("score", "mean", "standard deviation", "lowest", "highest")
    tables = [
        Table(
            f"{each.title}: {listed(run.name for run in each.runs)}",
            headings,
            each.rows(score_names(each.runs)),
            is_wide=True,
        )
        for each in validations
    ]
    return Chapter("Cross-validation", "Of each fold's estimate, where a score has one.", list(tables))


def _headline(scored: Sequence[_Scored]) -> Chapter:
    names = score_names([entry.run for entry in scored])
    columns = []
    for entry in scored:
        scores = entry.run.scores
        cells = [scores.get(name) for name in names]
        best_step = (entry.run.summary.get("best") or {}).get("best_step")
        columns.append([*cells, scores.get("num_samples"), scores.get("skipped"), best_step])
    rows = list(zip([*names, "samples", "skipped", "best step"], *columns, strict=True))
    tests = [entry.run.summary.get("test") or {} for entry in scored]
    rows += [
        (f"test set: {name}", *(test.get(name) for test in tests))
        for name in ("map", "acc", "auroc", "cer")
        if any(name in test for test in tests)
    ]
    table = Table("Best model", ("score", *(entry.run.name for entry in scored)), rows, is_wide=True)
    notes = [f"{entry.run.name} was scored on {entry.run.data_title}." for entry in scored if entry.run.data_title]
    notes += dict.fromkeys(entry.analysis.note for entry in scored if entry.analysis and entry.analysis.note)
    return Chapter("Scores", " ".join(notes), [*_estimates([entry.run for entry in scored]), table])


def _estimates(runs: Sequence[Run]) -> list[Table]:
    def cell(figure: dict[str, Any] | None) -> str | None:
        return "{value:.4f}   [{low:.4f}, {high:.4f}]   {}".format(counted(figure), **figure) if figure else None

    names = dict.fromkeys(name for run in runs for name in run.estimate)
    rows = [(name, *(cell(run.estimate.get(name)) for run in runs)) for name in names]
    title = "To expect on new data, with 95% intervals"
    return [Table(title, ("score", *(run.name for run in runs)), rows, is_wide=True)] if rows else []


def _time_chart(run: Run) -> Chart | None:
    seconds = [run.summary.get("seconds", {}).get(activity, 0) for activity in _TIME_SPENT]
    if not any(seconds):
        return None
    notes = [f"{spent:,.1f} s" for spent in seconds]
    return bar_chart(f"Where the time went: {run.name}", list(_TIME_SPENT.values()), seconds, notes, "seconds")


def _settings(runs: Sequence[Run]) -> Chapter:
    keys = [key for key in dict.fromkeys(key for run in runs for key in run.settings) if key != "Global.output_dir"]
    values = {key: [run.settings.get(key) for run in runs] for key in keys}
    rows = [
        (key, *(None if value in (None, {}) else dump_yaml(value, inline=True) for value in row))
        for key, row in values.items()
        if any((value or None) != (row[0] or None) for value in row)
    ]
    return Chapter(
        "Settings", parts=[Table("Those that differ", ("setting", *(run.name for run in runs)), rows, is_wide=True)]
    )


def _fixed_and_broken(first: _Scored, other: _Scored) -> Chapter:
    title = f"From {first.run.name} to {other.run.name}"
    before = {
        (sample.name, sample.truth): (sample, right)
        for sample, right in zip(first.run.samples, first.is_right, strict=True)
    }
    fixed, broken, shared = list[tuple[SampleResult, SampleResult]](), list[tuple[SampleResult, SampleResult]](), 0
    for sample, is_right in zip(other.run.samples, other.is_right, strict=True):
        if earlier := before.get((sample.name, sample.truth)):
            shared += 1
            if is_right != earlier[1]:
                (fixed if is_right else broken).append((earlier[0], sample))
    if not shared:
        return Chapter(title, "These runs were scored on different samples. Pass --data to score both on the same.")
    for pairs in (fixed, broken):
        pairs.sort(key=lambda pair: -(pair[1].confidence or 0))
    galleries = [
        Gallery(
            f"{name}: {len(pairs):,}",
            [other.tile(new, new.truth, f"{old.prediction} → {new.prediction}") for old, new in pairs[:_TILES]],
        )
        for name, pairs in (("Fixed", fixed), ("Broken", broken))
    ]
    note = f"Of {shared:,} shared samples, {len(fixed):,} were fixed and {len(broken):,} broke."
    return Chapter(title, note, list(galleries))


def _errors(entry: _Scored) -> Chapter:
    run = entry.run
    if entry.analysis is None:
        return Chapter(f"Errors of {run.name}", run.problem or "There are no samples.")
    confidences = np.nan_to_num([sample.confidence or 0.0 for sample in run.samples]).clip(max=1)
    tenths = np.array_split(np.argsort(confidences), min(10, len(confidences)))
    claimed, right = ([np.take(values, rows).mean() for rows in tenths] for values in (confidences, entry.is_right))
    calibration = line_chart("Calibration", [Line("", claimed, right)], "confidence", "share correct", diagonal=True)
    wrong = [sample for sample, is_right in zip(run.samples, entry.is_right, strict=True) if not is_right]
    wrong.sort(key=lambda sample: -(sample.confidence or 0))
    tiles = [
        entry.tile(sample, sample.truth or "(nothing)", sample.prediction or "(nothing)") for sample in wrong[:_TILES]
    ]
    parts = sorted([*entry.analysis.parts(), calibration], key=lambda part: part.kind)
    gallery = Gallery("Most confident errors: the label in green, the answer in red", tiles)
    if run.model and run.data and (maps := list(heatmaps_of(run.model, run.data, wrong, run.heatmap_seconds))):
        gallery.title += f". The evidence for the answer is beside each of the first {len(maps)}"
        for tile, heatmap in zip(tiles, maps, strict=False):
            tile.other_image = heatmap
    return Chapter(
        f"Errors of {run.name}", f"{len(wrong):,} of {len(run.samples):,} samples are wrong.", [*parts, gallery]
    )
