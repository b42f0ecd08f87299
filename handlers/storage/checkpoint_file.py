"""Read a checkpoint, and put a run back where it was."""

from __future__ import annotations

import logging
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from ignite.engine import Engine
from torch import Tensor, nn
from torch.optim import Optimizer

from ..core.errors import DataError
from ..core.plain_values import plain

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
LATEST, PREVIOUS = "latest.pth", "latest.previous.pth"


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def check_format(checkpoint: Mapping[str, Any], path: Path) -> None:
    if checkpoint.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {checkpoint['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade ignite_cls."
        )


def read_latest(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint in the folder that is whole, or None if there has never been one."""
    faults = []
    for path in (folder / LATEST, folder / PREVIOUS):
        if not path.exists():
            continue
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch.load does not look at the checksums
                    raise zipfile.BadZipFile("a checksum is wrong")
        except Exception as error:  # zipfile raises many types for a mangled directory
            faults.append(f"{path} is damaged ({error})")
            continue
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:
            faults.append(f"{path} cannot be loaded ({str(error).splitlines()[0]})")
            continue
        check_format(checkpoint, path)
        if path.name == PREVIOUS:
            fault = faults[0] if faults else f"{folder / LATEST} is missing"
            logger.warning("%s. Falling back to %s, from step %s.", fault, path, checkpoint.get("global_step"))
        return checkpoint
    if faults:
        raise DataError(f"{'; '.join(faults)}. There is no earlier checkpoint to fall back to.")
    return None


def loadable_state(name: str, stateful: Stateful) -> Mapping[str, Any]:
    """The object's state, once it is known to load again: torch saves much that ``weights_only`` then refuses."""

    def check(value: Any) -> None:
        if isinstance(value, dict) and not hasattr(value, "default_factory"):
            for item in (*value, *value.values()):
                check(item)
        elif type(value) in (list, tuple, set):
            for item in value:
                check(item)
        elif not isinstance(value, Tensor) and type(value) not in _LOADABLE:
            hint = "its .tolist()" if plain(value) is not value else "numbers, strings, lists, dicts and tensors"
            raise DataError(
                f"The state of '{name}' holds a {type(value).__name__}, which cannot be loaded. Use {hint}."
            )

    state = stateful.state_dict()
    check(state)
    return state


_LOADABLE = (str, int, float, bool, bytes, complex, type(None), torch.Size, torch.dtype, torch.device)


def restore(
    checkpoint: Mapping[str, Any],
    engine: Engine,
    model: nn.Module,
    optimizer: Optimizer | None,
    to_save: Mapping[str, Stateful],
) -> None:
    """Load the weights, the optimizer, every state that the checkpoint has a name for, and the step count."""
    model.load_state_dict(checkpoint["state_dict"])
    if optimizer is not None and checkpoint.get("optimizer"):
        load_optimizer(optimizer, checkpoint["optimizer"])
    for name, stateful in to_save.items():
        if name in checkpoint.get("handlers", {}):
            stateful.load_state_dict(checkpoint["handlers"][name])
    engine.state.iteration = checkpoint["global_step"]
    engine.state.epoch_length = checkpoint["steps_per_epoch"]
    engine.state.epoch = checkpoint["global_step"] // (checkpoint["steps_per_epoch"] or 1)


def load_optimizer(optimizer: Optimizer, state: Mapping[str, Any]) -> None:
    """Load a state that may come from another device, kernel choice or memory layout."""
    kernel_choices = ("fused", "foreach", "capturable")
    groups = [
        own | saved | {key: own[key] for key in kernel_choices if key in own}
        for own, saved in zip(optimizer.param_groups, state["param_groups"], strict=True)
    ]
    optimizer.load_state_dict({"state": state["state"], "param_groups": groups})
    # Fused kernels walk memory blindly, so a moment in another layout than its parameter would update wrong elements.
    for parameter, moments in optimizer.state.items():
        for name, moment in moments.items():
            if isinstance(moment, Tensor) and moment.shape == parameter.shape and moment.stride() != parameter.stride():
                moments[name] = torch.empty_like(parameter, dtype=moment.dtype).copy_(moment)
