"""An audit as a table, as a list of samples to leave out, and as a gallery."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..html.page import Chapter, Gallery, Tile, render
from ..reporting.pictures import picture_of
from ..support.csv_output import row_writer
from .auditing import Audit, Entry

_TILES = 84
_SURE, _MOST_OF_A_CLASS = 0.8, 1 / 3


def _by_problem(audit: Audit) -> dict[str, list[Entry]]:
    return {"label": audit.suspects, "duplicate": audit.duplicates, "outlier": audit.outliers}


def record_of(entry: Entry) -> dict[str, Any]:
    record = {"path": entry.path, "label": entry.label, "split": entry.split, "score": entry.score}
    if entry.suggestion is not None:
        record["suggestion"] = entry.suggestion
    if original := entry.original:
        record |= {"other_path": original.path, "other_label": original.label, "other_split": original.split}
    return record


def _csv(headings: tuple[str, ...], records: Iterable[dict[str, Any]]) -> str:
    text = io.StringIO()
    write = row_writer(text)
    write(headings)
    for record in records:
        write(map(record.get, headings))
    return text.getvalue()


def table_of(audit: Audit) -> str:
    headings = ("path", "problem", "score", "label", "suggestion", "split", "other_path", "other_label", "other_split")
    problems = _by_problem(audit).items()
    return _csv(headings, (record_of(each) | {"problem": name} for name, entries in problems for each in entries))


def _doubted(audit: Audit) -> list[tuple[Entry, str]]:
    suspects = [(each, "label") for each in audit.suspects if each.score >= _SURE]
    return suspects + [(each, "outlier") for each in audit.outliers]


def spared_classes(audit: Audit) -> list[str]:
    """Those of which so much is doubted that the judge is the likelier to be wrong, as it often is of a rare class."""
    doubted = Counter({each.path: each.label for each, _ in _doubted(audit) if each.split == "Train"}.values())
    return [label for label, count in doubted.items() if count > _MOST_OF_A_CLASS * audit.class_sizes[label] > 0]


def to_leave_out(audit: Audit) -> dict[str, str]:
    """Paths, with the reason. Only of Train: dropping what a model finds hard would flatter the scores."""
    reasons = [(each, "duplicate") for each in audit.duplicates if each.original and each.path != each.original.path]
    spared = spared_classes(audit)
    reasons += [(each, reason) for each, reason in _doubted(audit) if each.label not in spared]
    chosen: dict[str, str] = {}
    for entry, reason in reasons:
        if entry.split == "Train":
            chosen.setdefault(entry.path, reason)
    return chosen


def list_of(reasons: dict[str, str]) -> str:
    return _csv(("path", "problem"), ({"path": path, "problem": reason} for path, reason in reasons.items()))


def page_of(audit: Audit, title: str) -> str:
    def tile(entry: Entry) -> Tile:
        picture, where = (
            picture_of(audit.samples, entry.sample),
            f"{entry.split} · {audit.samples.short_name(entry.sample)}",
        )
        label = entry.label or "(nothing)"
        if other := entry.original:
            both = f"{where}\n{other.split} · {audit.samples.short_name(other.sample)}"
            return Tile(
                picture, label, other.label * entry.has_two_labels, both, picture_of(audit.samples, other.sample)
            )
        answer = "" if entry.suggestion is None else entry.suggestion or "(nothing)"
        return Tile(picture, label, answer, f"{entry.score:.2f} · {where}")

    def gallery(name: str, entries: list[Entry]) -> Gallery:
        shown = f", of which the worst {_TILES}" if len(entries) > _TILES else ""
        return Gallery(f"{name}: {len(entries):,}{shown}", [tile(entry) for entry in entries[:_TILES]])

    others = [each for each in audit.duplicates if not each.has_two_labels]
    copies = [
        gallery("Under two labels", [each for each in audit.duplicates if each.has_two_labels]),
        gallery("Across splits", [each for each in others if each.crosses_splits]),
        gallery("Within a split", [each for each in others if not each.crosses_splits]),
    ]
    judged = f"{len(audit.samples):,} images were judged by {audit.model or 'their pixels alone'}."
    advice = "A low score is as likely the model's mistake, so look before you change a label."
    chapters = [
        Chapter("Labels", f"{judged} {advice}", [gallery("The label in green, the suggestion in red", audit.suspects)]),
        Chapter("Near-duplicates", "A copy across splits flatters the scores.", list(copies)),
        Chapter(
            "Outliers",
            "These may belong to no class, or hold no text.",
            [gallery("Least like the rest", audit.outliers)],
        ),
    ]
    return render(title, chapters)
