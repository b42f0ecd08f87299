"""Learning rates as functions of the step.

A schedule is any callable ``(steps done, Span) -> rate``. The names and formulas are those of OpenOCR configs, so
most differ from the classes of the same name in ``torch.optim.lr_scheduler``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from .core.best_score import Mode, direction, score_of
from .core.limits import require_range


@dataclass(frozen=True)
class Span:
    """What a schedule knows of the run: the configured rate, and the run's length."""

    base_lr: float
    steps_per_epoch: int
    epochs: float

    @property
    def steps(self) -> float:
        return self.steps_per_epoch * self.epochs


Schedule = Callable[[int, Span], float]


_NEVER_NEGATIVE = (
    *("warmup_epoch", "warmup_steps", "n_warmup_steps", "step_size", "milestones", "step2_epoch"),
    *("min_lr", "eta_min", "lr_end", "power", "gamma"),
)


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(kw_only=True)
class _Checked:
    def __post_init__(self) -> None:
        options = {option.name: getattr(self, option.name) for option in fields(self)}
        # A subclass may add options of its own, of any type and sign.
        require_range(0, 10**15, **{name: value for name, value in options.items() if name in _NEVER_NEGATIVE})


@dataclass(kw_only=True)
class _Ramped(_Checked):
    """Rises linearly from 0 during the warm-up, then follows ``_decayed``."""

    warmup_epoch: float = 0

    def warmup_length(self, span: Span) -> float:
        return self.warmup_epoch * span.steps_per_epoch

    def __call__(self, step: int, span: Span) -> float:
        warmup = self.warmup_length(span)
        if step < warmup:
            return span.base_lr * step / max(1, warmup)
        return self._decayed(step, span, progress=(step - warmup) / max(1, span.steps - warmup))

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return span.base_lr


@dataclass(kw_only=True)
class ConstLR(_Ramped):
    """The base rate, after a linear warm-up."""


@dataclass(kw_only=True)
class CosineAnnealingLR(_Ramped):
    """Half a cosine down to ``min_lr``, after a linear warm-up."""

    min_lr: float = 0.0

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return _cosine(span.base_lr, self.min_lr, progress)


@dataclass(kw_only=True)
class LinearLR(_Ramped):
    """A straight line down to 0, after a linear warm-up."""

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return span.base_lr * max(0, (span.steps - step) / max(1, span.steps - self.warmup_length(span)))


@dataclass(kw_only=True)
class PolynomialLR(_Ramped):
    """The remaining share of the run to the given ``power``, down to ``lr_end``, after a linear warm-up."""

    power: float = 1.0
    lr_end: float = 1e-7

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return (span.base_lr - self.lr_end) * max(0, 1 - progress) ** self.power + self.lr_end


@dataclass(kw_only=True)
class _Stepped(_Ramped):
    gamma: float = 0.1

    def warmup_length(self, span: Span) -> float:
        return self.warmup_epoch  # despite the name, these two schedules count it in batches


