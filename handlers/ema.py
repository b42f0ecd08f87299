"""An average of the weights, optionally of the better steps only."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.optim import Optimizer

from .core.collective import bare_module
from .core.events import has_stepped, total_steps, updates_of
from .core.handler import Handler
from .core.limits import MOST_ITEMS, require_range
from .core.loss_gate import LossGate
from .core.run_state import check_average_name, log_value, on_host, publish_average, run_state, step_losses
from .gradient_clip import parameters_of


class ModelEMA(Handler):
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
        optimizer: Follow its steps. Without it, each iteration of a step of your own counts as an update.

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
        optimizer: Optimizer | None = None,
    ) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be between 0 and 1, or None for an arithmetic mean, not {decay}")
        require_range(1, MOST_ITEMS, gate_window=gate_window)
        if start_step < 0 or (last_share is not None and (start_step or not 0 < last_share <= 1)):
            raise ValueError("give either a start_step of 0 or more, or a last_share above 0 and at most 1")
        if save_as is not None:
            check_average_name(save_as)
        self.save_as, self._optimizer, self._gate_window = save_as, optimizer, gate_window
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
        self._steps: tuple[Tensor, list[Tensor]] | None = None
        self._batch_losses: list[Tensor] = []
        self._close_window()

    def _close_window(self) -> None:
        self._gate, self._has_begun = LossGate(self.loss_gate, self._gate_window), False

    @property
    def share(self) -> float:
        """The share of the window's updates that joined the average."""
        return int(self._gate.joined) / max(1, self._gate.offered)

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
        super().attach(engine)
        taken = run_state(engine).average_names
        if self.save_as in taken:
            raise ValueError(f"another average is already saved as '{self.save_as}'")
        usual_names = ("ema", *(f"ema{number}" for number in range(2, len(taken) + 2)))
        self._name = self.save_as or next(name for name in usual_names if name not in taken)
        taken.add(self._name)
        if self._optimizer is not None:
            updates_of(engine, self._optimizer)
        engine.add_event_handler(Events.STARTED, self._publish)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        log_value(engine, f"{self._name}_share", self._logged_share)

    def _logged_share(self) -> Tensor | float | None:
        if not self._gate.offered:
            return None
        return self.share if on_host(self._gate.joined) else self._gate.joined / self._gate.offered

    def _publish(self, engine: Engine) -> None:
        publish_average(engine, self._name, self.module if self._has_begun else None)

    def _after_step(self, engine: Engine) -> None:
        if engine.state.iteration <= self._opens_after(total_steps(engine)):
            if self._gate.offered:  # it was open before the run was given more epochs
                self._close_window()
        else:
            self._batch_losses.append(step_losses(engine)["loss"])
            if has_stepped(engine, self._optimizer):
                wide = torch.float32 if self._batch_losses[-1].device.type == "mps" else torch.float64
                loss = torch.stack([each.to(self._batch_losses[-1].device, wide) for each in self._batch_losses]).mean()
                self._batch_losses.clear()
                veto = self._veto(engine)
                if on_host(veto):
                    self.update(loss + math.nan if veto else loss)
                else:
                    self.update(torch.where(veto, math.nan, loss))
        self._publish(engine)

    def _veto(self, engine: Engine) -> Any:
        """That of the update which has just changed this model."""
        run = run_state(engine)
        vetoed = [each for each, updates in run.updates.items() if updates.veto and has_stepped(engine, each)]
        if self._optimizer is not None:
            return True if self._optimizer in vetoed else run.skip_update
        own = set(self._model.parameters()) if vetoed else set()
        return True if any(own.intersection(parameters_of(each)) for each in vetoed) else run.skip_update

    @torch.no_grad()
    def update(self, loss: float | Tensor = 0.0) -> None:
        """Offer the model's present weights to the average. An attached handler calls this itself."""
        weight = self._weight()
        joins = self._gate.offer(loss if isinstance(loss, Tensor) else torch.tensor(loss, dtype=torch.float64))
        averages, live = ([pair[side] for pair in self._averaged] for side in (0, 1))
        if self._has_begun and not on_host(joins):
            self._move_on_device(averages, live, weight, joins)
            copied = self._copied  # counters, which no output depends on
        elif not joins:
            return
        elif self._has_begun:
            torch._foreach_lerp_(averages, [b.to(a.dtype) for a, b in self._averaged], float(weight))
            copied = self._copied
        else:
            copied, self._has_begun = self._pairs, True
        if copied:
            torch._foreach_copy_([average for average, _ in copied], [source for _, source in copied])

    def _move_on_device(
        self, averages: list[Tensor], live: list[Tensor], weight: Tensor | float, joins: Tensor
    ) -> None:
        """A weight of 0 would let NaN in, so the step is masked. One buffer for all makes that one kernel."""
        if self._steps is None:
            self._steps = _in_one_buffer(averages)
        buffer, steps = self._steps
        torch._foreach_copy_(steps, live)
        torch._foreach_sub_(steps, averages)
        buffer.masked_fill_(~joins, 0).mul_(weight)
        torch._foreach_add_(averages, steps)

    def _weight(self) -> Tensor | float:
        joined = self._gate.joined
        if self.decay is None:
            return 1 / (joined + 1)
        return 1 - (((1 + joined) / (10 + joined)).clamp(max=self.decay) if self.warmup else self.decay)

    def state_dict(self) -> dict[str, Any]:
        waiting = {"batch_losses": [*map(float, self._batch_losses)]} if self._batch_losses else {}
        return {"module": self.module.state_dict(), **self._gate.state_dict(), **waiting}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state["module"])
        self._gate.load_state_dict(state)
        self._has_begun = bool(self._gate.joined)
        self._batch_losses = [torch.tensor(loss, dtype=torch.float64) for loss in state.get("batch_losses", ())]


def _in_one_buffer(tensors: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """An empty buffer, and views of it that are laid out like the tensors."""
    sizes = [tensor.numel() for tensor in tensors]
    buffer = tensors[0].new_empty(sum(sizes))
    pieces = zip(buffer.split(sizes), tensors, strict=True)
    return buffer, [piece.as_strided(like.shape, torch.empty_like(like).stride()) for piece, like in pieces]


def _tensors_of(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]
