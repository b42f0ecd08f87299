"""The keys of the fixed sections, with their types and defaults. A component's keys are its signature."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from ..errors import UserError, suggest
from ..formats.versions import require_readable
from .components import checked_options
from .section import ReadOnlySection, Section

SECTIONS = (
    *("Global", "Architecture", "Optimizer", "LRScheduler", "Loss", "PostProcess", "Metric"),
    *("Train", "Eval", "Test", "Handlers"),
)
# OpenOCR writes these into a run's config.yml, or reads them only in other tools.
_INERT_SECTIONS = ("filename", "config", "local_rank", "eval")
INERT_GLOBALS = (
    *("infer_img", "save_res_path", "project_name", "run_name", "distributed", "save_batch_step", "backend"),
    *("onnx_model_path", "use_transformers", "vlm_ocr_config", "total_iter_steps", "resume_from_iter"),
)
MOST_CHARACTERS = 1_000_000
LABEL_KEYS = ("character_dict_path", "use_space_char", "max_text_length")


class _Keys:
    """The checked values of one section."""

    section: Section
    """Where they were written."""

    def error(self, message: str, key: str | None = None) -> UserError:
        return self.section.error(message, key)


K = TypeVar("K", bound=_Keys)


@dataclass(frozen=True)
class Global(_Keys):
    output_dir: str = "output"
    epoch_num: int = 10
    seed: int = 48
    device: str = "auto"
    use_amp: bool = False
    amp_dtype: Literal["bfloat16", "float16"] | None = None
    accumulation_steps: int = 1
    grad_clip_val: float | None = 0
    use_sync_bn: bool = False
    channels_last: bool = True
    compile: bool | Literal["reduce-overhead", "max-autotune"] = False
    deterministic: bool = False
    use_ema: bool = False
    all_ema: bool = True
    eval_batch_step: int | list[int] | None = None
    eval_epoch_step: int | list[int] | None = 1
    eval_at_start: bool = False
    save_epoch_step: int | list[int] | None = 1
    save_iter_step: int | list[int] | None = None
    print_batch_step: int = 50
    log_smooth_window: int = 20
    cal_metric_during_train: bool = False
    use_tensorboard: bool = True
    pretrained_model: str | None = None
    pretrained_dict_path: str | None = None
    checkpoints: str | None = None
    class_list_path: str | None = None
    character_dict_path: str | None = None
    use_space_char: bool = False
    max_text_length: int = 25
    right_to_left: bool | None = None
    encoding: str | None = None
    max_lost_share: float = 0.2
    trust_labels: bool = False
    task: str | None = None
    tag_separator: str | None = None
    feature_views: int | None = None
    feature_cache_dir: str | None = None


@dataclass(frozen=True)
class Loader(_Keys):
    batch_size_per_card: int = 64
    shuffle: bool = True
    drop_last: bool = False
    num_workers: int | None = None
    pin_memory: bool | None = None
    min_ratio: int = 1
    max_ratio: int = 10


@dataclass(frozen=True)
class Train(_Keys):
    dataset: Section | None = None
    loader: Loader = field(default_factory=Loader)
    sampler: Section | None = None


@dataclass(frozen=True)
class Eval(Train):
    split: float | None = None
    folds: int | None = None
    fold: int | str | None = None
    group_by: list[Literal["names", "pictures"]] | None = None
    sets: Section | None = None
    batch_norm: Literal["stored", "batch", "recalibrate"] = "stored"
    recalibration_batches: int = 100

    @property
    def uses_folds(self) -> bool:
        return self.folds is not None or self.fold is not None

    @property
    def holds_out(self) -> bool:
        """Whether its samples are a part of ``Train``."""
        return bool(self.split) or self.uses_folds

    @property
    def holding_key(self) -> str:
        return "split" if self.split else "folds" if self.fold is None else "fold"


@dataclass(frozen=True)
class Metric(_Keys):
    """The keys that every task has. A task's own are beside its scores."""

    main_indicator: str = "acc"
    mode: Literal["max", "min"] | None = None
    every_batches: int | None = None
    target_accuracy: float | None = None


class Config(ReadOnlySection):
    """A resolved config. The fixed sections are typed attributes; a component's section is read by its name."""

    def __init__(self, sections: Section) -> None:
        super().__init__(sections)
        self.settings = _typed(self["Global"], Global)
        self.train = _typed(self["Train"], Train)
        self.eval = _typed(self["Eval"], Eval)
        self.test = _typed(self["Test"], Train)
        self.metric = _typed(self["Metric"], Metric)
        if (self.metric.every_batches or 0) < 0:
            raise self.metric.error("must be at least 1, or null for never.", "every_batches")
        if self.metric.target_accuracy is not None and not 0 < self.metric.target_accuracy < 1:
            raise self.metric.error("must be above 0 and below 1.", "target_accuracy")

    @property
    def was_stored(self) -> bool:
        """Whether a run wrote it. It then spells out inherited and default values as if they had been asked for."""
        return "format_version" in self.origins or not self.trusted

    @property
    def file(self) -> Path | None:
        """The file that it was read from, if any."""
        path = Path(self.origin.rpartition(":")[0])
        return path if path.is_file() else None


def _typed(section: Section, schema: type[K]) -> K:
    values = checked_options(schema, section, {}, ignored=section.keys() - _keys_of(schema))
    values |= {key: section[key] for key in values if isinstance(section[key], dict | list)}  # the read-only ones
    if "loader" in values:
        values["loader"] = _typed(section["loader"], Loader)
    keys = schema(**values)
    object.__setattr__(keys, "section", section)
    return keys


def _keys_of(schema: Any) -> list[str]:
    return [key.name for key in fields(schema)]


