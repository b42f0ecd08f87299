"""An average of the weights, optionally of the better steps only."""

from __future__ import annotations

import copy
import math
from collections import deque
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from .core.collective import bare_module
from .core.events import total_steps
from .core.limits import MOST_ITEMS, require_range
from .core.run_state import check_average_name, log_value, publish_average, run_state, step_losses


class ModelEMA:
    """Keeps ``module``, an average of the model, updated after each optimizer update. All ranks must run it.

    Ignite's ``EMAHandler`` has no state to resume, no gate and no delayed start, and shares buffers with the model.

    Args:
        decay: ``None`` for the arithmetic mean of the steps that joined. A number gives an exponential average.
        warmup: After n steps have joined, use ``min(decay, (1 + n) / (10 + n))``.
        loss_gate: A step joins only if its loss is at most the mean of the window's losses, its own included.
        gate_window: Take that mean over the latest so many losses only.
        start_step: The window opens once this many steps are done. Its first step copies the weights.
        last_share: Instead, open the window for this last share of the run's steps.
        save_as: Its name in logs and files. By default ``ema``, then ``ema2`` and so on for more on one engine.

    Example:
        >>> model = torch.nn.Linear(1, 1)
        >>> trainer = Engine(lambda engine, loss: loss)
        >>> ema = ModelEMA(model, decay=0.999, loss_gate=True)
        >>> ema.attach(trainer)
        >>> _ = trainer.run([3.0, 2.0, 9.0, 1.0])
        >>> ema.share
        0.75
    """

    stage = "average"

    def __init__(
        self,
        model: nn.Module,
        decay: float | None = 0.999,
        *,
        warmup: bool = True,
        loss_gate: bool = False,
        gate_window: int | None = None,
        start_step: int = 0,
        last_share: float | None = None,
        save_as: str | None = None,
    ) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be between 0 and 1, or None for an arithmetic mean, not {decay}")
        require_range(1, MOST_ITEMS, gate_window=gate_window)
        if start_step < 0 or (last_share is not None and (start_step or not 0 < last_share <= 1)):
            raise ValueError("give either a start_step of 0 or more, or a last_share above 0 and at most 1")
        if save_as is not None:
            check_average_name(save_as)
        self.save_as = save_as
        self.decay, self.warmup, self.loss_gate = decay, warmup, loss_gate
        self.start_step, self.last_share = start_step, last_share
        self._model = bare_module(model)
        self.module = copy.deepcopy(self._model).eval().requires_grad_(False)
        for tensor in (*self.module.parameters(), *self.module.buffers()):
            if tensor.is_floating_point() and tensor.element_size() < 4:
                tensor.data = tensor.data.float()  # half precision would round small updates away
        self._pairs = [
            (average, live)
            for average, live in zip(_tensors_of(self.module), _tensors_of(self._model), strict=True)
            # Attention masks hold -inf, and interpolating between infinities gives NaN.
            if not live.is_floating_point() or not live.isinf().any()
        ]
        self._averaged = [pair for pair in self._pairs if pair[1].is_floating_point()]
        self._copied = [pair for pair in self._pairs if not pair[1].is_floating_point()]
        self._recent_losses: deque[float] = deque(maxlen=gate_window or 0)
        self._batch_losses: list[Tensor] = []
        self._close_window()

    def _close_window(self) -> None:
        self._offered = self._joined = self._finite_losses = 0
        self._mean_loss = 0.0
        self._recent_losses.clear()

    @property
    def share(self) -> float:
        """The share of the window's updates that joined the average."""
        return self._joined / max(1, self._offered)

    def _opens_after(self, run_steps: int | None) -> int:
        """The number of steps that are done before the window opens, in a run of this length."""
        if self.last_share is None:
            return self.start_step
        if run_steps is None:
            raise ValueError("last_share needs a run of known length: pass epoch_length, or use start_step")
        return run_steps - max(1, math.floor(run_steps * self.last_share + 1e-9))

    def review(self, run_steps: int, accumulation_steps: int = 1) -> list[str]:
        """What is amiss with these settings in a run of this length."""
        updates = (run_steps - self._opens_after(run_steps)) / accumulation_steps
        if updates <= 0:
            return [f"the average starts after step {self.start_step}, but the run has {run_steps}. Lower start_step."]
        if self.decay is not None and updates * (1 - self.decay) < 1:
            effect = "only its warm-up acts" if self.warmup else "it stays close to the first weights"
            return [
                f"the EMA horizon of decay {self.decay} is longer than the run's {updates:.0f} updates, so {effect}. "
                f"Try decay: {max(0, 1 - 10 / updates):.3g}."
            ]
        return []

    def attach(self, engine: Engine) -> None:
        taken = run_state(engine).average_names
        if self.save_as in taken:
            raise ValueError(f"another average is already saved as '{self.save_as}'")
        usual_names = ("ema", *(f"ema{number}" for number in range(2, len(taken) + 2)))
        self._name = self.save_as or next(name for name in usual_names if name not in taken)
        taken.add(self._name)
        engine.add_event_handler(Events.STARTED, self._publish)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        log_value(engine, f"{self._name}_share", lambda: self.share if self._offered else None)

    def _publish(self, engine: Engine) -> None:
        publish_average(engine, self._name, self.module if self._joined else None)

    def _after_step(self, engine: Engine) -> None:
        run = run_state(engine)
        if engine.state.iteration <= self._opens_after(total_steps(engine)):
            self._close_window()  # it may have been open before the run was given more epochs
        else:
            self._batch_losses.append(step_losses(engine)["loss"])
            if not run.mid_accumulation:
                loss = math.nan if run.skip_update else sum(map(float, self._batch_losses)) / len(self._batch_losses)
                self._batch_losses.clear()
                self.update(loss)
        self._publish(engine)

    @torch.no_grad()
    def update(self, loss: float = 0.0) -> None:
        """Offer the model's present weights to the average. An attached handler calls this itself."""
        self._offered += 1
        if not math.isfinite(loss) or not self._passes_gate(loss):
            return
        if self._joined:
            averages = [average for average, _ in self._averaged]
            live = [live if live.dtype == average.dtype else live.to(average.dtype) for average, live in self._averaged]
            torch._foreach_lerp_(averages, live, self._weight())
        for average, source in self._copied if self._joined else self._pairs:
            average.copy_(source)
        self._joined += 1

    def _passes_gate(self, loss: float) -> bool:
        # Both means are written so that a constant loss equals its own mean exactly.
        self._finite_losses += 1
        self._mean_loss += (loss - self._mean_loss) / self._finite_losses
        self._recent_losses.append(loss)
        if not self.loss_gate:
            return True
        if self._recent_losses:
            return math.fsum(other - loss for other in self._recent_losses) >= 0
        return loss <= self._mean_loss

    def _weight(self) -> float:
        if self.decay is None:
            return 1 / (self._joined + 1)
        return 1 - (min(self.decay, (1 + self._joined) / (10 + self._joined)) if self.warmup else self.decay)

    def state_dict(self) -> dict[str, Any]:
        return {
            "module": self.module.state_dict(),
            "counts": [self._offered, self._joined, self._finite_losses],
            "mean_loss": self._mean_loss,
            "recent_losses": list(self._recent_losses),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.module.load_state_dict(state["module"])
        self._offered, self._joined, self._finite_losses = state["counts"]
        self._mean_loss = state["mean_loss"]
        self._recent_losses = deque(state["recent_losses"], self._recent_losses.maxlen)


def _tensors_of(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]
