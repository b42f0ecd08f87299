"""Training curves, from the lines of ``metrics.jsonl``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..html.charts import Line, line_chart
from ..html.page import Chart

_CURVES = (
    ("Training loss", True, "loss"),
    ("Evaluation loss", False, "loss"),
    ("Accuracy", False, "acc"),
    ("Mean average precision", False, "map"),
    ("AUROC", False, "auroc"),
    ("Character error rate", False, "cer"),
    ("Learning rate", True, "lr"),
)


def training_curves(runs: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Chart]:
    """A colour for each run or evaluation set; an average is dashed, beside its model."""
    charts = []
    for title, in_training, key in _CURVES:
        points: dict[tuple[str, str], list[tuple[int, float]]] = {}
        for run, records in runs.items():
            for record in records:
                if (record["split"] == "train") == in_training and record.get(key) is not None:
                    points.setdefault((run, record["split"]), []).append((record["step"], record[key]))
        colours = {(run, ""): index for index, run in enumerate(runs)}
        lines = []
        for (run, split), series in points.items():
            model, _, set_name = split.partition("/")
            is_average = model not in ("train", "eval")
            average = "average" if model == "ema" else model if is_average else ""
            label = " ".join(filter(None, (run if len(runs) > 1 else "", set_name, average)))
            colour = colours.setdefault((run, set_name), len(colours))
            steps, values = zip(*series, strict=True)
            lines.append(Line(label or "model", steps, values, colour, "--" if is_average else "-"))
        if lines:
            charts.append(line_chart(title, lines, "step"))
    return charts
