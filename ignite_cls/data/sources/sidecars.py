"""Images that each have a small text file with their label."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import one_line
from ...files.filesystem import is_file, text_lines
from ...files.folders import walk_images
from .base import existing_folder
from .files import ImageFiles


def sidecar_of(image: str, suffix: str) -> str | None:
    """``a.gt.txt`` serves ``a.png`` and also OCRopus's ``a.bin.png``; ``a.png.txt`` is found too."""
    stem = os.path.splitext(image)[0]
    stems = (stem, image, *(stem.removesuffix(step) for step in (".bin", ".nrm", ".raw")))
    return next(filter(is_file, (each + suffix for each in dict.fromkeys(stems))), None)


class SidecarDataSet(ImageFiles):
    """The images at or below ``data_dir``.

    Args:
        label_dir: Where the text files are, in the same subfolders, if they are not beside the images.
    """

    def __init__(
        self, data_dir: str, label_suffix: str = ".gt.txt", label_dir: str | None = None, encoding: str | None = None
    ) -> None:
        root = existing_folder(data_dir)
        super().__init__(root)
        labels = root if label_dir is None else existing_folder(label_dir, "label_dir")
        for path in walk_images(root):
            sidecar = sidecar_of(str(labels / Path(path).relative_to(root)), label_suffix)
            if sidecar is None:
                self.malformed.append((one_line(path), f"it has no {label_suffix} file"))
                continue
            lines = [line for line in text_lines(sidecar, encoding, "The label file") if line.strip()]
            if len(lines) == 1:
                self._add(path, lines[0])
            else:
                self.malformed.append((one_line(sidecar), f"it has {len(lines)} lines of text, where one is needed"))
