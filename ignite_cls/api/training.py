"""Training from Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import count
from typing import Any

from torch import nn
from torch.optim import Optimizer

from ..config.loading import ConfigSource, Overrides, load_config
from ..config.schema import Config, resolve
from ..data.feeds import OwnEvaluationBatches, OwnTrainingBatches, Unpack, first_two_fields
from ..errors import UserError
from ..experiment.build import OwnParts
from ..handlers.core.events import STAGES
from ..handlers.core.handler import stage_of
from ..handlers.gradient_clip import parameters_of
from ..runtime.launch import launch
from ..support.console import console_log
from ..tasks.catalogue import task_class
from ..training.session import run_training


def train(
    config: ConfigSource,
    *,
    overrides: Overrides = (),
    fresh: bool = False,
    model: nn.Module | None = None,
    train_data: Iterable[Any] | None = None,
    eval_data: Iterable[Any] | None = None,
    unpack: Unpack = first_two_fields,
    classes: int | Sequence[str] | None = None,
    steps_per_epoch: int | None = None,
    optimizer: Optimizer | Callable[[Iterable[nn.Parameter]], Optimizer] | None = None,
    handlers: Sequence[Any] | Mapping[str, Any] = (),
) -> dict[str, Any]:
    """Train as the ``train`` command does, resuming where there is a run to resume, and return the summary.

    Under torchrun, srun or a running ``idist.Parallel``, call it on every rank. It raises ``UserError`` for a mistake
    in the config or the data.

    Args:
        config: A config file, the name of a shipped recipe, or a dict.
        overrides: ``KEY=VALUE`` strings, as after ``-o``, or a dict such as ``{"Global.epoch_num": 3}``.
        fresh: Move an earlier run in the output folder aside.
        model: Your own classifier, in place of ``Architecture``.
        train_data: Your own classification batches, in place of ``Train``. It is iterated once an epoch.
        eval_data: The same, in place of ``Eval``.
        unpack: Turns one of your batches into ``(inputs, class indices)``.
        classes: The class names in index order, or their count. Needed with ``train_data``.
        steps_per_epoch: Needed if ``train_data`` has no length.
        optimizer: In place of ``Optimizer``: one for your ``model``, or a function that makes one of the parameters.
        handlers: Objects to attach beside the config's, by their ``stage``. The state of each is saved under its name
            in a dict, or else under its class's. One of the stage ``schedule`` takes the place of ``LRScheduler``.
    """
    with console_log(sys.stdout, unless_configured=True):
        if model is not None and isinstance(config, Mapping) and "Architecture" not in config:
            config = {**config, "Architecture": {"name": f"{type(model).__module__}.{type(model).__qualname__}"}}
        resolved, labels = load_config(config, overrides), None
        if train_data is not None or eval_data is not None or classes is not None:
            names = range(classes) if isinstance(classes, int) else classes or ()
            if not (task := task_class(resolved)).is_stratified:
                advice = f"For {task.kind}, name a dataset by import path."
                raise UserError(f"train_data, eval_data and classes are for classifiers. {advice}")
            labels = {"kind": task.kind, "labels": [str(name) for name in names]}
        training = None
        if train_data is not None:
            steps = steps_per_epoch or (len(train_data) if isinstance(train_data, Sized) else 0)
            if not steps:
                raise UserError("train_data is empty or has no length. Pass steps_per_epoch.")
            if classes is None and not resolved.settings.class_list_path:
                raise UserError("With train_data, pass classes: their names in index order, or their count.")
            training = OwnTrainingBatches(train_data, unpack, steps, resolved.settings.seed)
        if isinstance(eval_data, Iterator) and not isinstance(eval_data, Sized):
            raise UserError("eval_data is used up by one evaluation. Pass a list or a loader, not a generator.")
        evaluation = {} if eval_data is None else {"eval": OwnEvaluationBatches(eval_data, unpack)}
        if isinstance(optimizer, Optimizer) and not set(parameters_of(optimizer)) <= set(
            model.parameters() if model else ()
        ):
            raise UserError(
                "The optimizer must hold the parameters of model=. Pass that, or a function that makes one."
            )
        own = OwnParts(model, training, evaluation, None if classes is None else labels, optimizer, _by_name(handlers))
        resolved = _without_replaced_parts(resolved, own)
        return launch(lambda: run_training(resolved, fresh, own), resolved.settings.device)


def _by_name(handlers: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    named = dict(handlers) if isinstance(handlers, Mapping) else {}
    for handler in () if isinstance(handlers, Mapping) else handlers:
        names = (f"{type(handler).__name__}{number or ''}" for number in count())
        named[next(name for name in names if name not in named)] = handler
    for name, handler in named.items():
        if isinstance(handler, type) or not hasattr(type(handler), "attach") or stage_of(handler) not in STAGES:
            raise UserError(f"The handler '{name}' must be an object with attach(engine), and a stage among {STAGES}.")
    return named


def _without_replaced_parts(config: Config, own: OwnParts) -> Config:
    draft = config.copy()
    if own.optimizer is not None:  # so that the run's files do not name one that it never had
        maker = getattr(own.optimizer, "func", own.optimizer)  # of a partial
        kind = maker if hasattr(maker, "__qualname__") else type(maker)
        draft.put("Optimizer", {"name": f"{kind.__module__}.{kind.__qualname__}"})
    if any(stage_of(handler) == "schedule" for handler in own.handlers.values()):
        draft["Handlers"].put("schedule", None)
    if own.training:
        draft["Train"]["dataset"] = None
    if own.evaluation:
        transforms = (draft["Eval"]["dataset"] or {}).get("transforms")
        draft["Eval"]["split"] = None
        draft["Eval"].put("dataset", {"transforms": transforms} if transforms else None)
    return resolve(draft)
