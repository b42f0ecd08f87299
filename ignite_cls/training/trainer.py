"""From an experiment to a trainer with its handlers."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from ignite.engine import Engine
from torch import nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from .. import handlers
from ..config.components import construct, find, is_import_path
from ..config.paths import contract_paths
from ..config.section import Section, to_plain
from ..config.shorthand import handler_sections
from ..data.feeds import TrainingFeed
from ..data.leaving_out import hide_left_out
from ..engines import create_trainer
from ..errors import UserError, suggest
from ..evaluation.scoring import Scorer
from ..experiment.build import Experiment, conditions
from ..experiment.idle_settings import is_set_elsewhere, report_no_effect
from ..handlers.core.collective import world_size
from ..handlers.core.handler import stage_of
from ..handlers.schedules import SCHEDULES, Schedule, Span, warmup_length
from ..handlers.storage.checkpoint_file import Stateful
from ..models.backbone import forward_from_features
from ..models.sync_norm import with_sync_batch_norm
from ..optim.factory import build_optimizer
from ..support.text_files import user_path
from .handler_classes import handler_class, rules_to_store

logger = logging.getLogger(__name__)

_ONLY_FOR_BUILT_IN = ("scorer", "task", "experiment")  # a handler of the user's may have options of these names
_LEAST_RATE_CHECKED = 1e-5  # some schedules end at a fixed small rate

Kind = TypeVar("Kind")


@dataclass
class Trainer:
    engine: Engine
    experiment: Experiment
    epochs: int
    optimizer: Optimizer
    scorer: Scorer
    handlers: dict[str, Any]
    states: dict[str, Stateful]
    amp_dtype: torch.dtype | None

    @property
    def feed(self) -> TrainingFeed:
        """A handler may replace the experiment's when the run starts."""
        return self.experiment.training

    @property
    def total_steps(self) -> int:
        return self.epochs * self.feed.steps_per_epoch

    def handler(self, kind: type[Kind]) -> Kind | None:
        """The first of that class."""
        return next((each for each in self.handlers.values() if isinstance(each, kind)), None)

    def run(self) -> None:
        """Train from the engine's present step."""
        state = self.engine.state
        state.max_epochs, state.epoch_length = self.epochs, self.feed.steps_per_epoch
        state.epoch = state.iteration // state.epoch_length
        with ExitStack() as cleanup:
            for handler in self.handlers.values():
                if hasattr(type(handler), "close"):
                    cleanup.callback(handler.close)
            self.engine.run(cleanup.enter_context(closing(self._batches(state.iteration))))

    def _batches(self, first_step: int) -> Generator[Any, None, None]:
        yield from self.feed.batches(first_step, self.total_steps)


def build_trainer(experiment: Experiment, is_wanted: Callable[[Any], bool] = lambda handler: True) -> Trainer:
    """Every handler of the config is built, and so checked. Those that are wanted are attached."""
    config, task, runtime, feed = experiment.config, experiment.task, experiment.runtime, experiment.training
    settings, samples = config.settings, experiment.splits.training_samples
    if settings.use_sync_bn and world_size() > 1:
        if runtime.device.type == "cuda":
            experiment.model = with_sync_batch_norm(experiment.model)
        else:
            logger.info("use_sync_bn needs GPUs. On the CPU, each rank normalises its own batch.")
    model = experiment.model.train()
    criterion = task.criterion(samples)
    if isinstance(criterion, nn.Module):
        criterion.to(runtime.device)
    optimizer, amp_dtype = _optimizer(experiment), runtime.amp_dtype(settings)
    scaler = GradScaler(runtime.device.type) if amp_dtype == torch.float16 else None

    def prepare(batch: Any) -> tuple[Any, Any]:
        inputs, targets = trainer.feed.prepare(batch, runtime.device)
        return runtime.in_memory_format(inputs), targets

    def forward(module: nn.Module, inputs: Any, targets: Any) -> Any:
        with forward_from_features(module, inputs) as rest_inputs:
            return task.forward(module, rest_inputs, targets)

    engine = create_trainer(
        _wrapped(model, runtime.device, settings.compile),
        optimizer,
        criterion,
        prepare,
        forward,
        runtime.device,
        settings.seed,
        settings.accumulation_steps,
        amp_dtype,
        scaler,
        feed.sample_ids,
    )
    states: dict[str, Stateful] = {"grad_scaler": scaler} if scaler else {}
    if isinstance(criterion, nn.Module) and criterion.state_dict():
        states["criterion"] = criterion
    trainer = Trainer(engine, experiment, settings.epoch_num, optimizer, Scorer(task, runtime), {}, states, amp_dtype)
    _attach_handlers(trainer, experiment, is_wanted)
    task.findings.raise_errors()
    return trainer


