"""The training step and the evaluation step. Everything else is a handler."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from .handlers.core.events import StepEvents, total_steps
from .handlers.core.loss_terms import ForwardPass, with_loss_terms
from .handlers.core.randomness import seed_step
from .handlers.core.run_state import run_state
from .handlers.core.stopping import agree_on_stops
from .handlers.gradient_clip import parameters_of


def create_trainer(
    model: nn.Module,
    optimizer: Optimizer,
    criterion: Callable[[Any, Any], Any],
    prepare: Callable[[Any], tuple[Any, Any]],
    forward: Callable[[nn.Module, Any, Any], Any],
    device: torch.device,
    seed: int,
    accumulation_steps: int = 1,
    amp_dtype: torch.dtype | None = None,
    scaler: GradScaler | None = None,
    sample_ids: Callable[[Any], Tensor | None] = lambda batch: None,
) -> Engine:
    """An engine whose output is ``{"loss", "y_pred", "y"}`` and any other entries of a dict loss."""

    def step(engine: Engine, batch: Any) -> dict[str, Any]:
        state: Any = engine.state
        run = run_state(engine)
        window_start = (state.iteration - 1) // accumulation_steps * accumulation_steps
        last_step = total_steps(engine) or state.iteration + accumulation_steps
        window = min(accumulation_steps, last_step - window_start)
        run.mid_accumulation = state.iteration < window_start + window
        run.skip_update = False
        if not model.training:
            model.train()

        state.batch = prepare(batch)
        engine.fire_event(StepEvents.FORWARD_STARTED)
        inputs, targets = state.batch
        with getattr(model, "no_sync", nullcontext)() if run.mid_accumulation else nullcontext():
            with torch.autocast(device.type, amp_dtype, enabled=amp_dtype is not None):
                outputs = forward(model, inputs, targets)
            forward_pass = ForwardPass(inputs, targets, outputs, sample_ids(batch))
            losses = with_loss_terms(engine, criterion(outputs, targets), forward_pass)
            loss = losses["loss"] / window if window > 1 else losses["loss"]
            (scaler.scale(loss) if scaler else loss).backward()
        output = state.output = {**_detached(losses), "y_pred": _detached(outputs), "y": targets}

        if not run.mid_accumulation:
            if scaler:
                scaler.unscale_(optimizer)
            engine.fire_event(StepEvents.BACKWARD_COMPLETED)
            _update(optimizer, scaler, run.skip_update)
            optimizer.zero_grad(set_to_none=True)
        return output

    def reseed(engine: Engine) -> None:
        seed_step(seed, engine.state.iteration, device)

    trainer = _quiet(Engine(step))
    trainer.register_events(*StepEvents)
    run_state(trainer).fires_step_events = run_state(trainer).has_resumable_data = True
    trainer.add_event_handler(Events.ITERATION_STARTED, reseed)
    agree_on_stops(trainer)
    return trainer


def _update(optimizer: Optimizer, scaler: GradScaler | None, veto: bool | Tensor) -> None:
    if isinstance(veto, Tensor) and veto.is_cuda and getattr(optimizer, "_step_supports_amp_scaling", False):
        # Such an optimizer skips by a flag on the device, which is how GradScaler avoids a wait.
        gradients = [parameter.grad for parameter in parameters_of(optimizer) if parameter.grad is not None]
        if scaler and gradients:
            veto = veto | ~torch.stack(torch._foreach_norm(gradients)).sum().isfinite()
        vars(optimizer).update(found_inf=veto.float(), grad_scale=None)
        optimizer.step()
        del vars(optimizer)["found_inf"], vars(optimizer)["grad_scale"]
    elif not veto:
        scaler.step(optimizer) if scaler else optimizer.step()
    if scaler:
        scaler.update()


def _detached(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _detached(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(_detached(item) for item in value)
    return value.detach() if isinstance(value, Tensor) else value


def create_evaluator(
    infer: Callable[[Any, Any], Any], prepare: Callable[[Any], tuple[Any, Any]], device: torch.device
) -> Engine:
    """An engine whose output is ``{"y_pred", "y", "inputs", "seconds"}``.

    It always computes in float32, as prediction and an exported model do.
    """

    @torch.no_grad()
    def step(engine: Engine, batch: Any) -> dict[str, Any]:
        inputs, targets = prepare(batch)
        started = time.perf_counter()
        outputs = infer(inputs, targets)
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return {"y_pred": outputs, "y": targets, "inputs": inputs, "seconds": time.perf_counter() - started}

    return _quiet(Engine(step))


def _quiet(engine: Engine) -> Engine:
    """Ignite logs an exception twice before it raises it, which would triple every error message."""
    engine.logger = logging.Logger("engine", logging.CRITICAL)
    return engine
