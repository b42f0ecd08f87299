"""The folder of one ``fit``: its results, and the work that a second launch need not repeat."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError, listed
from ..handlers.core.collective import rank
from ..handlers.storage.atomic_file import atomic_path, remove_partial_files, write_text
from ..runtime.launch import on_main
from ..training.run_files import files_with_run_names

_MARK, _WORK = ".ignite_cls.fit", ".ignite_cls.trials"
_WORK_VERSION = 1
DICTIONARY = "dictionary.txt"
HELD_OUT = "held_out"
"""The run that gives the estimate, where another goes on from it with all the data."""
RETRAINED = "retrained"
"""Where the winner's config puts a run."""
_OWN_NAMES = ("config.yml", "report.html", "trials.jsonl", DICTIONARY, HELD_OUT)


def digest_of(*values: object) -> str:
    return hashlib.blake2b(repr(values).encode(errors="backslashreplace"), digest_size=8).hexdigest()


class FitFolder:
    """Call its methods on all ranks. Rank 0 alone reads and writes."""

    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / _WORK

    def claim(self, job: str) -> None:
        """Raises if the folder holds the results of anything but the job with that digest."""
        on_main(lambda: self._claim(job))

    def _claim(self, job: str) -> None:
        mark = self.path / _MARK
        if not mark.is_file() or mark.read_bytes() != job.encode():
            taken = {file.name for file in files_with_run_names(self.path)}
            if taken := taken | {name for name in _OWN_NAMES if (self.path / name).exists()}:
                whose = "a fit of other data or options" if mark.is_file() else "something else"
                raise UserError(f"{self.path} holds {listed(sorted(taken))}, from {whose}. Choose another --out.")
            self.clear_work()
            write_text(mark, job)
        remove_partial_files(self.path)

    def write(self, name: str, text: str) -> None:
        if rank() == 0:
            write_text(self.path / name, text)

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        self.write("summary.json", json.dumps(summary, indent=2) + "\n")

    def write_trials(self, records: Iterable[Mapping[str, Any]]) -> None:
        self.write("trials.jsonl", "".join(json.dumps(record) + "\n" for record in records))

    def keep(self, name: str, content: Any) -> None:
        """Plain data and tensors."""
        if rank() == 0:
            self.work.mkdir(exist_ok=True)
            with atomic_path(self.work / f"{name}.v{_WORK_VERSION}") as partial:
                torch.save(content, partial)

    def kept(self, pattern: str) -> list[Any]:
        """In the order of their names."""
        files = self.work.glob(f"{pattern}.v{_WORK_VERSION}")
        return on_main(lambda: [torch.load(file, weights_only=True) for file in sorted(files)])

    def clear_work(self) -> None:
        if rank() == 0:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.work)
