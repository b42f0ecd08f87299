"""A command with which to try a model that has just been trained."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

from ..data.samples import Samples
from ..handlers.core.randomness import seed_host
from ..handlers.storage.atomic_file import atomic_file
from ..images.decoding import UnreadableImage, as_pil, decode
from ..support.run_names import SAMPLE_IMAGES
from .run_files import holds_only_samples

_SAMPLE_IMAGES = 5


def command_to_try(samples: Samples | None, model_file: Path) -> str | None:
    """On some of those samples. None if there is no image to try it on."""
    images = _images_to_try(samples, model_file.parent / SAMPLE_IMAGES) if samples else []
    return shlex.join([*_own_command(), "predict", str(model_file), *images]) if images else None


def _own_command() -> list[str]:
    """How to call this very installation, also from a virtual environment that is not activated."""
    script = shutil.which("ignite-cls")
    is_ours = script is not None and Path(script).parent == Path(sys.executable).parent
    return ["ignite-cls"] if is_ours else [sys.executable, "-m", "ignite_cls"]


def _images_to_try(samples: Samples, folder: Path) -> list[str]:
    """Those that are not files are saved."""
    located = [*map(samples.locate, samples.spread(_SAMPLE_IMAGES))]
    if paths := [path for part, row in located if (path := part.source.path(row))]:
        return [os.path.join(".", path) if path.startswith("-") else path for path in paths[:2]]
    if os.path.lexists(folder) and not holds_only_samples(folder):
        return []
    for number, (part, row) in enumerate(located, 1):
        seed_host(number)
        name = "".join(character for character in part.source.label(row) if character.isalnum())[:40]
        folder.mkdir(exist_ok=True)
        try:
            with atomic_file(folder / f"{number}_{name}.png") as file:
                as_pil(decode(part.source.read(row))).save(file, "PNG")
        except UnreadableImage:
            continue
    return [str(folder)] if located else []
