"""Classifiers by name: ``small_cnn``, ``torchvision:NAME``, ``timm:NAME``, ``hf:NAME`` or an import path."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from ..config.components import construct, find
from ..config.section import Section, to_plain
from ..errors import UserError, first_line, import_extra, suggest
from .hub import HubClassifier, describe_hub_model, hub_weights
from .hub_access import cached_if_unreachable
from .networks import build_network, new_network
from .small_cnn import SmallCNN
from .timm_hub import describe_timm_model

_OWN_KEYS = ("name", "pretrained", "input_size", "num_classes", "in_channels", "model_type", "algorithm")
_LOAD_FILES = ("checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir", "weights")
_WITH_AUXILIARY_HEADS = ("inception_v3", "googlenet")


@dataclass(frozen=True)
class InputDefaults:
    """How a model expects its images, where the config does not say."""

    size: int | tuple[int, int] = 224
    crop_share: float = 0.875
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop_mode: str = "center"
    """As timm names them: ``squash`` gives up the aspect ratio, and ``border`` pads."""


def build_classifier(architecture: Section, num_classes: int) -> nn.Module:
    """With fresh weights."""
    library, _, name = str(architecture["name"]).partition(":")
    options, channels = architecture.without(*_OWN_KEYS), architecture.get("in_channels", 3)
    if type(channels) is not int or channels not in (1, 3) or (channels == 1 and library in ("torchvision", "hf")):
        raise architecture.error("must be 3, or 1 for a model that is not torchvision's or hf's.", "in_channels")
    if library == "hf":
        return _hub_classifier(architecture, num_classes)
    if library not in ("timm", "torchvision"):
        factory = find(architecture, {"small_cnn": SmallCNN}, "classifier (try timm:NAME, torchvision:NAME or hf:NAME)")
        options.put("num_classes", num_classes)
        return construct(factory, options, {"in_channels": channels})
    # A second colon, as in timm:hf-hub:OWNER/NAME, makes timm fetch the model's description.
    outside = [key for key in ("name" if ":" in name else "", *_LOAD_FILES) if key in architecture]
    if refused := [key for key in outside if not architecture.trusts(key)]:
        message = "this would fetch or load another file. If you trust the model, pass --trust-code."
        raise architecture.error(message, refused[0])
    source = _timm(architecture) if library == "timm" else _torchvision(architecture)
    try:
        if library == "timm" and ":" in name:
            return build_network(new_network("timm", describe_timm_model(name)), architecture, num_classes)
        if library == "timm":
            return _timm_model(architecture, num_classes=num_classes)
        defaults: dict[str, Any] = {}
        if name in _WITH_AUXILIARY_HEADS:  # their published weights expect the input to be rescaled
            defaults = {"init_weights": True, "transform_input": architecture.get("pretrained") is True}
        if name.startswith("vit_"):  # its position table is made for one size
            size = architecture.get("input_size") or source.get_model_weights(name).DEFAULT.transforms().crop_size
            defaults = {"image_size": size if isinstance(size, int) else size[0]}
        return source.get_model(name, num_classes=num_classes, **defaults | to_plain(options))
    except Exception as error:  # the libraries refuse a bad option, or fail to fetch a config, with any type
        raise architecture.error(f"{architecture['name']} cannot be built: {first_line(error)}.") from None


def rescales_input(architecture: Section, checkpoint: Mapping[str, Any]) -> bool:
    """Whether these weights need torchvision's ``transform_input``, as the published ones of two models do."""
    if architecture.get("name") not in [f"torchvision:{name}" for name in _WITH_AUXILIARY_HEADS]:
        return False
    if "transform_input" in architecture or "task" not in checkpoint:
        return "transform_input" not in architecture
    trained_as = checkpoint["config"]["Architecture"]
    return bool(
        checkpoint["task"].get("transform_input")
        or trained_as.get("transform_input", trained_as.get("pretrained") is True)
    )


def _hub_classifier(architecture: Section, num_classes: int) -> nn.Module:
    if not architecture.trusts("name"):
        raise architecture.error("this would fetch a model. If you trust the file, pass --trust-code.", "name")
    try:
        described = describe_hub_model(architecture["name"], to_plain(architecture.without(*_OWN_KEYS)))
    except UserError as error:
        raise architecture.error(str(error), "name") from None
    return build_network(new_network("transformers", described), architecture, num_classes)


