"""Read a checkpoint, and put a run back where it was."""

from __future__ import annotations

import logging
import re
import zipfile
from collections.abc import Iterator, Mapping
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
NUMBERED = re.compile(r"(?P<average>[\w-]+_)?epoch_\d+\.pth|iter_\d+_\d+\.pth")

_MOST_EXPANSION = 20
_SMALL_BYTES = 64 << 20


class DamagedFile(Exception):
    """The message says what is wrong, without the file's name."""


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def check_format(checkpoint: Mapping[str, Any], path: Path) -> None:
    if checkpoint.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {checkpoint['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade ignite_cls."
        )


def best_file_name(model: str) -> str:
    return "best.pth" if model == "model" else f"best_{model}.pth"


def verify_archive(path: Path) -> None:
    """Raise ``DamagedFile`` unless every checksum is right. ``torch.load`` looks at none of them."""
    try:
        with zipfile.ZipFile(path) as archive:
            # torch stores its entries as they are, so only a file that was made to do harm unpacks to so much.
            unpacked = sum(entry.file_size for entry in archive.infolist())
            if unpacked > _MOST_EXPANSION * path.stat().st_size + _SMALL_BYTES:
                raise DamagedFile(f"it would unpack to {unpacked >> 20:,} MB")
            for entry in archive.infolist():
                if entry.CRC:  # torch can be told to write no checksums
                    with archive.open(entry) as content:
                        while content.read(1 << 20):
                            pass
    except Exception as error:  # zipfile raises many types for a mangled directory
        raise DamagedFile(str(error)) from None


def read_own(path: Path, lazily: bool = False) -> dict[str, Any]:
    """A file that ``ModelCheckpoint`` wrote. Raises ``DamagedFile``. Read ``lazily``, it is not verified."""
    if not lazily:
        verify_archive(path)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=lazily)
    except Exception as error:  # torch raises many types for a damaged file
        raise DamagedFile(str(error).strip().partition("\n")[0]) from None
    if not isinstance(checkpoint, dict):
        raise DamagedFile("it is no checkpoint")
    check_format(checkpoint, path)
    return checkpoint


def read_latest(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint in the folder that is whole and can be resumed, or None if there is no such file."""
    faults = []
    for path in _newest_first(folder):
        try:
            checkpoint = read_own(path)
        except DamagedFile as fault:
            faults.append(f"{path} is damaged ({fault})")
            continue
        if path.name != LATEST:
            cause = faults[0] if faults else f"{folder / LATEST} is missing"
            logger.warning("%s. Falling back to %s, from step %s.", cause, path, checkpoint.get("global_step"))
        return checkpoint
    if faults:
        raise DataError(f"{'; '.join(faults[:3])}. There is no earlier checkpoint to fall back to.")
    return None


def _newest_first(folder: Path) -> Iterator[Path]:
    if (folder / LATEST).exists():
        yield folder / LATEST
    numbered = (
        path for path in folder.glob("*.pth") if (name := NUMBERED.fullmatch(path.name)) and not name["average"]
    )
    steps: dict[Path, int] = {}
    for path in [*folder.glob(PREVIOUS), *sorted(numbered)]:
        try:
            checkpoint = read_own(path, lazily=True)
        except DamagedFile:
            steps[path] = -1  # tried last, for the message
        else:
            if "handlers" in checkpoint:
                steps[path] = checkpoint["global_step"]
    yield from sorted(steps, key=lambda path: -steps[path])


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
