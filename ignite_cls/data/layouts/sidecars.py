"""A small text file beside each image, or in a twin folder."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...files.folders import subfolders, walk_images
from ..sources.sidecars import sidecar_of
from .places import holds_images, is_plain_folder
from .reading import Hints, Reading, Strength

_IMAGES_TRIED = 200


def readings(place: Path, hints: Hints) -> Iterator[Reading]:
    if not is_plain_folder(place):
        return
    folders = subfolders(place)
    with_images = [folder for folder in folders if holds_images(folder)] if len(folders) <= 5 else folders
    twins = [(images, texts) for images in with_images[:5] for texts in folders if texts not in with_images]
    for root, label_dir in [(place, place), *twins]:
        images = [label_dir / Path(path).relative_to(root) for path in islice(walk_images(root), _IMAGES_TRIED)]
        for suffix, strength in ((".gt.txt", Strength.CERTAIN), (".txt", Strength.LIKELY)):
            if 2 * sum(bool(sidecar_of(str(image), suffix)) for image in images) > len(images):
                dataset = {"name": "SidecarDataSet", "data_dir": str(root), "label_suffix": suffix}
                dataset |= {} if label_dir == root else {"label_dir": str(label_dir)}
                evidence = f"a {suffix} file for each image, in {label_dir}"
                yield Reading(place, dataset, evidence, strength, hints, suggests="text" if suffix != ".txt" else None)
                return