@dataclass(kw_only=True)
class StepLR(_Stepped):
    """Times ``gamma`` every ``step_size`` epochs. Here ``warmup_epoch`` counts steps."""

    step_size: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step_size <= 0:
            raise ValueError("step_size must be above 0")

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return span.base_lr * self.gamma ** (step // (self.step_size * span.steps_per_epoch))


@dataclass(kw_only=True)
class MultiStepLR(_Stepped):
    """Times ``gamma`` at each of the epochs in ``milestones``. Here ``warmup_epoch`` counts steps."""

    milestones: Sequence[float]

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return span.base_lr * self.gamma ** sum(epoch * span.steps_per_epoch <= step for epoch in self.milestones)


@dataclass(kw_only=True)
class OneCycleLR(_Checked):
    """torch's one-cycle policy, which peaks after ``warmup_epoch``."""

    warmup_epoch: float = 1.0
    cycle_momentum: bool = True

    def warmup_length(self, span: Span) -> float:
        return self.warmup_epoch * span.steps_per_epoch

    def __call__(self, step: int, span: Span) -> float:
        return self._cycle(step, span, span.base_lr / 25, span.base_lr, span.base_lr / 250_000)

    def momentum(self, step: int, span: Span) -> float | None:
        return self._cycle(step, span, 0.95, 0.85, 0.95) if self.cycle_momentum else None

    def _cycle(self, step: int, span: Span, start: float, peak: float, end: float) -> float:
        peak_step = self.warmup_length(span) - 1
        if step <= peak_step:
            return _cosine(start, peak, step / peak_step) if peak_step else peak
        return _cosine(peak, end, (step - peak_step) / (span.steps - 1 - peak_step))


@dataclass(kw_only=True)
class WarmupCosineLR(_Checked):
    """Half a cosine down to ``eta_min``, after a warm-up that is given in steps."""

    warmup_steps: int = 0
    eta_min: float = 0.0

    def warmup_length(self, span: Span) -> float:
        return self.warmup_steps

    def __call__(self, step: int, span: Span) -> float:
        if step < self.warmup_steps:
            return span.base_lr * (1e-7 + (1 - 1e-7) * step / self.warmup_steps)
        return _cosine(span.base_lr, self.eta_min, (step - self.warmup_steps) / max(1, span.steps - self.warmup_steps))


@dataclass(kw_only=True)
class CdistNetLR(_Checked):
    """The Transformer's inverse square root, and 1e-5 from ``step2_epoch`` on."""

    n_warmup_steps: int = 10000
    step2_epoch: float = 7

    def warmup_length(self, span: Span) -> float:
        return self.n_warmup_steps

    def __call__(self, step: int, span: Span) -> float:
        if step >= self.step2_epoch * span.steps_per_epoch:
            return 1e-5
        return span.base_lr * min(step**-0.5, step * max(1, self.n_warmup_steps) ** -1.5) if step else 0.0


@dataclass(kw_only=True)
class ReduceLROnPlateau(_Ramped):
    """Times ``factor``, down to ``min_lr``, after more than ``patience`` evaluations in a row without progress.

    Progress is a score that beats the best by more than ``min_delta``.
    """

    factor: float = 0.1
    patience: int = 2
    min_delta: float = 0.0
    min_lr: float = 0.0
    metric: str = "acc"
    mode: Mode | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range(0, patience=self.patience, min_delta=self.min_delta)
        if not 0 < self.factor < 1:
            raise ValueError(f"factor must be above 0 and below 1, not {self.factor}")
        self._direction = direction(self.metric, self.mode)
        self._best: float | None = None
        self._stale_evaluations = self._reductions = 0

    def _decayed(self, step: int, span: Span, progress: float) -> float:
        return max(span.base_lr * self.factor**self._reductions, min(self.min_lr, span.base_lr))

    def observe(self, scores: Mapping[str, Any]) -> None:
        """``LRSchedule`` calls this with each evaluation."""
        score = score_of(scores, self.metric)
        if score is not None and (self._best is None or self._direction * (score - self._best) > self.min_delta):
            self._best, self._stale_evaluations = score, 0
        elif self._stale_evaluations < self.patience:
            self._stale_evaluations += 1
        else:
            self._reductions, self._stale_evaluations = self._reductions + 1, 0

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best, "counts": [self._stale_evaluations, self._reductions]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._best, (self._stale_evaluations, self._reductions) = state["best"], state["counts"]


def warmup_length(schedule: Schedule, span: Span) -> float:
    """In steps; 0 for a schedule that does not tell."""
    return schedule.warmup_length(span) if hasattr(schedule, "warmup_length") else 0


SCHEDULES = (
    CdistNetLR,
    ConstLR,
    CosineAnnealingLR,
    LinearLR,
    MultiStepLR,
    OneCycleLR,
    PolynomialLR,
    ReduceLROnPlateau,
    StepLR,
    WarmupCosineLR,
)
