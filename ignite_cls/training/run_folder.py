"""A run's folder: one run at a time, and nothing of anyone's overwritten."""

from __future__ import annotations

import errno
import fcntl
import json
import logging
import os
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..config.schema import CONFIG_VERSION
from ..config.yaml_text import dump_yaml
from ..errors import UserError, listed
from ..handlers.core.errors import DataError
from ..handlers.storage.atomic_file import remove_partial_files, write_text
from ..handlers.storage.checkpoint_file import read_latest

logger = logging.getLogger(__name__)

_CONFIG_HEADER = "# Written by ignite_cls: this run's settings, defaults included. It is a valid config.\n"
_LOCK = ".ignite_cls.lock"
_RUN_FILES = (
    *("latest*.pth", "best*.pth", "epoch_*.pth", "ema_*.pth", "iter_*.pth", "events.out.tfevents.*"),
    *("config.yml", "config.[0-9]*.yml", "train.log", "metrics.jsonl", "summary.json", "net_info.json"),
    *("skipped.jsonl", "sample_images"),
)
_LOCK_PATIENCE_SECONDS = 3


class RunFolder:
    """For rank 0 only."""

    def __init__(self, path: str) -> None:
        self.path = Path(path).expanduser()
        self._lock: int | None = None
        self._made_folder = False

    def lock(self) -> None:
        """A POSIX record lock: the kernel frees it when the process dies, and forked workers do not inherit it."""
        try:
            self._made_folder = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise UserError(
                f"{self.path} cannot be written: {error.strerror}. Choose another Global.output_dir."
            ) from None
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS  # a run that was just killed may still be dying
        while not _try_lock(descriptor, self.path):
            if time.monotonic() > deadline:
                holder = os.read(descriptor, 200).decode(errors="replace")
                os.close(descriptor)
                raise UserError(
                    f"Another run ({holder}) is using {self.path}. Stop it, or choose another Global.output_dir."
                )
            time.sleep(0.1)
        self._lock = descriptor
        with suppress(OSError):  # on a full disk, the message about the checkpoint is the useful one
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"process {os.getpid()} on {os.uname().nodename}".encode())

    def unlock(self) -> None:
        if self._lock is None:
            return
        if self._made_folder and os.listdir(self.path) == [_LOCK]:  # the run never began
            (self.path / _LOCK).unlink()
            self.path.rmdir()
        os.close(self._lock)
        self._lock = None

    def run_files(self) -> list[Path]:
        return sorted({file for pattern in _RUN_FILES for file in self.path.glob(pattern)})

    def checkpoint(self) -> dict[str, Any] | None:
        """What to resume from, or None to begin. Raises if beginning would overwrite something."""
        files = self.run_files()
        advice = "Pass --fresh to move them aside, or choose another Global.output_dir."
        try:
            checkpoint = read_latest(self.path)
        except DataError as error:
            if self._config_text().startswith(_CONFIG_HEADER):
                raise UserError(f"{error} {advice}") from None
            checkpoint = None
        if checkpoint is not None and "run" in checkpoint:
            return checkpoint
        if checkpoint is not None or (files and not self._config_text().startswith(_CONFIG_HEADER)):
            raise UserError(f"{self.path} holds another program's files ({listed(f.name for f in files)}). {advice}")
        if self.summary().get("finished") and any(file.suffix == ".pth" for file in files) and self._had_latest():
            raise UserError(f"{self.path} holds a finished run's files, but no latest.pth to go on from. {advice}")
        return None

    def _had_latest(self) -> bool:
        """False for a run that was killed while it wrote its first and last ``latest.pth``."""
        log = self.path / "train.log"
        return not log.exists() or b"Files are in " in log.read_bytes()

    def move_aside(self) -> None:
        """Only the run's files move, so data or a script that shares the folder stays where it is."""
        if files := self.run_files():
            own = self.path.resolve()
            can_go_beside = not os.path.ismount(own) and os.access(own.parent, os.W_OK)
            stem = f"{own}.old" if can_go_beside else own / "old"
            aside = next(path for n in count(1) if not (path := Path(f"{stem}{n}")).exists())
            aside.mkdir()
            for file in sorted(files, key=lambda file: file.name == "config.yml"):
                file.rename(aside / file.name)
            logger.info("The earlier run was moved to %s.", aside)

    def begin(self, config: dict[str, Any], is_resumed: bool) -> None:
        remove_partial_files(self.path)
        text = _CONFIG_HEADER + dump_yaml({"format_version": CONFIG_VERSION, **config})
        old_text = self._config_text()
        if old_text == text:
            return
        if not is_resumed:
            self.move_aside()  # another run's beginnings: it was stopped before its first checkpoint
        elif old_text:
            write_text(next(p for n in count(1) if not (p := self.path / f"config.{n}.yml").exists()), old_text)
        write_text(self.path / "config.yml", text)

    def summary(self) -> dict[str, Any]:
        try:
            return json.loads((self.path / "summary.json").read_text())
        except (OSError, ValueError):
            return {}

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_text(self.path / name, json.dumps(content, indent=2) + "\n")

    def _config_text(self) -> str:
        path = self.path / "config.yml"
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _try_lock(descriptor: int, folder: Path) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        logger.warning("%s cannot be locked (%s). Do not start a second run in it.", folder, error.strerror)
    return True