def _timm_model(architecture: Section, **more: Any) -> nn.Module:
    timm, name = _timm(architecture), architecture["name"].partition(":")[2]
    options = to_plain(architecture.without(*_OWN_KEYS)) | {"in_chans": architecture.get("in_channels", 3)} | more
    published = timm.models.get_pretrained_cfg(name) if ":" not in name else None
    # A model with a position table is built for one size, unless it is told to stretch that table.
    if (
        published
        and published.fixed_input_size
        and architecture.get("input_size")
        and not options.get("dynamic_img_size")
    ):
        with suppress(TypeError):  # it has no such option
            return timm.create_model(name, **{"img_size": architecture["input_size"]} | options)
    return timm.create_model(name, **options)


def _timm(architecture: Section) -> Any:
    timm = import_extra("timm", "timm")
    name = architecture["name"].partition(":")[2]
    if ":" not in name and not timm.is_model(name):
        hint = suggest(name, timm.list_models())
        raise architecture.error(f"timm has no model '{name}'. {hint}", "name")
    return timm


def _torchvision(architecture: Section) -> Any:
    from torchvision import models

    name, known = architecture["name"].partition(":")[2], models.list_models(models)
    if name not in known:
        raise architecture.error(f"torchvision has no classifier '{name}'. {suggest(name, known)}", "name")
    return models


def published_weights(architecture: Section) -> dict[str, Tensor]:
    """The weights that the model's library publishes for it, with their own classes."""
    library, _, name = architecture.get("name", "").partition(":")
    if library == "hf" and architecture.trusts("name"):
        try:
            return hub_weights(architecture["name"])
        except UserError as error:
            raise architecture.error(str(error), "name") from None
    if library not in ("timm", "torchvision"):
        raise architecture.error(
            f"{architecture.get('name', 'this model')} has no published weights. Give the path of a file.", "pretrained"
        )
    source = _timm(architecture) if library == "timm" else _torchvision(architecture)
    try:
        if library == "timm":
            with cached_if_unreachable(is_local=name.startswith("local-dir:")):
                model = _timm_model(architecture, pretrained=True)
        else:
            model = source.get_model(name, weights="DEFAULT")
    except Exception as error:  # each HTTP client has its own types
        raise architecture.error(
            f"the weights of {architecture['name']} could not be fetched ({str(error).strip().splitlines()[0]}). "
            "Download them elsewhere and give the file's path here.",
            "pretrained",
        ) from None
    return model.state_dict()


def input_defaults(architecture: Section, model: nn.Module, for_testing_only: bool) -> InputDefaults:
    """``for_testing_only`` selects the larger size at which timm reports many of its models."""
    library, _, name = str(architecture.get("name")).partition(":")
    if isinstance(model, HubClassifier):
        stated = dict(model.network["input"])
        defaults = InputDefaults(**{key: tuple(x) if isinstance(x, list) else x for key, x in stated.items()})  # type: ignore[arg-type]
    elif published := getattr(model, "pretrained_cfg", None):
        tested = {
            key.removeprefix("test_"): value for key, value in published.items() if key.startswith("test_") and value
        }
        used: dict[str, Any] = {"crop_pct": 0.875, "crop_mode": "center"} | {
            key: value for key, value in published.items() if value
        }
        used |= tested if for_testing_only else {}
        size = architecture.get("img_size") or tuple(used["input_size"][-2:])
        defaults = InputDefaults(
            size, *(used[key] for key in ("crop_pct", "interpolation", "mean", "std", "crop_mode"))
        )
    elif library == "torchvision":
        preset = _torchvision(architecture).get_model_weights(name).DEFAULT.transforms()
        size = preset.crop_size[0]
        defaults = InputDefaults(
            size, size / preset.resize_size[0], preset.interpolation.value, preset.mean, preset.std
        )
    else:
        defaults = InputDefaults(size=64 if library == "small_cnn" else 224)
    if architecture.get("in_channels", 3) == 1 != len(defaults.mean):
        return replace(defaults, mean=(round(sum(defaults.mean) / 3, 4),), std=(round(sum(defaults.std) / 3, 4),))
    return defaults
