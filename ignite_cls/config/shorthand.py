"""Which handlers a config asks for: those that ``Global`` keys stand for, changed by the ``Handlers`` section."""

from __future__ import annotations

from typing import Any

from ..errors import suggest
from .schema import Config
from .section import Section

BUILT_IN = {
    "skipped": "SkippedSamples",
    "freeze": "Freeze",
    "mixup": "Mixup",
    "features": "FrozenFeatures",
    "linear_head": "LinearHead",
    "schedule": "LRSchedule",
    "guard": "NonFiniteGuard",
    "clip": "GradientClip",
    "ema": "ModelEMA",
    "training_metric": "TrainingMetric",
    "evaluation": "Evaluation",
    "against_start": "AgainstStart",
    "rehearsal": "Rehearsal",
    "cross_fitting": "CrossFitting",
    "novelty": "DescribeFeatures",
    "early_stopping": "EarlyStopping",
    "time_limit": "TimeLimit",
    "signals": "StopOnSignal",
    "progress": "Progress",
    "metrics_file": "MetricsFile",
    "tensorboard": "TensorBoard",
    "summary": "RunSummary",
    "checkpoint": "ModelCheckpoint",
}


def handler_sections(config: Config, has_evaluation: bool) -> dict[str, Section]:
    """Each handler's ``name`` and options, under the name that its state is saved by."""
    given = config["Handlers"]
    wanted = {
        key: Section.of(options, config["Global"].origin, f"Handlers.{key}")
        for key, options in _implied(config, has_evaluation or cross_validates(config)).items()
        if options is not None
    }
    for key, options in given.items():
        if key not in BUILT_IN and not (isinstance(options, Section) and "name" in options):
            if options is None and not suggest(key, BUILT_IN).startswith("Did"):
                continue  # removes a handler that a base config added
            raise given.error(f"unknown handler. {suggest(key, BUILT_IN)} A handler of your own needs a 'name'.", key)
        if options is None or options is False:
            wanted.pop(key, None)
            continue
        section = given.child(key).copy() if options is not True else _without_options(given, key)
        if section.get("name", BUILT_IN.get(key)) == BUILT_IN.get(key):
            for option, value in wanted.get(key, {}).items():
                if not (option == "last_share" and "start_step" in section):
                    section.setdefault(option, value)
        wanted[key] = section
    for key, section in wanted.items():
        section.setdefault("name", BUILT_IN.get(key))
    return wanted


def cross_validates(config: Config) -> bool:
    """Whether the run can score its own training samples, by leaving out each group."""
    return config["Handlers"].get("linear_head") not in (None, False)


def _without_options(given: Section, key: str) -> Section:
    return Section(given.key_path(key), given.origins.get(key, given.origin))


def _implied(config: Config, has_evaluation: bool) -> dict[str, dict[str, Any] | None]:
    settings = config.settings
    logging = {"every": settings.print_batch_step, "window": settings.log_smooth_window}
    evaluation = {
        "every_steps": settings.eval_batch_step or None,
        "every_epochs": settings.eval_epoch_step or None,
        "at_start": settings.eval_at_start,
    }
    saves = {"every_epochs": settings.save_epoch_step or None, "every_steps": _multiples(settings.save_iter_step)}
    average = {"decay": None, "last_share": 0.1, "loss_gate": not settings.all_ema}
    return {
        "skipped": {},
        "schedule": {"interval": config["LRScheduler"].get("interval", "batch")},
        "guard": {},
        "clip": {"max_norm": settings.grad_clip_val} if settings.grad_clip_val else None,
        "ema": average if settings.use_ema else None,
        "training_metric": {} if settings.cal_metric_during_train else None,
        "evaluation": evaluation if has_evaluation else None,
        "against_start": {} if has_evaluation and settings.eval_at_start else None,
        "rehearsal": {} if _keeps_a_general_reader(config) else None,
        "cross_fitting": {} if has_evaluation else None,
        "features": {} if settings.feature_views else None,
        "signals": {},
        "progress": logging,
        "metrics_file": logging,
        "tensorboard": logging if settings.use_tensorboard else None,
        "summary": {},
        "checkpoint": saves,
    }


def _keeps_a_general_reader(config: Config) -> bool:
    """Whether a recogniser comes whole with its weights, and nothing narrows down what it is to read."""
    architecture, decoding = config["Architecture"], config["PostProcess"]
    is_narrowed = config.settings.character_dict_path or decoding.get("pattern") or decoding.get("lexicon")
    return "Decoder" in architecture and not architecture.get("Encoder") and not is_narrowed


def _multiples(trigger: int | list[int] | None) -> int | list[int] | None:
    """``save_iter_step`` fires at the multiples of ``every`` past ``start``, unlike the other triggers."""
    if isinstance(trigger, list) and len(trigger) == 2 and trigger[1] > 0:
        return [trigger[0] - trigger[0] % trigger[1], trigger[1]]
    return trigger or None