_AT_LEAST = {
    **dict.fromkeys(("epoch_num", "accumulation_steps", "print_batch_step", "log_smooth_window", "max_text_length"), 1),
    **dict.fromkeys(("batch_size_per_card", "min_ratio", "max_ratio", "recalibration_batches"), 1),
    **dict.fromkeys(("num_workers", "grad_clip_val", "max_lost_share", "split"), 0),
    **{"folds": 2, "feature_views": 1},
}
_AT_MOST = {
    **{"max_lost_share": 1, "split": 0.99, "num_workers": 1024, "min_ratio": 256, "max_ratio": 256},
    **{"max_text_length": MOST_CHARACTERS, "batch_size_per_card": 10**15, "epoch_num": 10**15, "feature_views": 1000},
}


def resolve(draft: Section) -> Config:
    """Check the fixed sections, and fill in the defaults that are the same for every task."""
    config = draft.copy()
    _refuse_paddle(config)
    _check_sections(config)
    _hoist_label_keys(config)
    _fill(config["Global"], Global, INERT_GLOBALS)
    for name, schema in (("Train", Train), ("Eval", Eval), ("Test", Train)):
        loader = config[name].child("loader")
        loader.setdefault("shuffle", name == "Train")
        _fill(loader, Loader)
        if loader["min_ratio"] > loader["max_ratio"]:
            raise loader.error(f"must be at most max_ratio, which is {loader['max_ratio']}.", "min_ratio")
        _fill(config[name], schema)
    if config["Eval"]["split"] and names_data(config["Eval"]["dataset"]):
        raise config["Eval"].error("give either 'split' or a 'dataset' with its 'name'. More go under 'sets'.", "split")
    for key in ("folds", "fold"):
        if config["Eval"][key] is not None and (config["Eval"]["split"] or names_data(config["Eval"]["dataset"])):
            raise config["Eval"].error("folds take the place of 'split' or a 'dataset'. Remove one of the two.", key)
    config["Optimizer"].setdefault("name", "AdamW")
    config["Optimizer"].setdefault("lr", 1e-3)
    config["LRScheduler"].setdefault("name", "CosineAnnealingLR")
    return Config(config)


def _refuse_paddle(config: Section) -> None:
    """Its sections have our names, so the first complaint would be of some key."""
    architecture, settings = (
        part if isinstance(part := config.get(key), Section) else Section() for key in ("Architecture", "Global")
    )
    if architecture.keys() >= {"Backbone", "Head"} or settings.keys() >= {"use_gpu", "save_model_dir"}:
        raise config.error(
            "this is a PaddleOCR config, whose models need Paddle. To fine-tune a PP-OCR recogniser, run: "
            "ignite-cls init DATA --pretrained MODEL.onnx. See docs/fine-tuning.md."
        )


def _check_sections(config: Section) -> None:
    """Leaves every section there, in one order."""
    require_readable("config", config.pop("format_version", 1), config.locate("format_version"))
    for key in _INERT_SECTIONS:
        if not isinstance(config.get(key), Section):  # a mapping under 'eval' is a misspelt Eval
            config.pop(key, None)
    for key in config:
        if key not in SECTIONS:
            home = f"It belongs under Global, as Global.{key}." if key in _keys_of(Global) else None
            raise config.error(f"unknown section. {home or suggest(key, SECTIONS)}", key)
    for name in SECTIONS:
        config.child(name)
        config[name] = config.pop(name)


def _fill(section: Section, schema: type, inert: tuple[str, ...] = ()) -> None:
    values = vars(schema(**checked_options(schema, section, {}, inert)))
    for key, value in values.items():
        section.pop(key, None)  # so that every resolved config lists its keys in one order
        section[key] = value
        if value is not None and key in _AT_LEAST and not _AT_LEAST[key] <= value <= _AT_MOST.get(key, value):
            upper = f" and at most {_AT_MOST[key]:,}" if key in _AT_MOST else ""
            raise section.error(f"must be at least {_AT_LEAST[key]}{upper}, not {value}.", key)


def names_data(dataset: Section | None) -> bool:
    """False for a dataset section that only lists transforms."""
    return bool(dataset and dataset.keys() - {"transforms"})


Operation = tuple[str, Section]
"""A transform's name and its options."""


def operations_of(dataset: Any) -> Iterator[Operation]:
    """The name and options of each entry of a dataset's ``transforms``."""
    if isinstance(dataset, Section):
        yield from operations_in(dataset, "transforms")


def operations_in(section: Section, key: str) -> Iterator[Operation]:
    entries = section.get(key) or []
    for entry in entries if isinstance(entries, list) else [None]:
        if isinstance(entry, str):
            entry = Section.of(
                {entry: None}, section.origins.get(key, section.origin), section.key_path(key), section.trusts(key)
            )
        if isinstance(entry, Section) and isinstance(entry.get("name"), str):
            yield entry["name"], entry.without("name")
        elif isinstance(entry, Section) and len(entry) == 1:
            name = next(iter(entry))
            yield name, entry.copy().child(name)
        else:
            where = entry if isinstance(entry, Section) else section
            raise where.error("transforms are a list of '- Name: {options}', with the options indented below the name.")


def _hoist_label_keys(config: Section) -> None:
    """A Global key outranks a label op's own. Where Global is silent, the op's value becomes the global one."""
    settings, post_process = config["Global"], config["PostProcess"]
    datasets = (config[split].get("dataset") for split in ("Train", "Eval"))
    label_ops = [options for data in datasets for name, options in operations_of(data) if name.endswith("LabelEncode")]
    for section in (post_process, *label_ops):
        for key in LABEL_KEYS:
            if key in section and key not in settings:
                settings.put(key, section[key], section.origins.get(key))
    if post_process.get("name") == "ARLabelDecode":
        settings.setdefault("use_space_char", True)
