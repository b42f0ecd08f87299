"""Read weights from a file, and load as much of them as fits."""

from __future__ import annotations

import copy
import logging
import pickle
import re
import unicodedata
import zipfile
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..config.paths import expand_paths
from ..errors import UserError, listed
from ..formats.versions import migrate
from ..handlers.storage.checkpoint_file import DamagedFile, verify_archive
from ..support.text_files import missing_path, user_path

logger = logging.getLogger(__name__)

_LEAST_MATCH = 0.1


def read_checkpoint(file: str | Path, what: str = "The weights file") -> dict[str, Any]:
    """The file's content, with the weights under ``state_dict`` and without wrappers' prefixes. Runs no code."""
    path = user_path(file)
    if not path.is_file():
        raise UserError(f"{path} is a folder. Name a file in it." if path.is_dir() else missing_path(path, what))
    try:
        if zipfile.is_zipfile(path):
            verify_archive(path)
    except DamagedFile as fault:
        raise UserError(f"{path} is damaged ({fault}). Copy it again.") from None
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            content: Any = load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many types for a damaged file
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise UserError(
                f"{path} holds Python objects besides weights, and loading those could run code. "
                "Where you trust it, load it and save its state_dict alone."
            ) from None
        raise UserError(f"{path} is damaged, or is not a PyTorch or safetensors file. Copy it again.") from None
    holders = [
        key for key in ("state_dict", "model", "model_state_dict") if isinstance(content, dict) and key in content
    ]
    checkpoint = {**content, "state_dict": content[holders[0]]} if holders else {"state_dict": content}
    weights = checkpoint["state_dict"]
    if not isinstance(weights, dict) or not any(isinstance(value, Tensor) for value in weights.values()):
        raise UserError(f"{path} holds no weights, neither bare nor under 'state_dict'.")
    migrate(checkpoint, "checkpoint", path)
    expand_paths(checkpoint.get("config"), path.parent)
    # Our own files hold the bare module, in which 'module' can only be a layer's real name.
    for prefix in () if "format_version" in checkpoint else ("_orig_mod.", "module.", "_orig_mod."):
        if all(key.startswith(prefix) for key in weights):
            checkpoint["state_dict"] = weights = {key.removeprefix(prefix): value for key, value in weights.items()}
    return checkpoint


@dataclass(frozen=True)
class Relabelling:
    """The labels that the weights were trained on, and those of the new model."""

    old: Sequence[str]
    new: Sequence[str]
    leading_rows: int
    """Rows before the first label's, such as CTC's blank. Rows after the last label's are carried over too."""
    build_with_one_more: Callable[[], nn.Module]


@dataclass
class Loaded:
    share: float
    fresh: list[str] = field(default_factory=list)
    resized: list[str] = field(default_factory=list)
    """Layers that start fresh because their shape differs."""


def load_weights(
    model: nn.Module, weights: Mapping[str, Tensor], origin: str, relabelling: Relabelling | None = None
) -> Loaded:
    own = model.state_dict()
    offered = _with_matching_heads({_present_name(key, own): value for key, value in weights.items()}, own)
    if relabelling and list(relabelling.old) != list(relabelling.new):
        offered = _relabelled(offered, own, relabelling)
    fitting = {key: value for key, value in offered.items() if key in own and value.shape == own[key].shape}
    sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
    share = sum(size for name, size in sizes.items() if name in fitting) / max(1, sum(sizes.values()))
    if share < _LEAST_MATCH and sum(name in fitting for name in sizes) < len(sizes) / 2:
        raise UserError(
            f"Only {share:.1%} of the model's weights are in {origin}, so it is of another architecture: it has "
            f"{listed(weights, 2)}, and the model {listed(own, 2)}. Correct the Architecture or the path."
        )
    complete = copy.copy(own)  # with its layers' versions, without which MNASNet refuses any weights
    complete.update(fitting)
    model.load_state_dict(complete)
    fresh = [name for name in sizes if name not in fitting]
    loaded = Loaded(share, _layers(fresh), _layers([name for name in fresh if name in offered]))
    logger.info(
        "Loaded %.1f%% of the weights from %s; starting fresh: %s.",
        100 * share,
        origin,
        listed(loaded.fresh) or "nothing",
    )
    if sum(sizes[name] for name in fresh if name not in offered) > sum(sizes.values()) / 2:
        logger.warning("Most of the model's weights are not in %s. Check that it is of this architecture.", origin)
    return loaded


def _present_name(key: str, own: Mapping[str, Tensor]) -> str:
    """torchvision's DenseNet files are from a time when a layer could be called 'norm.1'."""
    return key if key in own else re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12]\.)", r"\1\2", key)


def _layers(parameter_names: list[str]) -> list[str]:
    return list(dict.fromkeys(name.removesuffix(".weight").removesuffix(".bias") for name in parameter_names))


def _with_matching_heads(weights: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A guided model keeps its CTC head under another name than a plain one. Unmapped, that head would stay random."""
    guided, plain = "decoder.ctc_decoder.", "decoder."
    offers_guided, wants_guided = (any(key.startswith(guided) for key in keys) for keys in (weights, own))
    old, new = (
        (plain, plain) if offers_guided == wants_guided else (guided, plain) if offers_guided else (plain, guided)
    )
    return {new + key.removeprefix(old) if key.startswith(old) else key: value for key, value in weights.items()}


def _relabelled(offered: dict[str, Tensor], own: Mapping[str, Tensor], labels: Relabelling) -> dict[str, Tensor]:
    old_rows = {label: labels.leading_rows + index for index, label in enumerate(labels.old)}
    kept = sum(label in old_rows for label in labels.new)
    removed = len(set(labels.old) - set(labels.new))
    logger.info("Output rows by name: %d kept, %d added, %d removed.", kept, len(labels.new) - kept, removed)
    result = dict(offered)
    # Whatever grows when a class is added has a row for each class, in any architecture.
    for key, larger in labels.build_with_one_more().state_dict().items():
        if larger.shape == own[key].shape or key not in offered:
            continue
        old = result.pop(key)
        extra_rows = len(own[key]) - len(labels.new)
        if len(old) != len(labels.old) + extra_rows:
            raise UserError(
                f"The weights have {len(old) - extra_rows} labels in {key}, but their dictionary or class list has "
                f"{len(labels.old)}. Correct Global.pretrained_dict_path."
            )
        if kept:
            # A new label gets its base letter's row, or else the mean of the kept ones. With a lower bias, its logit
            # cannot be the highest.
            special = [*range(labels.leading_rows), *range(labels.leading_rows + len(labels.old), len(old))]
            mean = old[[old_rows[label] for label in labels.new if label in old_rows]].mean(dim=0)
            added = [label for label in labels.new if label not in old_rows]
            starts = [old[old_rows[base]] if (base := _base_of(x, old_rows)) else mean for x in added]
            new_rows = old_rows | {label: len(old) + k for k, label in enumerate(added)}
            rows = [new_rows[label] for label in labels.new]
            order = special[: labels.leading_rows] + rows + special[labels.leading_rows :]
            result[key] = torch.cat([old, *(each[None] - float(old.ndim == 1) for each in starts)])[order]
    return result


def _base_of(label: str, known: Container[str]) -> str | None:
    """The known letter that has the most of its accents, as 'ê' is for 'ế'."""
    parts = unicodedata.normalize("NFD", label) if len(label) == 1 else ""
    plainer = (unicodedata.normalize("NFC", parts[:count]) for count in range(len(parts), 0, -1))
    return next((each for each in plainer if each in known), None)
