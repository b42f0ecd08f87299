"""The learning-rate range test (Smith, 2015): train while the rate grows, and watch the loss."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from ignite.engine import Engine, Events

from ..errors import UserError
from ..experiment.build import Experiment
from ..handlers import SkippedSamples
from ..handlers.core.handler import stage_of
from ..html.charts import Line, line_chart
from ..html.page import Chapter, render
from ..training.trainer import build_trainer

_SMOOTHING = 0.85
_DIVERGED = 4
"""Times the lowest smoothed loss."""


@dataclass(frozen=True)
class RateCurve:
    rates: list[float]
    losses: list[float]
    """Smoothed."""

    @property
    def lowest_at(self) -> float:
        """The rate of the lowest loss. The first few are left out, as they rest on a batch or two."""
        settled = len(self.losses) // 10
        return self.rates[settled + int(np.argmin(self.losses[settled:]))]

    @property
    def suggestion(self) -> float:
        """The loss is lowest just before it blows up, so a run should stay well below that."""
        return float(f"{self.lowest_at / 10:.1e}")

    def page(self) -> str:
        marker = Line(f"suggested: {self.suggestion:g}", [self.suggestion] * 2, [min(self.losses), max(self.losses)])
        lines = [Line("smoothed loss", self.rates, self.losses), marker]
        chart = line_chart("Loss by learning rate", lines, "learning rate", "loss", log_x=True)
        return render("Learning-rate range test", [Chapter(f"Suggested rate: {self.suggestion:g}", parts=[chart])])


def find_rate(experiment: Experiment, lowest: float, highest: float, steps: int) -> RateCurve:
    """With the config's optimizer, freezing, mixing and clipping. Frozen features stay, for the run that follows."""
    trainer = build_trainer(experiment, _shapes_the_step)
    groups, rates = trainer.optimizer.param_groups, np.geomspace(lowest, highest, steps).tolist()
    losses: list[float] = []
    running = 0.0

    @trainer.engine.on(Events.ITERATION_STARTED)
    def raise_rate(engine: Engine) -> None:
        for group in groups:
            group["lr"] = rates[len(losses)] * group.get("rate_share", 1)

    @trainer.engine.on(Events.ITERATION_COMPLETED)
    def note_loss(engine: Engine) -> None:
        nonlocal running
        assert isinstance(engine.state.output, dict)
        running += (1 - _SMOOTHING) * (float(engine.state.output["loss"]) - running)
        if not math.isfinite(running):
            raise _Finished
        losses.append(running / (1 - _SMOOTHING ** (len(losses) + 1)))
        if len(losses) == steps or losses[-1] > _DIVERGED * min(losses[steps // 10 :], default=math.inf):
            raise _Finished

    trainer.epochs = math.ceil(steps / trainer.feed.steps_per_epoch)
    with suppress(_Finished):
        trainer.run()
    if not losses:
        raise UserError("The loss of the first batch is not finite, whatever the rate. Run 'ignite-cls check'.")
    return RateCurve(rates[: len(losses)], losses)


def _shapes_the_step(handler: object) -> bool:
    return stage_of(handler) in ("prepare", "clip") and not isinstance(handler, SkippedSamples)


class _Finished(Exception):
    """Ends the test at once, where a stop would wait for the accumulated update."""
