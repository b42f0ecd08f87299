"""Where log lines go: the terminal and ``train.log``. Only rank 0 speaks."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from ..errors import one_line

_package = logging.getLogger("ignite_cls")


def printable(text: str) -> str:
    """One message. Its later lines are indented, so that none of them can pass for a message of its own."""
    first, *later = map(one_line, text.split("\n"))
    return "\n".join([first, *(line if line.startswith("  ") else f"  {line}" for line in later)])


def _on_main_rank() -> bool:
    collective = sys.modules.get("ignite_cls.handlers.core.collective")
    if collective is not None and collective.world_size() > 1:
        return bool(collective.rank() == 0)
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


class _Console(logging.Handler):
    def __init__(self, stream: TextIO, hidden: tuple[str, ...]) -> None:
        super().__init__()
        self._stream, self._hidden = stream, ("file_only", *hidden)

    def emit(self, record: logging.LogRecord) -> None:
        if _on_main_rank() and not any(getattr(record, flag, False) for flag in self._hidden):
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            try:
                tqdm.write(printable(prefix + record.getMessage()), file=self._stream)
                self._stream.flush()
            except (OSError, ValueError):  # a closed terminal must not end a run
                pass


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    level = _package.level
    _package.setLevel(level or logging.INFO)
    _package.addHandler(handler)
    try:
        yield
    finally:
        _package.removeHandler(handler)
        _package.setLevel(level)
        handler.close()


@contextmanager
def console_log(stream: TextIO, hidden: tuple[str, ...] = (), unless_configured: bool = False) -> Iterator[None]:
    """Print the package's log. Records with one of the ``hidden`` attributes are left out."""
    with _attached(logging.NullHandler() if unless_configured and _package.hasHandlers() else _Console(stream, hidden)):
        yield


@contextmanager
def without_notices() -> Iterator[None]:
    """For reading something a second time, when its notices would only repeat."""
    before = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(before)


class _LogFile(logging.Handler):
    """Holds its lines back until it is known that the folder may be written."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._held: list[str] = []
        self._path: Path | None = None

    def open(self, path: Path) -> None:
        self._path = path
        self._write()

    def emit(self, record: logging.LogRecord) -> None:
        if _on_main_rank():
            self._held.append(printable(self.format(record)) + "\n")
            self._write()

    def _write(self) -> None:
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                file.writelines(self._held)
            self._held.clear()


@contextmanager
def file_log() -> Iterator[_LogFile]:
    handler = _LogFile()
    with _attached(handler):
        yield handler
