"""Copy pictures into a folder for each predicted class, for a person to correct."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from itertools import count
from pathlib import Path
from urllib.parse import quote

from ..files.filesystem import read_bytes
from ..support.run_names import CLASS_NAME, UNFAMILIAR, UNSURE
from .results import Prediction

SURE_ENOUGH = 0.8
"""For a model that has no limit for abstaining."""

_UNFIT_FOR_A_FOLDER = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[.~]')


def folder_for(answer: Prediction, least_confidence: float) -> str:
    if answer.unfamiliar:
        return UNFAMILIAR
    if answer.prediction is None or not (answer.confidence or 0) >= least_confidence:
        return UNSURE
    # A class's name comes from the model file, and must not lead out of the folder.
    return _UNFIT_FOR_A_FOLDER.sub(lambda found: quote(found[0], safe="").replace(".", "%2E"), answer.text) or UNSURE


def write_beside(path: Path, content: bytes) -> Path:
    """Under that name or, where another file has it, a numbered one. A file with this content is not written twice."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        file = path if number == 1 else path.with_stem(f"{path.stem} ({number})")
        try:
            with file.open("xb") as new:
                new.write(content)
        except FileExistsError:
            if not (file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content):
                continue
        break
    return file


class Sorter:
    """A picture that is somewhere in the folder already stays there, since a person may have moved it."""

    def __init__(self, folder: Path, least_confidence: float) -> None:
        self._folder, self._least_confidence = folder, least_confidence
        self._earlier_by_size = defaultdict[int, list[Path]](list)
        for file in folder.rglob("*"):
            if file.is_file():
                self._earlier_by_size[file.stat().st_size].append(file)

    def copy(self, answer: Prediction) -> Path:
        """Where its picture's copy is."""
        assert answer.path is not None
        content = read_bytes(answer.path)
        for file in self._earlier_by_size.get(len(content), ()):
            if file.stem.startswith(Path(answer.path).stem) and file.read_bytes() == content:
                return file
        name = folder_for(answer, self._least_confidence)
        if name not in (answer.text, UNSURE, UNFAMILIAR):
            write_beside(self._folder / name / CLASS_NAME, answer.text.encode())
        return write_beside(self._folder / name / os.path.basename(answer.path), content)
