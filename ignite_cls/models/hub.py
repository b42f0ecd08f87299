"""Image models of the transformers library, by their Hugging Face name or from a folder."""

from __future__ import annotations

import inspect
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UserError, first_line, import_extra, listed
from .fast_linear import use_fast_linear
from .features import pooled
from .hub_access import cached_if_unreachable
from .hub_inputs import inputs_of, inputs_of_timm

_HARMLESS_IF_MISSING = re.compile(r"num_batches_tracked|mask_token|(pooler\.layernorm|fc_norm)\.")
"""Unused, or a final norm that pretraining lacks, and that starts as the identity."""


def hub_name(name: str) -> str:
    return os.path.expanduser(name.removeprefix("hf:"))


@contextmanager
def loading(name: str, may_fetch: bool = True) -> Iterator[Any]:
    """The library, without its progress bars and its reports on heads. Whatever it raises becomes a ``UserError``."""
    transformers = import_extra("transformers", "hf")
    log = transformers.utils.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with cached_if_unreachable(is_local=not may_fetch or hub_name(name).startswith((".", "/")) or _is_folder(name)):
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


def _is_folder(name: str) -> bool:
    return os.path.isdir(hub_name(name))


def describe_hub_model(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Its config, with these options in it, and how it expects its images."""
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(hub_name(name), trust_remote_code=False)
        if unknown := [key for key in options if not hasattr(config, key)]:
            raise UserError(f"{name} has no option '{unknown[0]}'. Remove it.")
        config.update({"mask_ratio": 0.0} if hasattr(config, "mask_ratio") else {})  # ViT-MAE would hide patches
        config.update(dict(options))
        inputs, is_reversed = _inputs(transformers, name, config)
    described = json.loads(config.to_json_string(use_diff=False))
    for key in ("id2label", "label2id", "_name_or_path"):
        described.pop(key, None)
    public_name = f"hf:{os.path.basename(hub_name(name))}" if _is_folder(name) else name
    return {"name": public_name, "config": described, "input": inputs, "reverses_channels": is_reversed}


def _inputs(transformers: Any, name: str, config: Any) -> tuple[dict[str, Any], bool]:
    if published := getattr(config, "pretrained_cfg", None):
        return inputs_of_timm(published), False
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(hub_name(name), trust_remote_code=False)
    except OSError:  # a folder may hold the model alone
        size = getattr(getattr(config, "vision_config", config), "image_size", None)
        sizing = {"size": size[0] if isinstance(size, list | tuple) else size} if size else {}
        return sizing | {"crop_share": 1.0}, False
    return inputs_of(processor)


def _auto_class(transformers: Any, config: Any) -> Any:
    has_head = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    return transformers.AutoModelForImageClassification if has_head else transformers.AutoModel


def _remove_heads(backbone: Any, version: int = 2) -> list[nn.Linear]:
    """In place. The model's logits are then the features that its makers classify from.

    Version 1 of a network left the head in a model that has no base model apart from itself, such as CLIP's.
    """
    if backbone.base_model is backbone and version == 1:
        return []
    if (wrapped := getattr(backbone, "timm_model", None)) is not None and version > 1:
        head = wrapped.get_classifier()
        wrapped.reset_classifier(0)
        return [head] if isinstance(head, nn.Linear) else []
    if backbone.base_model is backbone:
        inner = {layer for name, layer in backbone.named_modules() if name != "classifier"}
    else:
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
        with loading(network["name"], may_fetch=False) as transformers:
            config = transformers.AutoConfig.for_model(settings.pop("model_type"), **settings)
            self.backbone = _auto_class(transformers, config).from_config(config, dtype=torch.float32)
            heads = _remove_heads(self.backbone, network["version"])
            if self.backbone.main_input_name != "pixel_values":
                raise UserError(f"{network['name']} does not take images. Name an image model.")
            takes = {**_parameters(self.backbone), **_parameters(self.backbone.base_model)}
            self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
            self._shuffles_patches = "noise" in takes
            self.head = nn.Linear(heads[0].in_features if heads else self._width(), num_classes)
        use_fast_linear(self.backbone)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    @torch.no_grad()
    def _width(self) -> int:
        size = self.network["input"].get("size", 224)
        self.backbone.eval()
        width = self._features(torch.zeros(1, 3, *(size if isinstance(size, list) else [size, size]))).shape[1]
        self.backbone.train()
        return width

    def _features(self, images: Tensor) -> Tensor:
        return _features_in(self._outputs(images))

    def states_and_features(self, images: Tensor) -> tuple[Sequence[Tensor], Tensor]:
        """The embedding and the output of each block or stage, and what the head takes."""
        outputs = self._outputs(images, output_hidden_states=True)
        return outputs.hidden_states, _features_in(outputs)

    def _outputs(self, images: Tensor, **options: Any) -> Any:
        images = images.flip(1) if self.network.get("reverses_channels") else images
        options |= self._options
        if self._shuffles_patches:  # it sorts them by this, and would draw it at random
            side = self.backbone.config.patch_size
            places = torch.arange((images.shape[2] // side) * (images.shape[3] // side), device=images.device)
            options["noise"] = places.float().expand(images.shape[0], -1)
        return self.backbone(pixel_values=images, return_dict=True, **options)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self._features(images))


def _features_in(outputs: Any) -> Tensor:
    for name in ("logits", "pooler_output"):
        if outputs.get(name) is not None:
            return outputs[name].flatten(1)
    return pooled(outputs.last_hidden_state)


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
    if lacking := [key for key in backbone.state_dict() if key in missing and not _HARMLESS_IF_MISSING.search(key)]:
        raise UserError(
            f"{name} lacks {len(lacking):,} of its model's weights, which would start at random: {listed(lacking, 3)}. "
            "Download it again, or name another model."
        )
    weights = {f"backbone.{key}": value for key, value in backbone.state_dict().items() if key not in missing}
    if len(heads) == 1 and not missing & (with_heads - set(backbone.state_dict())):
        weights |= {f"head.{key}": value for key, value in heads[0].state_dict().items()}
    return weights
