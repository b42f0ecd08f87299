"""Draw charts as SVG data URIs."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .page import Chart

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, so every script shows
    "text.parse_math": False,  # a label such as $5$ is not a formula
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa2af",
    "grid.color": "#edeff2",
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_MOST_POINTS = 1000


@dataclass
class Line:
    label: str
    x: Any
    y: Any
    colour: int | None = None
    style: str = "-"


@contextmanager
def _drawing(chart: Chart, height: float = 3.0) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # it only measures the text
        figure, file = Figure((4.2, height), layout="constrained"), io.BytesIO()
        yield figure.subplots()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    chart.image = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _short(label: str, most: int = 24) -> str:
    text = "".join(character if character.isprintable() else "?" for character in label)
    return text if len(text) <= most else text[: most - 1] + "…"


def line_chart(
    title: str, lines: Sequence[Line], x_label: str, y_label: str = "", diagonal: bool = False, log_x: bool = False
) -> Chart:
    chart = Chart(title, "")
    with _drawing(chart) as axes:
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#c5cad3", linewidth=1)
        handles = []
        for line in lines:
            kept = np.unique(np.linspace(0, len(line.x) - 1, min(len(line.x), _MOST_POINTS)).astype(int))
            colour = None if line.colour is None else f"C{line.colour}"
            x, y = np.asarray(line.x)[kept], np.asarray(line.y, float)[kept]
            handles += axes.plot(
                x,
                y,
                linestyle=line.style,
                color=colour,
                linewidth=1.4,
                marker="o" if len(x) < 16 or line.style == "none" else "",
                markersize=4,
                fillstyle="full" if line.style == "-" else "none",
            )
        if len(lines) > 1:
            axes.legend(handles, [_short(line.label, 36) for line in lines])
        if log_x:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")  # the usual labels are formulas, which are turned off
            axes.minorticks_off()
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid()
    return chart


def bar_chart(title: str, labels: Sequence[str], values: Sequence[float], notes: Sequence[str], x_label: str) -> Chart:
    chart = Chart(title, "")
    with _drawing(chart) as axes:
        axes.bar_label(axes.barh(range(len(labels)), values), notes, padding=3, fontsize=8)
        axes.set_yticks(range(len(labels)), [_short(label) for label in labels])
        axes.set(xlabel=x_label, xlim=(0, 1.3 * max(*values, 1e-9)))
        axes.invert_yaxis()
    return chart


def matrix_chart(title: str, counts: np.ndarray, totals: np.ndarray, labels: Sequence[str]) -> Chart:
    """Cells are shaded by their share of the row's total."""
    chart, shares = Chart(title, ""), counts / totals.clip(1)[:, None]
    with _drawing(chart, height=3.8) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        names, size = [_short(label, 14) for label in labels], 8 if len(labels) <= 12 else 6
        axes.set_xticks(range(len(labels)), names, rotation=60, ha="right", rotation_mode="anchor", fontsize=size)
        axes.set_yticks(range(len(labels)), names, fontsize=size)
        axes.set(xlabel="predicted", ylabel="true")
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "#1c2430"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=size - 1)
    return chart