def _optimizer(experiment: Experiment) -> Optimizer:
    own = experiment.own.optimizer
    if own is None:
        return build_optimizer(experiment.config["Optimizer"], experiment.model)
    return own if isinstance(own, Optimizer) else own(experiment.model.parameters())


def _wrapped(model: nn.Module, device: torch.device, compiled: bool | str) -> Any:
    wrapped: Any = model
    if world_size() > 1:
        ddp = nn.parallel.DistributedDataParallel
        is_new_torch = "forward_sync_buffers" in inspect.signature(ddp).parameters
        sync_option = "forward_sync_buffers" if is_new_torch else "broadcast_buffers"
        options: dict[str, Any] = {sync_option: False, "device_ids": [device] if device.type == "cuda" else None}
        # Besides allowing frozen parts, this stops DDP from regrouping its buckets after the first step, which would
        # make the first resumed step add the gradients of three or more ranks in another order.
        wrapped = ddp(model, find_unused_parameters=True, **options)
    return torch.compile(wrapped, mode=compiled if isinstance(compiled, str) else None) if compiled else wrapped


def _attach_handlers(trainer: Trainer, experiment: Experiment, is_wanted: Callable[[Any], bool]) -> None:
    sections = handler_sections(experiment.config, bool(experiment.evaluation))
    factories = {key: handler_class(section) for key, section in sections.items()}
    provided = _provided(trainer, experiment)
    if not experiment.own.handlers:
        _check_metric_names(experiment, [*sections.values(), experiment.config["LRScheduler"]])
    has_several_averages = [stage_of(factory) for factory in factories.values()].count("average") > 1
    built = {}
    for key, section in sections.items():
        factory, is_built_in = factories[key], not is_import_path(section["name"])
        watches_another = section.get("metric", provided["metric"]) != provided["metric"]
        offered = {name: value for name, value in provided.items() if is_built_in or name not in _ONLY_FOR_BUILT_IN}
        offered |= {"mode": None} if watches_another else {}
        if has_several_averages:
            offered["save_as"] = key
        if taken := [name for name in section if is_built_in and _clashes(name, section, provided)]:
            raise section.error("the trainer supplies this. Remove it.", taken[0])
        handler = construct(factory, section, offered)
        if not hasattr(type(handler), "attach") or stage_of(handler) not in handlers.STAGES:
            raise section.error(
                f"a handler needs attach(engine), and a stage among {', '.join(handlers.STAGES)}.", "name"
            )
        if hasattr(type(handler), "review"):
            for problem in handler.review(trainer.total_steps, experiment.config.settings.accumulation_steps):
                experiment.task.findings.warn(key, f"{section.locate()}: {problem}")
        if is_wanted(handler):
            built[key] = handler
    if taken := sorted(experiment.own.handlers.keys() & sections.keys()):
        raise UserError(f"The config has a handler '{taken[0]}' too. Rename yours, or set Handlers.{taken[0]} to null.")
    built |= experiment.own.handlers
    sets_rate = any("schedule" in inspect.signature(factory).parameters for factory in factories.values())
    config, has_own_schedule = experiment.config, "schedule" in map(stage_of, experiment.own.handlers.values())
    # The default schedule has no origin, and one that is inherited is turned off with its handler.
    written = sorted(config["LRScheduler"].keys() & config["LRScheduler"].origins.keys())
    for key in written[:1] if not sets_rate and not has_own_schedule else ():
        if not is_set_elsewhere(config["Handlers"], "schedule", config["LRScheduler"], key):
            report_no_effect(experiment.task, config["LRScheduler"], key, "no handler sets the rate")
    for key, handler in sorted(built.items(), key=lambda entry: _place_of(entry[1])):
        handler.attach(trainer.engine)
        trainer.handlers[key] = handler
        if hasattr(type(handler), "state_dict"):
            trainer.states[key] = handler


def _place_of(handler: Any) -> tuple[int, bool]:
    return handlers.STAGES.index(stage_of(handler)), getattr(type(handler), "is_last_of_stage", False)


def _clashes(name: str, section: Section, provided: dict[str, Any]) -> bool:
    """Whether the option would replace something that only the trainer can know."""
    is_settable = name in ("output_dir", "metric", "mode", "budget")
    return name in provided and not is_settable and section[name] != provided[name]


def _check_metric_names(experiment: Experiment, sections: Collection[Section]) -> None:
    """Now, and not at the first evaluation. Imported code may add scores, so with any there is no telling."""
    metric, indicators = experiment.config["Metric"], experiment.task.score_names
    if not any(is_import_path(str(section.get("name"))) for section in (metric, *sections)):
        for section, key in [(metric, "main_indicator"), *((section, "metric") for section in sections)]:
            if key in section and section[key] not in indicators:
                raise section.error(f"there is no score '{section[key]}'. {suggest(section[key], indicators)}", key)


