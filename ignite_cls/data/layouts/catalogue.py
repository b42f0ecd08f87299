"""Layouts by name, and every reading that they offer at a place."""

from __future__ import annotations

from pathlib import Path

from ...errors import UserError, listed, suggest
from ...files.filesystem import exists, is_folder
from ...files.folders import files_in, listing
from ...support.text_files import missing_path
from ..label_signs import named_like_splits
from ..readers.split_names import Role, role_in
from . import class_folders, databases, file_names, grouped_folders, pages, parquet, shards, sidecars, tables
from .places import holds_data, inner_places, is_derived, is_plain_folder, loose_images
from .reading import Hints, Layout, Reading, Strength

LAYOUTS: dict[str, Layout] = {
    "lmdb": databases.readings,
    "shards": shards.readings,
    "parquet": parquet.readings,
    "pages": pages.readings,
    "table": tables.readings,
    "sidecars": sidecars.readings,
    "folders": class_folders.readings,
    "subfolders": grouped_folders.readings,
    "names": file_names.readings,
}
_OF_ALL_IMAGES_BELOW = ("sidecars", "subfolders", "names")
_WITH_COLUMNS = ("shards", "parquet", "table")
_MOST_DEPTH = 6
_COMPRESSED = (".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar", ".zst")


def readings_at(place: Path, hints: Hints) -> list[Reading]:
    """At least one, the outermost first. Those of a split's folder or file have its role."""
    if not exists(place) and not str(place).lower().endswith((".tar", ".parquet")):
        raise UserError(missing_path(place, "The data"))
    if place.suffix.lower() in _COMPRESSED and not is_folder(place):
        raise UserError(_must_be_unpacked(place))
    readings = _readings(place, hints, _layouts_for(hints), _MOST_DEPTH)
    if not readings:
        raise UserError(_nothing_found(place, hints))
    return readings


def _layouts_for(hints: Hints) -> list[str]:
    if hints.layout is not None and hints.layout not in LAYOUTS:
        raise UserError(f"--layout {hints.layout}: there is no such layout. {suggest(hints.layout, LAYOUTS)}")
    names = [hints.layout] if hints.layout else list(LAYOUTS)
    if hints.label_column or hints.image_column or hints.group_column:
        names = [name for name in names if name in _WITH_COLUMNS]
    if hints.label_pattern:
        names = [name for name in names if name == "names"]
    if not names:
        raise UserError(f"Columns go with the layouts {listed(_WITH_COLUMNS)}, and --label-pattern with names.")
    return names


def _readings(place: Path, hints: Hints, layouts: list[str], depth: int) -> list[Reading]:
    packed = [each for name in layouts if name in ("lmdb", "shards", "parquet") for each in _ask(name, place, hints)]
    if packed:
        return packed
    # Any other layout would take a page for one sample, and its folder or its quadrilaterals for the text.
    if "pages" in layouts and (scanned := _ask("pages", place, hints)):
        cut_lines = _ask("sidecars", place, hints) if "sidecars" in layouts else []
        return scanned + [each for each in cut_lines if each.strength == Strength.CERTAIN]
    layouts = [name for name in layouts if name != "pages"]
    inner = [each for each in inner_places(place) if holds_data(each)] if is_plain_folder(place) and depth else []
    inner = [each for each in inner if not is_derived(each.name)]
    roles = _roles_of(inner)
    is_wrapper = len(inner) == 1 and len(loose_images(place)) < 5
    has_training_folder = "train" in roles.values()
    skipped = [*(_OF_ALL_IMAGES_BELOW if roles else ()), *(["folders"] if has_training_folder else ())]
    skipped += ["subfolders", "names"] if is_wrapper else []
    readings = [each for name in layouts if name not in skipped for each in _ask(name, place, hints)]
    for folder in roles or (inner if is_wrapper else ()):
        for each in _readings(folder, hints, layouts, depth - 1):
            is_a_part = each.role not in (None, "train") and roles.get(folder) == "train"  # train/val.csv
            each.role = each.role if is_a_part else roles.get(folder, each.role)
            readings.append(each)
    return readings


def _ask(layout: str, place: Path, hints: Hints) -> list[Reading]:
    readings = list(LAYOUTS[layout](place, hints))
    for reading in readings:
        reading.layout = layout
    return readings


def _roles_of(folders: list[Path]) -> dict[Path, Role]:
    """Those that are splits. A ``train`` among ``bus`` and ``car`` is a class."""
    names = {folder: folder.stem if folder.is_file() else folder.name for folder in folders}
    splits = named_like_splits(list(names.values()))
    if not splits and len(folders) <= 2:
        splits = [name for folder, name in names.items() if len(folders) == 1 or inner_places(folder)]
    return {folder: role for folder, name in names.items() if name in splits and (role := role_in(name))}


def _must_be_unpacked(file: Path) -> str:
    return f"{file} can be read only from its start. Unpack it; zip and plain tar are read in place."


def _nothing_found(place: Path, hints: Hints) -> str:
    if not is_folder(place):
        return f"{place} does not have the layout that the options ask for. Leave out --layout and --label-pattern."
    if packed := [file for file in files_in(place) if file.suffix.lower() in _COMPRESSED]:
        return _must_be_unpacked(packed[0])
    inside = f"It holds {listed(entry.name for entry in listing(place)) or 'nothing'}."
    if len(_layouts_for(hints)) < len(LAYOUTS):
        return (
            f"{place} has no labels in the layout {' or '.join(_layouts_for(hints))}. {inside} Leave out the options."
        )
    return (
        f"{place} holds neither class folders of images, nor a label file, nor any other known layout. {inside} "
        "Name a folder or a label file in it; or put each class's images in a subfolder; or add a file with an image "
        "name, a tab and the label on each line. If the labels are in the file names, give --label-pattern."
    )
