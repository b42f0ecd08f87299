"""Run both arms and the nudged twins, and write the page."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..config.schema import Config, resolve
from ..experiment.build import Experiment, build_experiment
from ..html.charts import Line, line_chart
from ..html.page import Chapter, Table, render
from ..reporting.curves import training_curves
from ..reporting.runs import read_records
from ..support.console import without_notices
from .arm import Arm, nudge, probe_optimizer, train_arm, weights_of
from .oneflow_arm import OneFlowArm
from .verdict import Check, run_checks

logger = logging.getLogger(__name__)

_TWINS, _EVALUATIONS = 2, 2
_SCORES_SHOWN = ("loss", "acc", "precision", "recall", "auroc", "strict_acc", "cer")
# These give a random mask other positions, without changing the training in any way that matters.
_RESHUFFLE_DROPOUT = ("channels_last", "compile", "use_amp", "amp_dtype", "device")


@dataclass
class Comparison:
    names: tuple[str, str]
    checks: list[Check]
    speeds: list[float]
    scores: list[dict[str, Any]]
    page: Path

    @property
    def verdict(self) -> str:
        return "agree" if all(check.passes for check in self.checks) else "differ"

    def tables(self) -> list[Table]:
        checks = [
            (
                check.name,
                f"{check.gap:.2g}",
                f"{check.allowed:.2g}",
                "ok" if check.passes else f"FAILS {check.where and f'first at {check.where}'}",
            )
            for check in self.checks
        ]
        scores = [(name, *(arm.get(name) for arm in self.scores)) for name in _SCORES_SHOWN if name in self.scores[0]]
        return [
            Table("Checks", ("check", "gap", "allowed", ""), checks, is_wide=True),
            Table(
                "Speed and final scores",
                ("", *self.names),
                [("samples/s", *map(round, self.speeds)), *scores],
                is_wide=True,
            ),
        ]


def compare(config: Config, other: Config | Path, label: str, steps: int, out: Path) -> Comparison:
    """``other`` is the second arm's config, or the Python that has OneFlow."""
    with_oneflow = isinstance(other, Path)
    no_dropout = isinstance(other, Path) or any(
        getattr(config.settings, key) != getattr(other.settings, key) for key in _RESHUFFLE_DROPOUT
    )
    experiment = _experiment(config, out / "a", steps, no_dropout, with_oneflow)
    start = {name: tensor.to("cpu", copy=True) for name, tensor in experiment.model.state_dict().items()}
    oneflow = OneFlowArm(other, experiment, out / "b") if isinstance(other, Path) else None
    with without_notices():
        second_experiment = None if isinstance(other, Path) else _experiment(other, out / "b", steps, no_dropout)
    first = train_arm("A", experiment, steps, logs=True, on_batch=oneflow.keep_batch if oneflow else None)
    if oneflow is not None:
        second = oneflow.train(first, start)
    else:
        assert second_experiment is not None
        experiment.model.load_state_dict(start)
        own = second_experiment.model.state_dict()
        second_experiment.model.load_state_dict(
            {k: v for k, v in start.items() if k in own and own[k].shape == v.shape}, strict=False
        )
        first.update, update = (probe_optimizer(arm, first.gradients) for arm in (experiment, second_experiment))
        second = train_arm("B", second_experiment, steps, logs=True)
        second.update = update
    twins = []
    for seed in range(_TWINS):
        experiment.model.load_state_dict(start)
        nudge(experiment.model, max(first.rounding, second.rounding), seed)
        twins.append(train_arm(f"nudged twin {seed + 1}", experiment, steps, logs=False))
    experiment.model.load_state_dict(start)
    checks = run_checks(first, second, twins, weights_of(experiment.model))
    return _conclude(first, second, twins, checks, ("A: as configured", f"B: {label}"), out)


def _experiment(config: Config, folder: Path, steps: int, no_dropout: bool, scored_once: bool = False) -> Experiment:
    draft = config.copy()
    draft["Global"].update(output_dir=str(folder), print_batch_step=1, log_smooth_window=1, checkpoints=None)
    draft["Global"].update(eval_epoch_step=None, eval_batch_step=None if scored_once else -(-steps // _EVALUATIONS))
    experiment = build_experiment(resolve(draft))
    layers = [
        layer for layer in experiment.model.modules() if isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p
    ]
    if no_dropout and layers:
        logger.info("Dropout is off in both arms, since they would draw its masks in another order.")
        for layer in layers:
            layer.p = 0.0
    return experiment


def _conclude(
    first: Arm, second: Arm, twins: list[Arm], checks: list[Check], names: tuple[str, str], out: Path
) -> Comparison:
    records = {name: read_records(out / folder) for name, folder in zip(names, "ab", strict=True)}
    speeds = [arm.batch_size / float(np.median(arm.step_seconds[1:] or arm.step_seconds)) for arm in (first, second)]
    scored = [[record for record in lines if record["split"].startswith("eval")] for lines in records.values()]
    scores = [next((r for r in lines if r["step"] == lines[-1]["step"]), {}) for lines in scored]
    comparison = Comparison(names, checks, speeds, scores, out / "compare.html")
    gaps = []
    for arm in (second, *twins):
        gap = [np.log10(max(abs(a - b), 1e-10)) for a, b in zip(first.losses, arm.losses, strict=False)]
        gaps.append(Line(arm.name, range(1, len(gap) + 1), gap, style="-" if arm is second else "--"))
    drift = line_chart("Distance from A's loss", gaps, "step", "log10 of the gap")
    chapters = [
        Chapter(
            "Verdict",
            "What is allowed follows from twins of A whose weights were nudged by one rounding error.",
            list(comparison.tables()),
        ),
        Chapter("Curves", parts=[drift, *training_curves(records)]),
    ]
    comparison.page.write_text(render(f"The arms {comparison.verdict}", chapters), encoding="utf-8")
    return comparison