def _provided(trainer: Trainer, experiment: Experiment) -> dict[str, Any]:
    """What a handler can ask for by naming a parameter."""
    config, task, splits = experiment.config, experiment.task, experiment.splits
    knows_preprocessing = splits.training or splits.evaluation or config.eval.dataset
    output_dir, stored_config = user_path(config.settings.output_dir), task.stored_config()
    hide_left_out(stored_config)
    contract_paths(stored_config, output_dir, hides_home=True)
    return {
        "model": experiment.model,
        "optimizer": trainer.optimizer,
        "schedule": _schedule(experiment, trainer),
        "device": experiment.runtime.device,
        "output_dir": output_dir,
        "config": to_plain(task.stored_config()),
        "labels": task.labels,
        "sample_name": splits.training.samples.name if splits.training else None,
        "num_classes": task.num_outputs,
        "total_steps": trainer.total_steps,
        "steps_per_epoch": trainer.feed.steps_per_epoch,
        "evaluator": trainer.scorer.evaluator,
        "evaluate": partial(trainer.scorer.score_sets, sets=experiment.evaluation, validates=True),
        "scorer": trainer.scorer,
        "task": task,
        "experiment": experiment,
        "score_batch": task.score_batch,
        "metric": config.metric.main_indicator,
        "mode": config.metric.mode,
        "budget": experiment.skip_budget,
        "to_save": trainer.states,
        "metadata": {
            "config": stored_config,
            "task": task.describe(),
            **({"network": experiment.network} if experiment.network else {}),
            **({"pictures": experiment.pictures.describe()} if experiment.pictures else {}),
            "preprocessing": experiment.pipelines.evaluation.describe() if knows_preprocessing else None,
            "training_preprocessing": experiment.pipelines.training.describe(),
            "run": {
                "planned_ranks": experiment.planned_ranks,
                "order_version": experiment.order_version,
                "data": experiment.data_digests,
                **({"inherited_targets": dict(experiment.inherited_targets)} if experiment.inherited_targets else {}),
                **conditions(experiment),
                **rules_to_store(config),
            },
        },
    }


def _schedule(experiment: Experiment, trainer: Trainer) -> Schedule:
    section: Section = experiment.config["LRScheduler"]
    factory = find(section, {kind.__name__: kind for kind in SCHEDULES}, "schedule")
    if "optimizer" in inspect.signature(factory).parameters:
        raise section.error("a schedule is a class called with (step, span), not a torch scheduler.", "name")
    watched = {}
    if hasattr(factory, "observe"):
        if not experiment.evaluation:
            raise section.error("this schedule follows the scores, and there is no Eval section. Add one.", "name")
        metric = experiment.config.metric
        watches_another = section.get("metric", metric.main_indicator) != metric.main_indicator
        watched = {"metric": metric.main_indicator, "mode": None if watches_another else metric.mode}
    schedule = construct(factory, section, watched, ignored=("name", "interval"))
    span = Span(trainer.optimizer.param_groups[0]["lr"], trainer.feed.steps_per_epoch, trainer.epochs)
    is_built_in = factory in SCHEDULES  # a user's own may keep state, and so is not asked about a later step
    try:
        ends = [schedule(step, span) for step in (0, trainer.total_steps - 1)] if is_built_in else [schedule(0, span)]
    except (ValueError, OverflowError) as error:
        raise section.error(f"{error}.") from None
    if is_built_in and max(ends) > max(span.base_lr, _LEAST_RATE_CHECKED) * 1.001:
        experiment.task.findings.warn(
            "rising_rate",
            f"{section.locate()}: the rate ends at {ends[-1]:.3g}, above Optimizer.lr ({span.base_lr:g}). "
            "Lower the final rate or gamma, if that is not meant.",
        )
    cycles_momentum = getattr(schedule, "cycle_momentum", False) and "betas" not in trainer.optimizer.defaults
    if cycles_momentum and "momentum" in experiment.config["Optimizer"]:
        reason = "OneCycleLR sets the momentum unless cycle_momentum is false"
        report_no_effect(experiment.task, experiment.config["Optimizer"], "momentum", reason)
    if warmup_length(schedule, span) >= trainer.total_steps:
        experiment.task.findings.warn(
            "long_warmup",
            f"{section.locate()}: the warm-up takes {warmup_length(schedule, span):g} steps and the run has "
            f"{trainer.total_steps}, so the rate never gets past it. Shorten it, or train longer.",
        )
    return schedule
