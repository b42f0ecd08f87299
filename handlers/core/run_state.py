"""The little that handlers tell each other and the step. It lives in ``engine.state.run``."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine
from torch import Tensor, nn
from torch.optim import Optimizer

from .collective import mean_of_ranks, rank

Scores = dict[str, Any]

# An average's name becomes part of file names, a split of the logs and a key of the summary.
_AVERAGE_NAME = re.compile(r"(?!best_)[^\W\d][\w-]*(?<!_sets)")
_RESERVED_NAMES = "model train eval test last best sets seconds epoch global_step finished format_version".split()


@dataclass(frozen=True)
class EvaluationResult:
    model: str
    """``"model"`` for the live weights, or the name of an average, such as ``"ema"``."""
    sets: dict[str, Scores]
    seconds: float = 0.0

    @property
    def scores(self) -> Scores:
        """The first set's, which select the best model."""
        return next(iter(self.sets.values()))


@dataclass(frozen=True)
class Stop:
    reason: str
    finished: bool = True
    """False if running again should continue the run."""
    signal: int | None = None


@dataclass
class Updates:
    iteration: int = -1
    """In which the optimizer last stepped."""
    veto: bool | Tensor = False
    """Of that step."""


@dataclass
class RunState:
    fires_step_events: bool = False
    has_resumable_data: bool = False
    handlers: list[object] = field(default_factory=list)
    """Those of ours that are attached, in that order."""
    updates: dict[Optimizer, Updates] = field(default_factory=dict)
    """On an engine without step events, of each optimizer that a handler follows."""
    mid_accumulation: bool = False
    """True after a step whose gradients wait for more batches. Saves and stops wait with them."""
    skip_update: bool | Tensor = False
    """Set through ``veto_update``."""
    stop: Stop | None = None
    stop_question: Callable[[], bool] | None = None
    """Whether any rank wanted to stop at the update before."""
    evaluated_step: int = -1
    is_complete: bool = False
    """True once the last step is done, after which there is nothing left to stop."""
    has_evaluation: bool = False
    evaluation: EvaluationResult | None = None
    publish_scores: Callable[[], None] | None = None
    """Tells the listeners of any scores that the user's own code has made at this step. It may be called again."""
    averages: dict[str, nn.Module] = field(default_factory=dict)
    """Models to evaluate and save beside the live one."""
    average_names: set[str] = field(default_factory=set)
    """Those that are taken, also by averages that have yet to start."""
    best: dict[str, Scores] = field(default_factory=dict)
    best_ahead: dict[str, Scores] = field(default_factory=dict)
    """The scores of best files that a killed run wrote after its last checkpoint."""
    write_after_checkpoints: Callable[[Path, str], None] | None = None
    """Writes a text file once the checkpoints that were asked for before it are on the disk."""
    gauges: list[Callable[[], Mapping[str, float]]] = field(default_factory=list)
    """Values to log with the loss. They are called only when a line is logged, so they may wait for the device."""
    values: dict[str, Any] = field(default_factory=dict)
    """Set through ``log_value``."""
    logged: tuple[int, dict[str, Any]] = field(default_factory=lambda: (-1, {}))
    """The step at which all those were last read, and what they were."""
    loss_terms: dict[str, Callable[[Any], Tensor]] = field(default_factory=dict)
    collects_loss_terms: bool = False
    losses: tuple[object, int, dict[str, Tensor]] = (None, -1, {})
    warned_of: set[str] = field(default_factory=set)

    def first_warning(self, subject: str) -> bool:
        """True once, and only on rank 0."""
        is_first = subject not in self.warned_of
        self.warned_of.add(subject)
        return is_first and rank() == 0


def run_state(engine: Engine) -> RunState:
    attributes = vars(engine.state)
    if "run" not in attributes:
        attributes["run"] = RunState()
    return attributes["run"]


def on_host(value: object) -> bool:
    """Whether reading it waits for no device."""
    return not isinstance(value, Tensor) or value.device.type == "cpu"


def veto_update(engine: Engine, condition: bool | Tensor = True) -> None:
    """Skip the coming optimizer update. A boolean tensor stays on the device where the optimizer allows.

    Within a callback of ``before_update``, it holds for that optimizer alone.
    """
    run = run_state(engine)
    run.skip_update = condition | run.skip_update


def log_value(engine: Engine, name: str, value: float | Tensor | Callable[[], float | Tensor | None]) -> None:
    """Have the loggers write the value beside the loss, until it is replaced.

    A tensor is read, and a function called, only when a line is logged. If that gives None, it is left out.

    Example:
        >>> trainer = Engine(lambda engine, batch: log_value(engine, "size", len(batch)))
        >>> _ = trainer.run([[7, 8]])
        >>> logged_values(trainer)
        {'size': 2}
    """
    run_state(engine).values[name] = value


def logged_values(engine: Engine) -> dict[str, Any]:
    """What handlers want logged with the loss, as it is now."""
    run = run_state(engine)
    values: dict[str, Any] = {}
    for name, value in (entry for gauge in run.gauges for entry in gauge().items()):
        names = (name, *(f"{name}{number}" for number in range(2, len(values) + 2)))  # as with two optimizers
        values[next(free for free in names if free not in values)] = value
    published = {name: value() if callable(value) else value for name, value in run.values.items()}
    return values | {name: value for name, value in published.items() if value is not None}


def publish_average(engine: Engine, name: str, module: nn.Module | None) -> None:
    """Have the module evaluated and saved beside the live model, as ``best_NAME.pth``. None withdraws it."""
    check_average_name(name)
    if module is None:
        run_state(engine).averages.pop(name, None)
    else:
        run_state(engine).averages[name] = module


def check_average_name(name: str) -> None:
    if name in _RESERVED_NAMES or not _AVERAGE_NAME.fullmatch(name):
        raise ValueError(f"an average cannot be called '{name}'; choose a plain word of its own, such as slow_ema")


def step_losses(engine: Engine) -> dict[str, Tensor]:
    """The step's ``loss`` and any other scalars of its output, averaged over the ranks. All ranks must ask.

    The output may be a number, a tensor, a mapping with a ``loss`` entry, or a tuple that holds one scalar.
    """
    run, output = run_state(engine), engine.state.output
    if run.losses[0] is not output or run.losses[1] != engine.state.iteration:
        scalars = _scalars_of(output)
        if "loss" not in scalars:
            raise TypeError("engine.state.output holds no loss: return it from the step, or a dict with a 'loss' entry")
        if len({(value.device, value.dtype) for value in scalars.values()}) == 1 < len(scalars):  # in one exchange
            means = list(mean_of_ranks(torch.stack(list(scalars.values()))))
        else:
            means = [mean_of_ranks(value) for value in scalars.values()]
        run.losses = (output, engine.state.iteration, dict(zip(scalars, means, strict=True)))
    return run.losses[2]


def _scalars_of(output: Any) -> dict[str, Tensor]:
    if isinstance(output, Mapping):
        entries = [(name, value) for name, value in output.items() if name not in ("y", "y_pred")]
    else:
        entries = [("loss", value) for value in (output if isinstance(output, tuple | list) else [output])]
    scalars = {}
    for name, value in entries:
        if isinstance(value, Real):
            scalars[name] = torch.tensor(float(value), dtype=torch.float64)
        elif isinstance(value, Tensor) and value.numel() == 1 and value.is_floating_point():
            scalars[name] = value.detach().reshape(())
    return scalars
