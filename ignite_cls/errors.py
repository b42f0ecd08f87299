"""The errors that a command reports in a few lines, without a traceback."""

from __future__ import annotations

import difflib
import importlib.util
from collections.abc import Iterable
from types import ModuleType


class UserError(Exception):
    """A mistake in the command, the config or the data. The message says what to change."""


class Interrupted(SystemExit):
    """A signal stopped the run, which saved itself first. Uncaught, the process exits with 128 + signal."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)
        self.signal_number = signal_number


def one_line(text: object) -> str:
    """With line breaks and control characters spelt out, so that a name cannot forge a line or steer a terminal."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def suggest(word: object, choices: Iterable[object]) -> str:
    """Name the nearest valid choice, or list them all when none is near."""
    names = sorted({str(choice) for choice in choices})
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=0.6)
    if nearest:
        return f"Did you mean '{one_line(by_lower_case[nearest[0]])}'?"
    return f"Choose from: {listed(names, 30)}." if names else "Remove it."


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and a count of the rest."""
    names = list(items)
    return ", ".join(map(one_line, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def first_line(error: BaseException) -> str:
    """A library's error in one line, to be quoted in a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def require_torch(what_needs: str) -> None:
    """Raise in the small install."""
    if importlib.util.find_spec("torch") is None:
        raise UserError(
            f"{what_needs} the full install, with PyTorch. This one uses .onnx files: predict, serve and read.\n"
            "In a checkout of ignite_cls, run: pip uninstall ignite_cls_lite && pip install ."
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{module} is needed here and cannot be imported ({error}). Install it with: pip install {module}\n"
            f"(or, in a checkout of ignite_cls: pip install '.[{extra}]')"
        ) from None
