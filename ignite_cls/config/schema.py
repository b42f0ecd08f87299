"""The keys of the fixed sections, with their types and defaults. A component's keys are its signature."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal

from ..errors import suggest
from .components import checked_options, is_import_path
from .section import Section

SECTIONS = (
    *("Global", "Architecture", "Optimizer", "LRScheduler", "Loss", "PostProcess", "Metric"),
    *("Train", "Eval", "Test", "Handlers"),
)
CONFIG_VERSION = 1
# OpenOCR writes these into a run's config.yml, or reads them only in other tools.
_INERT_SECTIONS = ("filename", "config", "local_rank", "eval")
INERT_GLOBALS = (
    *("infer_img", "save_res_path", "project_name", "run_name", "distributed", "save_batch_step", "backend"),
    *("onnx_model_path", "use_transformers", "vlm_ocr_config", "total_iter_steps", "resume_from_iter"),
)
LABEL_KEYS = ("character_dict_path", "use_space_char", "max_text_length")


@dataclass
class Global:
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
    compile: bool = False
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


@dataclass
class Loader:
    batch_size_per_card: int = 64
    shuffle: bool = True
    drop_last: bool = False
    num_workers: int | None = None
    pin_memory: bool | None = None
    min_ratio: int = 1
    max_ratio: int = 10


@dataclass
class Train:
    dataset: Section | None = None
    loader: Section | None = None
    sampler: Section | None = None


@dataclass
class Eval(Train):
    split: float | None = None
    sets: Section | None = None
    batch_norm: Literal["stored", "batch", "recalibrate"] = "stored"
    recalibration_batches: int = 100


_AT_LEAST = {
    **dict.fromkeys(("epoch_num", "accumulation_steps", "print_batch_step", "log_smooth_window", "max_text_length"), 1),
    **dict.fromkeys(("batch_size_per_card", "min_ratio", "max_ratio", "recalibration_batches"), 1),
    **dict.fromkeys(("num_workers", "grad_clip_val", "max_lost_share", "split"), 0),
}
_AT_MOST = {"max_lost_share": 1, "split": 0.99}


def resolve(config: Section) -> Section:
    """Check the fixed sections and fill in their defaults, in place."""
    version = config.pop("format_version", CONFIG_VERSION)
    if not isinstance(version, int) or version > CONFIG_VERSION:
        raise config.error(f"this release reads configs up to version {CONFIG_VERSION}. Upgrade it.", "format_version")
    for key in _INERT_SECTIONS:
        if not isinstance(config.get(key), Section):  # a mapping under 'eval' is a misspelt Eval
            config.pop(key, None)
    for key in config:
        if key not in SECTIONS:
            home = f"It belongs under Global, as Global.{key}." if key in Global.__annotations__ else None
            raise config.error(f"unknown section. {home or suggest(key, SECTIONS)}", key)
    for name in SECTIONS:
        config.child(name)
    if not config["Architecture"].get("name") and not config["Architecture"].get("Encoder"):
        raise config.error(
            "needs a 'name' for a classifier, such as small_cnn, or an 'Encoder' for a recogniser.", "Architecture"
        )
    _hoist_label_keys(config)
    _fill(config["Global"], Global, INERT_GLOBALS)
    for name, schema in (("Train", Train), ("Eval", Eval), ("Test", Train)):
        _fill(config[name], schema)
        if name != "Train":
            config[name].child("loader").setdefault("shuffle", False)
        _fill(config[name].child("loader"), Loader)
    if config["Eval"]["split"] and (config["Eval"]["dataset"] or {}).keys() - {"transforms"}:
        raise config["Eval"].error("give either 'split' or a 'dataset' with its 'name'. More go under 'sets'.", "split")
    config["Optimizer"].setdefault("name", "AdamW")
    config["Optimizer"].setdefault("lr", 1e-3)
    config["LRScheduler"].setdefault("name", "CosineAnnealingLR")
    config["Metric"].setdefault("main_indicator", "acc")
    _name_default_components(config)
    for name in SECTIONS:
        config[name] = config.pop(name)
    return config


def label_scheme(config: Section) -> str:
    """``CTC``, ``AR`` or ``GTC``. For an imported decoder, the post-processor's name tells."""
    decoder = config["Architecture"]["Decoder"]
    if is_import_path(str(decoder["name"])):
        return {"ARLabelDecode": "AR", "GTCLabelDecode": "GTC"}.get(config["PostProcess"].get("name"), "CTC")
    return "AR" if decoder["name"] == "NRTRDecoder" else "GTC" if decoder.get("infer_gtc") else "CTC"


def _name_default_components(config: Section) -> None:
    if config["Architecture"].get("Encoder"):
        config["Architecture"].child("Decoder").setdefault("name", "CTCDecoder")
        config["PostProcess"].setdefault("name", f"{label_scheme(config)}LabelDecode")
        config["Loss"].setdefault("name", f"{label_scheme(config)}Loss")
    else:
        config["Loss"].setdefault("name", "CrossEntropyLoss")


def _fill(section: Section, schema: type, inert: tuple[str, ...] = ()) -> None:
    values = vars(schema(**checked_options(schema, section, {}, inert)))
    for field in fields(schema):
        key, value = field.name, values[field.name]
        section.pop(key, None)  # so that every resolved config lists its keys in one order
        section[key] = value
        if value is not None and key in _AT_LEAST and not _AT_LEAST[key] <= value <= _AT_MOST.get(key, value):
            upper = f" and at most {_AT_MOST[key]}" if key in _AT_MOST else ""
            raise section.error(f"must be at least {_AT_LEAST[key]}{upper}, not {value}.", key)


def operations_of(dataset: Any) -> Iterator[tuple[str, Section]]:
    """The name and options of each entry of a dataset's ``transforms``."""
    if isinstance(dataset, Section):
        yield from operations_in(dataset, "transforms")


def operations_in(section: Section, key: str) -> Iterator[tuple[str, Section]]:
    entries = section.get(key) or []
    for entry in entries if isinstance(entries, list) else [None]:
        if isinstance(entry, str):
            entry = Section.of(
                {entry: None}, section.origins.get(key, section.origin), section.key_path(key), section.trusted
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
