"""The page of a search."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..html.charts import Line, line_chart
from ..html.page import Chapter, Table, render
from ..reporting.report import chapters_on_samples
from ..reporting.runs import Run

_TRIALS_LISTED = 20


def search_report(run: Run, trials: Sequence[Mapping[str, Any]], score: str, curve: Sequence[tuple[int, float]]) -> str:
    """``trials`` are the lines of ``trials.jsonl``, and the run's samples are out of fold."""
    found = run.summary["fit"]
    scores, errors = chapters_on_samples(run)
    scores.note = f"The winner is {found['winner']}."
    errors.title = "Errors, out of fold"
    errors.note += " No picture was judged by a model that learnt from it, so a confident error is often a wrong label."
    if changes := found.get("recall_before_and_after"):
        rows = [(label, *pair) for label, pair in changes.items()]
        scores.parts.append(Table("Recall, each on its own data", ("class", "earlier model", "this one"), rows))

    ranked = sorted(trials, key=lambda trial: trial["loss"])
    winners = [trial for trial in trials if trial["title"] == found["winner"]]
    dots = [
        Line(name, [each["latency_ms"] for each in own], [each[score] for each in own], style=style)
        for name, own, style in (("trials", trials, "none"), ("winner", winners, "-"))
    ]
    listed = [(each["title"], each[score], each["loss"], each["latency_ms"]) for each in ranked[:_TRIALS_LISTED]]
    counts, means = zip(*curve, strict=True)
    parts: list[Any] = [
        line_chart(
            "Score against latency", dots, f"ms on one core, through {found['latency_through']}", score, log_x=True
        ),
        line_chart("Learning curve", [Line("", counts, means)], "labelled pictures", score, log_x=True),
        Table("The trials with the lowest loss", ("model", score, "loss", "ms"), listed, is_wide=True),
    ]
    note = f"Of {len(trials)} trials, each scored by leaving out every group in turn. {_advice(curve, score)}"
    return render(run.name, [scores, Chapter("Search", note, parts), errors])


def _advice(curve: Sequence[tuple[int, float]], score: str) -> str:
    if len(curve) < 2:
        return ""
    (few, before), (many, after) = curve[-2:]
    verdict = "more labels should help" if after - before >= 0.01 else "more of the same would add little"
    return f"From {few:,} to {many:,} pictures, {score} goes from {before:.3f} to {after:.3f}, so {verdict}."
