"""Where ``read`` writes each scan's result. No input is replaced, and no result by another."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import UserError
from ..files.filesystem import is_file, is_folder
from ..files.folders import walk_files
from ..support.text_files import missing_path, new_file, user_path
from .scans import is_scan_file


class Destinations:
    """All are checked before the first is written.

    Args:
        entries: Files, folders and patterns, as the user named them.
        force: Whether a file from before this command may be replaced.
    """

    def __init__(self, entries: Sequence[str], out: Path, suffix: str, force: bool) -> None:
        scans = {file: name for entry in entries for file, name in _scans(entry, out).items()}
        if not scans:
            raise UserError(f"There is no image or PDF in {', '.join(entries)}.")
        self._force, self._inputs, self._owners = force, set[str](), dict[str, str]()
        self.protect(scans)
        self.of_scan = {file: self.claim(out / name.with_suffix(suffix), file) for file, name in scans.items()}

    def protect(self, inputs: Iterable[str]) -> None:
        """From being replaced, even by force."""
        self._inputs.update(map(os.path.realpath, inputs))

    def claim(self, output: Path, scan: str) -> Path:
        """Raises unless that scan's result may be written there."""
        if (other := self._owners.setdefault(str(output).casefold(), scan)) != scan:
            raise UserError(f"{other} and {scan} would both be written to {output}. Read them into two folders.")
        if os.path.realpath(output) in self._inputs:
            raise UserError(f"{output} is an input, and would be replaced. Choose another --out.")
        return new_file(output, self._force)


def _scans(entry: str, out: Path) -> dict[str, Path]:
    """Each with its name from the folder on."""
    if is_folder(place := user_path(entry)):
        files = [Path(file) for file in walk_files(place) if is_scan_file(file)]
        if place.resolve() in out.resolve().parents:  # PDF files that an earlier run wrote are no inputs
            files = [file for file in files if out.resolve() not in file.resolve().parents]
        return {str(file): file.relative_to(place) for file in files}
    names = [str(place)] if is_file(place) else sorted(filter(is_scan_file, glob.glob(str(place), recursive=True)))
    if not names:
        raise UserError(missing_path(place, "The page"))
    return {name: Path(Path(name).name) for name in names}
