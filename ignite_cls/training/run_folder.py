"""A run's folder: one run at a time, and nothing of anyone's overwritten."""

from __future__ import annotations

import json
import logging
import os
import platform
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from ..config.paths import contract_paths, expand_paths
from ..config.yaml_text import dump_yaml
from ..errors import UserError, listed
from ..formats.versions import VERSIONS, migrate
from ..handlers.core.errors import DataError
from ..handlers.storage.atomic_file import remove_partial_files, write_text
from ..handlers.storage.checkpoint_file import LATEST, read_latest
from ..support.run_names import CONFIG_HEADER, CONFIG_NAMES, stored_config_in, was_written_by_a_run
from ..support.text_files import user_path
from .run_files import files_with_run_names

logger = logging.getLogger(__name__)

_LOCK = ".ignite_cls.lock"
_UNSAVED = ".ignite_cls.unsaved"
"""There until the first checkpoint is. So a run that was killed before that can be told from one that lost it."""
_FRESH = "Pass --fresh to move the run's files aside, or choose another Global.output_dir."
_HOLDER = ".ignite_cls.holder"
_LOCK_PATIENCE_SECONDS = 3


class RunFolder:
    """For rank 0 only. ``own_config`` is the file that the user named, which may lie in the folder."""

    def __init__(self, path: str, own_config: Path | None = None) -> None:
        self.path, self._own_config = user_path(path), own_config
        self._is_unsaved = False
        self._lock: BaseFileLock | None = None
        self._made_folder = False

    def lock(self) -> None:
        """The system frees the lock when the process dies."""
        lock = FileLock(
            self.path / _LOCK, timeout=_LOCK_PATIENCE_SECONDS
        )  # a run that was just killed may still be dying
        try:
            self._made_folder = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            holder = "unknown"
            with suppress(OSError):
                holder = (self.path / _HOLDER).read_text(encoding="utf-8", errors="replace")[:200]
            raise UserError(
                f"Another run ({holder}) is using {self.path}. Stop it, or choose another Global.output_dir."
            ) from None
        except NotImplementedError:
            logger.warning("%s cannot be locked. Do not start a second run in it.", self.path)
        except OSError as error:
            raise UserError(
                f"{self.path} cannot be written: {error.strerror}. Choose another Global.output_dir."
            ) from None
        self._lock = lock
        with suppress(OSError):  # on a full disk, the message about the checkpoint is the useful one
            write_text(self.path / _HOLDER, f"process {os.getpid()} on {platform.node()}")

    def unlock(self) -> None:
        if self._lock is None:
            return
        self.note_checkpoint()
        (self.path / _HOLDER).unlink(missing_ok=True)
        self._lock.release()
        self._lock = None
        if self._made_folder and set(os.listdir(self.path)) <= {_LOCK}:  # the run never began
            (self.path / _LOCK).unlink(missing_ok=True)
            self.path.rmdir()

    def checkpoint(self) -> dict[str, Any] | None:
        """What to resume from, or None to begin. Raises if beginning would overwrite something."""
        files = files_with_run_names(self.path)
        if links := [file for file in files if file.is_symlink() and file.suffix != ".pth"]:
            raise UserError(
                f"{links[0]} is a link, and a run writes only within its folder. Put the file in its place."
            )
        has_begun = stored_config_in(self.path) is not None
        if (self.path / _UNSAVED).exists() and not (self.path / LATEST).exists() and (has_begun or not files):
            return None
        checkpoint = None
        try:
            checkpoint = read_latest(self.path)
        except DataError as error:
            if has_begun:
                raise UserError(f"{error} {_FRESH}") from None
        if checkpoint is not None and "run" in checkpoint:
            migrate(checkpoint, "checkpoint", self.path / LATEST)
            expand_paths(checkpoint["config"], self.path)
            return checkpoint
        if checkpoint is not None or (not has_begun and (files := files + self._foreign_config())):
            advice = _FRESH if self._holds_a_run() else _not_a_run(files)
            raise UserError(f"{self.path} holds another program's files ({listed(f.name for f in files)}). {advice}")
        if results := [file.name for file in files if file.suffix == ".pth" or file.name == "summary.json"]:
            raise UserError(
                f"{self.path} holds a run's results ({listed(results)}), but no checkpoint to go on from. "
                f"Put one back as {LATEST} to resume. Otherwise: {_FRESH}"
            )
        return None

    def _foreign_config(self) -> list[Path]:
        """A config.yml that is neither ours nor the one that the user is running."""
        path = self.path / CONFIG_NAMES[0]
        if not path.is_file() or was_written_by_a_run(path):
            return []
        return [] if self._own_config and path.samefile(self._own_config) else [path]

    def _holds_a_run(self) -> bool:
        """Ours or another trainer's, as against a project's folder with a few files of the same names."""
        has_weights = any(file.suffix == ".pth" for file in files_with_run_names(self.path))
        has_log = (self.path / "train.log").exists()
        return bool(stored_config_in(self.path) or (has_log and (has_weights or self._foreign_config())))

    def check_fresh_start(self) -> None:
        """Raise if files are in the way that no run wrote."""
        files = [file for file in files_with_run_names(self.path) if file.is_file()]
        if files and not self._holds_a_run():
            raise UserError(f"{self.path} holds {listed(file.name for file in files)}. {_not_a_run(files)}")

    def move_aside(self) -> None:
        """Only the run's files move, so data or a script that shares the folder stays where it is."""
        if not self._holds_a_run():
            return
        files = files_with_run_names(self.path)
        if not stored_config_in(self.path):
            files += [*self._foreign_config(), *self.path.glob("events.out.tfevents.*")]
        own = self.path.resolve()
        can_go_beside = not os.path.ismount(own) and os.access(own.parent, os.W_OK)
        stem = f"{own}.old" if can_go_beside else own / "old"
        aside = next(path for n in count(1) if not os.path.lexists(path := Path(f"{stem}{n}")))
        aside.mkdir()
        for file in sorted(set(files), key=lambda file: file.name in CONFIG_NAMES):  # the config marks the run
            file.rename(aside / file.name)
        logger.info("The earlier run was moved to %s.", aside)

    def begin(self, config: dict[str, Any], is_resumed: bool) -> None:
        remove_partial_files(self.path)
        contract_paths(config, self.path)
        text = CONFIG_HEADER + dump_yaml({"format_version": VERSIONS["config"], **config})
        path = stored_config_in(self.path)
        old_text = path.read_text(encoding="utf-8", errors="replace") if path else ""
        if not is_resumed:
            has_weights = any(file.suffix == ".pth" for file in files_with_run_names(self.path))
            if has_weights or old_text != text:
                self.move_aside()  # another run's beginnings: it was stopped before its first checkpoint
            write_text(self.path / _UNSAVED, "")
        elif path and old_text != text:
            write_text(next(p for n in count(1) if not (p := path.with_suffix(f".{n}.yml")).exists()), old_text)
        self._is_unsaved = (self.path / _UNSAVED).exists()
        write_text(self._config_path(), text)

    def _config_path(self) -> Path:
        free = (self.path / name for name in CONFIG_NAMES if not os.path.lexists(self.path / name))
        if path := stored_config_in(self.path) or next(free, None):
            return path
        raise UserError(f"{self.path} holds {listed(CONFIG_NAMES)}. Rename one, or choose another Global.output_dir.")

    def note_checkpoint(self, is_finished: bool = False) -> None:
        """From its first checkpoint on, or once it is finished, the run is never begun again unasked."""
        if self._is_unsaved and (is_finished or (self.path / LATEST).exists()):
            (self.path / _UNSAVED).unlink(missing_ok=True)
            self._is_unsaved = False

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_text(self.path / name, json.dumps(content, indent=2) + "\n")


def _not_a_run(files: list[Path]) -> str:
    if all(file.name in CONFIG_NAMES for file in files):
        return "Pass --fresh to start beside them, or choose another Global.output_dir."
    return "No run wrote them, so --fresh would not move them. Rename them, or choose another Global.output_dir."
