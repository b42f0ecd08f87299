"""Paths that start from the folder of the file that holds them, so that a project can be moved or copied."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

CONFIG_DIR, HOME = "$CONFIG_DIR", "$HOME"
_PLACEHOLDER = re.compile(r"(?P<scheme>hf:)?(?P<start>\$CONFIG_DIR|\$HOME)(?P<rest>/.*)?", re.DOTALL)


class ProjectPath(str):
    """An absolute path that was written with ``$CONFIG_DIR``, and is stored that way again."""


def expand_paths(content: Any, folder: str | Path) -> None:
    """Replace the placeholders in a config, in place. ``folder`` holds the file that it was read from."""

    def expanded(text: str) -> str:
        found = _PLACEHOLDER.fullmatch(text)
        if not found:
            return text
        scheme, rest = found["scheme"] or "", found["rest"] or ""
        if found["start"] == HOME:
            return scheme + os.path.expanduser(f"~{rest}")
        return ProjectPath(scheme + os.path.normpath(os.path.realpath(folder) + rest))

    _replace_texts(content, expanded)


def relative_to_config(path: str, folder: str | Path) -> str:
    """How a file in ``folder`` spells an absolute path, which may follow ``hf:``."""
    scheme = "hf:" if path.startswith("hf:") else ""
    try:
        relative = os.path.relpath(path.removeprefix(scheme), os.path.realpath(folder))
    except ValueError:  # on another drive
        return str(path)
    return f"{scheme}{CONFIG_DIR}/{Path(relative).as_posix()}".removesuffix("/.")


def contract_paths(content: Any, folder: str | Path, hides_home: bool = False) -> None:
    """Undo ``expand_paths``, in place, for a file in ``folder``. Model files also hide the home folder's name."""
    home = re.compile(rf"^(hf:)?{re.escape(os.path.expanduser('~').rstrip('/') or '/')}(?=/|$)")

    def contracted(text: str) -> str:
        if isinstance(text, ProjectPath):
            return relative_to_config(text, folder)
        return home.sub(lambda found: (found[1] or "") + HOME, text) if hides_home else text

    _replace_texts(content, contracted)


def _replace_texts(content: Any, replace: Callable[[str], str]) -> None:
    if not isinstance(content, dict | list):
        return
    for key, value in list(content.items() if isinstance(content, dict) else enumerate(content)):
        if isinstance(value, str):
            content[key] = replace(value)
        else:
            _replace_texts(value, replace)
