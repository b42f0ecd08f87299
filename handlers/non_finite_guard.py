"""Keep NaN and infinity out of the weights."""

from __future__ import annotations

import logging
from collections.abc import Mapping

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.optim import Optimizer

from .core.errors import TrainingError
from .core.events import before_update, has_stepped
from .core.handler import Handler
from .core.run_state import on_host, run_state, step_losses, veto_update
from .gradient_clip import parameters_of

logger = logging.getLogger(__name__)


class NonFiniteGuard(Handler):
    """Skips an update whose gradient or loss is not finite, and raises after ``patience`` of them in a row.

    Given the model, it also takes back what that forward pass did to the batch-norm statistics. All ranks must run
    it. On a GPU the decision stays on the device, and the count is read only once in ``patience`` updates.
    Ignite's ``TerminateOnNan`` acts after the update, lets a checkpoint follow, and ends the run as if all were well.

    Example:
        >>> weight = torch.ones(1, requires_grad=True)
        >>> optimizer = torch.optim.SGD([weight], lr=0.25)
        >>> def step(engine, slope):
        ...     optimizer.zero_grad()
        ...     (slope * weight).sum().backward()
        ...     optimizer.step()
        >>> trainer = Engine(step)
        >>> NonFiniteGuard(optimizer).attach(trainer)
        >>> _ = trainer.run([1.0, float("nan"), 1.0])
        >>> weight.item()
        0.5
    """

    stage = "guard"
    is_detachable = True
    changeable_options = ("patience",)

    # A float16 scaler overflows by design while it finds its scale, up to 16 times in a row.
    def __init__(self, optimizer: Optimizer, model: nn.Module | None = None, patience: int = 20) -> None:
        if patience < 1:
            raise ValueError(f"patience must be at least 1, not {patience}")
        self._optimizer, self.patience = optimizer, patience
        buffers = model.named_buffers() if model is not None else ()
        self._statistics = [buffer for name, buffer in buffers if name.endswith(("running_mean", "running_var"))]
        self._sound_statistics: Tensor | None = None
        self._skipped: Tensor = torch.tensor(0)
        self._in_a_row: Tensor = torch.tensor(0)
        self._updates, self._known_skipped, self._is_accumulating = 0, 0, False
        self._earlier_losses: Tensor | float = 0.0

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        engine.add_event_handler(Events.ITERATION_STARTED, self._remember_statistics)
        before_update(engine, self._optimizer, self._inspect)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        engine.add_event_handler(Events.COMPLETED, self._refuse_useless_run)
        run_state(engine).gauges.append(lambda: {"skipped_updates": self._known_skipped} if self._known_skipped else {})

    def _remember_statistics(self, engine: Engine) -> None:
        if self._statistics and not self._is_accumulating:
            self._sound_statistics = torch.cat(self._statistics)

    @torch.no_grad()
    def _inspect(self, engine: Engine) -> None:
        gradients = [p.grad for p in parameters_of(self._optimizer) if p.grad is not None]
        if not gradients:
            return
        total = torch.stack(torch._foreach_norm(gradients)).sum() + self._earlier_losses
        if run_state(engine).fires_step_events:  # a bare engine has no output until its step returns
            total = total + step_losses(engine)["loss"]
        is_bad = ~total.isfinite()
        veto_update(engine, is_bad)
        self._skipped, self._in_a_row = self._skipped + is_bad, (self._in_a_row + 1) * is_bad
        self._updates += 1
        if self._sound_statistics is not None and (not on_host(is_bad) or is_bad):
            kept = torch.where(is_bad, self._sound_statistics, torch.cat(self._statistics))
            torch._foreach_copy_(self._statistics, kept.split([len(buffer) for buffer in self._statistics]))

    def _after_step(self, engine: Engine) -> None:
        self._is_accumulating = not has_stepped(engine, self._optimizer)
        if run_state(engine).mid_accumulation:
            self._earlier_losses = self._earlier_losses + step_losses(engine)["loss"]
        if self._is_accumulating:
            return
        self._earlier_losses = 0.0
        if not on_host(self._in_a_row) and self._updates % self.patience:
            return
        in_a_row, self._known_skipped = torch.stack([self._in_a_row, self._skipped]).tolist()
        if not in_a_row:
            return
        if in_a_row >= self.patience:
            self._fail(engine)
        logger.warning("Step %d: the loss or gradient is not finite; the update was skipped.", engine.state.iteration)

    def _refuse_useless_run(self, engine: Engine) -> None:
        if self._updates and self._skipped == self._updates:
            self._fail(engine)
        # A finite gradient can still give an update that is not, and after the last step no later one would tell.
        if not all(parameter.isfinite().all() for parameter in parameters_of(self._optimizer)):
            raise TrainingError(
                f"The weights are not finite (NaN or infinity) after step {engine.state.iteration}. "
                "Lower the learning rate or the weight decay."
            )

    def _fail(self, engine: Engine) -> None:
        raise TrainingError(
            f"The loss or gradient was not finite (NaN or infinity) in {int(self._in_a_row)} updates in a row, up to "
            f"step {engine.state.iteration}. None of them reached the weights. Lower the learning rate, clip the "
            "gradients, or look for a bad input."
        )

    def state_dict(self) -> dict[str, int]:
        return {"skipped": int(self._skipped), "in_a_row": int(self._in_a_row), "updates": self._updates}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._skipped, self._in_a_row = torch.tensor(state["skipped"]), torch.tensor(state["in_a_row"])
        self._updates, self._known_skipped = state["updates"], state["skipped"]
