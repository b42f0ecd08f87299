"""Where the images that a table names lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..readers.column_kinds import share_of
from ..readers.columns import image_position
from ..readers.image_finder import ImageFinder, SearchingFinder
from ..readers.split_names import role_in, words_of
from ..readers.table import Column, Table
from .places import DERIVED_WORDS, inner_places

_NAMES_TRIED, _MOST_FOLDERS, _MOST_COLUMNS = 40, 40, 4
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class ImageRoot:
    position: int
    """Of the column with the images' names."""
    folder: Path
    finder: ImageFinder


def image_root(table: Table, file: Path, top: Path, column: Column | None) -> ImageRoot | None:
    """The file's own folder, one near it, or anywhere below ``top``. None if no image is found."""
    usual = image_position(table, column) or 0
    others = [k for k in range(table.width) if k != usual and 2 * len(set(table.values(k))) > len(table.sample)]
    near, searcher = cache(lambda: _folders_near(file)), cache(lambda: SearchingFinder(top))
    best, best_share = None, 0.0
    for position in [usual] if column is not None else [usual, *others][:_MOST_COLUMNS]:
        values = [value.strip(" \ufeff").replace("\\", "/") for value in table.values(position)]
        names = [name for name in values[:: 1 + len(values) // _NAMES_TRIED] if name]
        folder, share = file.parent, _share_found(ImageFinder(file.parent), names)
        if share < _NEARLY_ALL:
            folder, share = _likeliest(near(), names, file)
        root = ImageRoot(position, folder, ImageFinder(folder))
        if share < _NEARLY_ALL and (found := share_of(names, searcher().has)) > share:
            root, share = ImageRoot(position, top, searcher()), found
        # Row numbers find numbered images by chance, so another column has to do clearly better than the usual one.
        if share > best_share and (position == usual or share >= best_share + 0.5):
            best, best_share = root, share
        if best_share >= 0.5:
            break
    return best


def _share_found(finder: ImageFinder, names: Sequence[str]) -> float:
    return share_of(names, finder.has) if any(map(finder.has, names[:: 1 + len(names) // 6])) else 0.0


def _folders_near(file: Path) -> list[Path]:
    own = file.parent
    below = inner_places(own)[:_MOST_FOLDERS]
    further = [folder for child in below for folder in inner_places(child)[:5]]
    above = own.absolute().parent
    siblings = [above / name for name in ("images", "Images", "imgs", "img", "JPEGImages", file.stem)]
    return [own, *below, *further, above, *siblings, Path.cwd()]


def _likeliest(folders: list[Path], names: Sequence[str], file: Path) -> tuple[Path, float]:
    """``train`` and ``test`` often hold the same names, so the label file's own name breaks the tie."""
    shares = {folder: _share_found(ImageFinder(folder), names) for folder in folders}
    role = role_in(file.stem) or "train"

    def merit(folder: Path) -> tuple[float, bool, bool, float]:
        has_role = role in (role_in(folder.name), role_in(folder.parent.name) if folder.parent != file.parent else None)
        return min(shares[folder], 0.5), has_role, not DERIVED_WORDS & set(words_of(folder.name)), shares[folder]

    best = max(shares, key=merit)
    return best, shares[best]
