"""Fill in a recogniser's transforms from what the config lists, and fit them to the encoder."""

from __future__ import annotations

from collections.abc import Callable

from ...config.schema import Config, Operation, Train
from ...config.section import Section
from ...data.sources.catalogue import MULTI_SIZE, RATIO_OPTIONS
from ...data.transforms.catalogue import build_operation
from ...images.catalogue import DECODERS, TEXT_RESIZES
from ...images.text_resize import RatioResize, Size
from ...support.findings import Findings
from ..planning import (
    Plan,
    completed,
    default_decoder,
    first_position,
    listed_operations,
    named,
    operation,
    warn_of_colour_order,
    without_augmentation,
)

NearestSize = Callable[[int, int], Size]


def plan_recognition(
    config: Config,
    nearest_size: NearestSize,
    for_testing_only: bool,
    findings: Findings,
    defaults: tuple[Operation, Operation] | None = None,
) -> Plan:
    """``defaults`` are the decoder and the resize that the model's weights expect, where they are known."""
    normalize = operation("Normalize", mean=[0.5], std=[0.5])
    stretching = operation("RecTVResize", image_shape=list(nearest_size(32, 128)), padding=False)
    decoder, default = defaults or (default_decoder(config["Architecture"]), stretching)
    training = _with_resize(listed_operations(config.train) or [], config.train, default, nearest_size, findings)
    training = completed(training, decoder, normalize)
    resize_name, resize_options = named(training, TEXT_RESIZES)[0]
    inherited = (resize_name, resize_options.without("jitter"))
    listed = listed_operations(config.eval)
    if listed is None:
        listed = [entry for entry in without_augmentation(training, findings) if entry[0] not in TEXT_RESIZES]
    evaluation = _with_resize(listed, config.eval, inherited, nearest_size, findings)
    evaluation = completed(evaluation, training[0], named(training, ["Normalize"])[0])
    if not for_testing_only:
        warn_of_colour_order(training, evaluation, findings)
    return Plan(training, evaluation)


def _with_resize(
    listed: list[Operation], split: Train, default: Operation, nearest_size: NearestSize, findings: Findings
) -> list[Operation]:
    if not named(listed, [*TEXT_RESIZES, "Resize"]):
        end = first_position(listed, ["Normalize"])
        listed = [*listed[:end], _ratio_resize(split, listed) or default, *listed[end:]]
    fitted = []
    for name, options in listed:
        if name == "Resize":
            raise options.error("a recogniser is resized by RecTVResize: {image_shape: [height, width]}.")
        fitted.append(_fitted((name, options), nearest_size, findings) if name in TEXT_RESIZES else (name, options))
    return fitted


def _ratio_resize(split: Train, listed: list[Operation]) -> Operation | None:
    dataset = split.dataset or Section()
    is_multi_size = dataset.get("name") in MULTI_SIZE
    if not is_multi_size and (split.sampler or Section()).get("name") != "RatioSampler":
        return None
    options = dataset.without(*(key for key in dataset if key not in RATIO_OPTIONS or not is_multi_size))
    options.setdefault("padding", is_multi_size)
    on_arrays = [name for name, _ in named(listed, DECODERS)] == ["DecodeImage"]
    options["interpolation"] = MULTI_SIZE.get(dataset.get("name", ""), "bilinear" if on_arrays else "bicubic")
    if dataset.get("name") == "RatioDataSet":
        options["base_h"] = 32
    options.update(min_ratio=split.loader.min_ratio, max_ratio=split.loader.max_ratio)
    if split.section.path == "Train":
        options["jitter"] = True
    return "RatioResize", options


def _fitted(entry: Operation, nearest_size: NearestSize, findings: Findings) -> Operation:
    """The same resize if the encoder takes all of its sizes, and otherwise the nearest one that it does."""
    name, options = entry
    resize = build_operation(name, options)
    sizes = [resize.output_size(ratio, 1) for ratio in (1, 2, 3, 4, 5, 1000)]
    taken = [nearest_size(*size) for size in sizes]
    if taken == sizes:
        return entry
    is_width_bound = nearest_size(1, 10**6)[1] != 10**6
    if is_width_bound or name not in ("RatioResize", "RecDynamicResize", "LineResize"):
        shape, kind = list(taken[-1]), "RecTVResize" if resize.interpolation == "bicubic" else "SVTRResize"
        fitted = operation(kind, image_shape=shape, padding=resize.padding and not isinstance(resize, RatioResize))
        wording = f"{shape[0]} x {shape[1]}"
    else:
        height, changed = taken[0][0], options.copy()
        if isinstance(resize, RatioResize):
            changed.update(base_shape=[[width, height] for width, _ in resize.base_shape], base_h=height)
        elif name == "LineResize":
            changed["height"] = height
        else:
            changed["image_shape"] = list(taken[0])
        fitted, wording = (name, changed), f"a height of {height}"
    findings.warn("resized_to_fit", f"The encoder takes only some input sizes, so images are resized to {wording}.")
    return fitted
