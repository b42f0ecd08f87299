"""Image models of the transformers library, by their Hugging Face name or from a folder."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UserError, first_line, import_extra
from .fast_linear import use_fast_linear

_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # as Pillow numbers them


def hub_name(name: str) -> str:
    return os.path.expanduser(name.removeprefix("hf:"))


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """The library, without its progress bars and its reports on heads. Whatever it raises becomes a ``UserError``."""
    transformers = import_extra("transformers", "hf")
    log = transformers.utils.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield transformers
    except UserError:
        raise
    except Exception as error:  # each HTTP client and each model has its own types
        raise UserError(
            f"{name} cannot be loaded ({first_line(error)}). Check the name, or download it and give hf:FOLDER."
        ) from None
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()


def describe_hub_model(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Its config, with these options in it, and how it expects its images."""
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(hub_name(name), trust_remote_code=False)
        if unknown := [key for key in options if not hasattr(config, key)]:
            raise UserError(f"{name} has no option '{unknown[0]}'. Remove it.")
        config.update(dict(options))
        processing: dict[str, Any] = {}
        with suppress(OSError):  # a folder may hold the model alone
            processing, _ = transformers.ImageProcessingMixin.get_image_processor_dict(hub_name(name))
    described = json.loads(config.to_json_string(use_diff=False))
    for key in ("id2label", "label2id", "_name_or_path"):
        described.pop(key, None)
    return {"name": name, "config": described, "input": _input_of(processing, described.get("image_size"))}


def _input_of(processing: Mapping[str, Any], image_size: Any) -> dict[str, Any]:
    """Those fields of ``InputDefaults`` that the model's files state."""

    def side(size: Any) -> Any:
        return size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size

    scaled = side(processing.get("size"))
    cropped = side(processing.get("crop_size")) if processing.get("do_center_crop") else None
    stated = {
        "size": cropped or scaled or (image_size[0] if isinstance(image_size, list) else image_size),
        "crop_share": cropped / scaled if cropped and scaled else processing.get("crop_pct", 1.0),
        "interpolation": _RESAMPLING.get(processing.get("resample", 2)),
        "mean": processing.get("image_mean") if processing.get("do_normalize", True) else [0.0],
        "std": processing.get("image_std") if processing.get("do_normalize", True) else [1.0],
    }
    return {key: value for key, value in stated.items() if value is not None}


def _auto_class(transformers: Any, config: Any) -> Any:
    has_head = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    return transformers.AutoModelForImageClassification if has_head else transformers.AutoModel


def _remove_heads(backbone: Any) -> list[nn.Linear]:
    """In place. The model's logits are then the features that its makers classify from."""
    if backbone.base_model is backbone:
        return []
    inner = set(backbone.base_model.modules())
    layers = {name: m for name, m in backbone.named_modules() if isinstance(m, nn.Linear) and m not in inner}
    heads = {name: layer for name, layer in layers.items() if layer.out_features == backbone.config.num_labels}
    for name in heads:
        backbone.set_submodule(name, nn.Identity())
    return list(heads.values())


class HubClassifier(nn.Module):
    """``backbone`` gives one vector for an image, and ``head`` the logits."""

    no_decay_words = ("position_embeddings", "cls_token", "register_tokens")

    def __init__(self, network: Mapping[str, Any], num_classes: int) -> None:
        super().__init__()
        self.network, settings = network, dict(network["config"])
        if _asks_for_code(settings):
            raise ValueError("its config names a kernel or a backbone to fetch")
        with loading(network["name"]) as transformers:
            config = transformers.AutoConfig.for_model(settings.pop("model_type"), **settings)
            self.backbone = _auto_class(transformers, config).from_config(config, dtype=torch.float32)
            heads = _remove_heads(self.backbone)
            if self.backbone.main_input_name != "pixel_values":
                raise UserError(f"{network['name']} does not take images. Name an image model.")
            takes = {**_parameters(self.backbone), **_parameters(self.backbone.base_model)}
            self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
            self.head = nn.Linear(heads[0].in_features if heads else self._width(), num_classes)
        use_fast_linear(self.backbone)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    @torch.no_grad()
    def _width(self) -> int:
        size = self.network["input"].get("size", 224)
        self.backbone.eval()
        width = self._features(torch.zeros(1, 3, size, size)).shape[1]
        self.backbone.train()
        return width

    def _features(self, images: Tensor) -> Tensor:
        outputs = self.backbone(pixel_values=images, return_dict=True, **self._options)
        for name in ("logits", "pooler_output"):
            if outputs.get(name) is not None:
                return outputs[name].flatten(1)
        hidden = outputs.last_hidden_state
        return hidden.mean(dim=(2, 3) if hidden.ndim == 4 else 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self._features(images))


def _parameters(module: nn.Module) -> Mapping[str, Any]:
    return inspect.signature(module.forward).parameters


def _asks_for_code(settings: Mapping[str, Any]) -> bool:
    """An implementation such as 'owner/kernel' is downloaded and run."""
    return any(
        _asks_for_code(value)
        if isinstance(value, dict)
        else bool(value) and (key in ("backbone", "model_args") or ("implementation" in key and "/" in str(value)))
        for key, value in settings.items()
    )


def hub_weights(name: str) -> dict[str, Tensor]:
    """As ``HubClassifier`` names them. A published head comes along, with its own classes."""
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(hub_name(name), trust_remote_code=False)
        options = {"dtype": torch.float32, "trust_remote_code": False, "output_loading_info": True}
        backbone, report = _auto_class(transformers, config).from_pretrained(hub_name(name), **options)
    missing = set(report["missing_keys"])
    with_heads = set(backbone.state_dict())
    heads = _remove_heads(backbone)
    weights = {f"backbone.{key}": value for key, value in backbone.state_dict().items() if key not in missing}
    if len(heads) == 1 and not missing & (with_heads - set(backbone.state_dict())):
        weights |= {f"head.{key}": value for key, value in heads[0].state_dict().items()}
    return weights
