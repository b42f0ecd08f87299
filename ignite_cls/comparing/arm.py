"""Train one arm of a twin run, and record what can be compared."""

from __future__ import annotations

import copy
import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ..experiment.build import Experiment
from ..handlers import Progress, RunSummary
from ..handlers.core.events import StepEvents
from ..handlers.core.handler import stage_of
from ..handlers.core.stopping import request_stop
from ..optim.factory import build_optimizer
from ..training.frozen_features import FrozenFeatures
from ..training.trainer import build_trainer

Tensors = dict[str, Tensor]

_SAMPLES_KEPT_OF_A_LAYER = 4


@dataclass
class Arm:
    name: str
    losses: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    step_seconds: list[float] = field(default_factory=list)
    batch_size: int = 0
    batches: list[str] = field(default_factory=list)
    """A digest of each step's samples."""
    outputs: Tensors = field(default_factory=dict)
    """The first step's, layer by layer in the order in which they ran."""
    gradients: Tensors = field(default_factory=dict)
    update: Tensors = field(default_factory=dict)
    """What the optimizer makes of given gradients."""
    weights: Tensors = field(default_factory=dict)
    rounding: float = torch.finfo(torch.float32).eps


def weights_of(model: nn.Module) -> Tensors:
    return {name: parameter.detach().to("cpu", copy=True) for name, parameter in model.named_parameters()}


def nudge(model: nn.Module, rounding: float, seed: int) -> None:
    """Move every weight by up to one rounding error."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            errors = rounding * (2 * torch.rand(parameter.shape, generator=generator) - 1)
            parameter.addcmul_(parameter, errors.to(parameter))


def probe_optimizer(experiment: Experiment, gradients: Mapping[str, Tensor]) -> Tensors:
    """Three updates from given gradients, in float64. With the chaos gone, even a tiny weight decay shows."""
    model = copy.deepcopy(experiment.model).cpu().double()
    optimizer, before = build_optimizer(experiment.config["Optimizer"], model), weights_of(model)
    for scale in (1.0, -0.5, 0.25):
        for name, parameter in model.named_parameters():
            if name in gradients and gradients[name].shape == parameter.shape:
                parameter.grad = torch.empty_like(parameter).copy_(gradients[name] * scale)
        optimizer.step()
    return {name: weight - before[name] for name, weight in weights_of(model).items()}


def train_arm(
    name: str, experiment: Experiment, steps: int, logs: bool, on_batch: Callable[[Any, Any], None] | None = None
) -> Arm:
    """With ``logs``, it is evaluated and writes its logs to its own ``output_dir``."""
    skipped_stages = ("stop", "checkpoint") if logs else ("evaluate", "select", "stop", "log", "checkpoint")

    def is_wanted(handler: object) -> bool:
        return stage_of(handler) not in skipped_stages and not isinstance(
            handler, Progress | RunSummary | FrozenFeatures
        )

    trainer = build_trainer(experiment, is_wanted)
    arm, engine, model = Arm(name), trainer.engine, experiment.model
    arm.rounding = torch.finfo(trainer.amp_dtype or torch.float32).eps
    # Hooks would change what the compiler makes of the model.
    leaves = [(path, layer) for path, layer in model.named_modules() if not any(layer.children())]
    watched = [] if experiment.config.settings.compile else leaves
    hooks = [layer.register_forward_hook(_keeper(arm, path)) for path, layer in watched]
    started = [0.0]

    def before_step(engine: Engine) -> None:
        batch = engine.state.batch
        assert isinstance(batch, dict)
        arm.batches.append(hashlib.sha1(batch["request"].ids.tobytes() + batch["images"].numpy().tobytes()).hexdigest())
        arm.batch_size, started[0] = max(arm.batch_size, len(batch["images"])), time.perf_counter()

    def keep_gradients(engine: Engine) -> None:
        if not arm.gradients:
            arm.gradients = {n: p.grad.to("cpu", copy=True) for n, p in model.named_parameters() if p.grad is not None}

    def after_step(engine: Engine) -> None:
        output = engine.state.output
        assert isinstance(output, dict)
        arm.losses.append(float(output["loss"]))
        arm.step_seconds.append(time.perf_counter() - started[0])
        arm.rates.append(trainer.optimizer.param_groups[0]["lr"])
        if len(arm.losses) == 1:
            _keeper(arm, "the model's output")(model, None, output["y_pred"])
            for hook in hooks:
                hook.remove()
        if len(arm.losses) >= steps:
            request_stop(engine, f"the {steps} steps of {name} are done")

    engine.add_event_handler(Events.ITERATION_STARTED, before_step)
    engine.add_event_handler(StepEvents.BACKWARD_COMPLETED, keep_gradients)
    engine.add_event_handler(Events.ITERATION_COMPLETED, after_step)
    if on_batch is not None:
        engine.add_event_handler(StepEvents.FORWARD_STARTED, lambda engine: on_batch(*engine.state.batch))
    trainer.run()
    arm.weights = weights_of(model)
    return arm


def _keeper(arm: Arm, path: str) -> Callable[[nn.Module, Any, Any], None]:
    def keep(layer: nn.Module, inputs: Any, output: Any) -> None:
        while isinstance(output, tuple | list | dict) and output:
            output = next(iter(output.values() if isinstance(output, dict) else output))
        if isinstance(output, Tensor) and output.ndim and path not in arm.outputs:
            arm.outputs[path] = output[:_SAMPLES_KEPT_OF_A_LAYER].detach().to("cpu", torch.float32, copy=True)

    return keep
