"""timm models that are described outside timm, such as ``timm:hf-hub:OWNER/NAME``."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from torch import nn

from ..errors import import_extra
from .hub_access import cached_if_unreachable

_INPUT_KEYS = (
    "input_size test_input_size fixed_input_size crop_pct test_crop_pct crop_mode interpolation mean std".split()
)
_LOADING_KEYS = ("pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path", "cache_dir")


def describe_timm_model(name: str) -> dict[str, Any]:
    """All that rebuilds it, so that a model file need not fetch that again."""
    models = import_extra("timm", "timm").models
    source, location = models.parse_model_name(name)
    read = models.load_model_config_from_hf if source == "hf-hub" else models._hub.load_model_config_from_path
    if source is None:  # one of timm's own
        own = models.get_pretrained_cfg(name)
        published, architecture, arguments = own.to_dict() if own else {}, name, None
    else:
        with cached_if_unreachable(is_local=source != "hf-hub"):
            published, architecture, arguments = read(location)
    inputs = {key: published[key] for key in _INPUT_KEYS if key in published}
    return json.loads(json.dumps({"architecture": architecture, "arguments": arguments or {}, "input": inputs}))


def build_timm_model(network: Mapping[str, Any], options: Mapping[str, Any], num_classes: int) -> nn.Module:
    """With fresh weights. It fetches and reads nothing."""
    if ":" in network["architecture"]:
        raise ValueError("it names a model outside timm")
    arguments = {key: value for key, value in {**network["arguments"], **options}.items() if key not in _LOADING_KEYS}
    inputs = {key: value for key, value in network["input"].items() if key in _INPUT_KEYS}
    if inputs.get("fixed_input_size") and (size := arguments.get("input_size")):
        arguments.setdefault("img_size", size)
    arguments.pop("input_size", None)
    create = import_extra("timm", "timm").create_model
    model = create(network["architecture"], pretrained_cfg_overlay=inputs, **arguments | {"num_classes": num_classes})
    model.described_by = network
    return model
