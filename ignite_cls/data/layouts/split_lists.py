"""Splits that files without labels give: a list for each, as in Food-101, or one that marks them, as in CelebA."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ...errors import UserError
from ...files.filesystem import is_file, is_folder
from ...files.folders import files_in, subfolders
from ..readers.split_list import NameIndex, SplitList, marked_names
from ..readers.split_names import Role, role_in, role_of, words_of
from .reading import Reading

MARKING_WORDS = {"split", "splits", "partition", "partitions"}
_LIST_FOLDERS = {*MARKING_WORDS, "meta", "metadata", "list", "lists", "labels", "annotations", "eval", "sets", "main"}
_NEARLY_ALL = 0.9

Lists = dict[Role, SplitList]


def listed_parts(reading: Reading, path: Path) -> dict[Role, Reading]:
    """The reading's samples by split. Empty unless lists name them, give training some, and share none."""
    files = [file for folder in _folders(path, reading.place) for file in files_in(folder)]
    files = [file for file in files if file.suffix.lower() in (".txt", ".csv", ".tsv", ".lst", ".list")]
    files = [file for file in files if role_in(file.stem) or MARKING_WORDS & set(words_of(file.stem))]
    if not files:
        return {}
    index, encoding = NameIndex(source.key(row) for source, row in reading.samples), reading.hints.encoding

    def names_samples(each: SplitList) -> bool:
        with suppress(UserError):
            names = each.names(encoding)
            return len(index.matching(names)[1]) <= max(1, (1 - _NEARLY_ALL) * len(names)) < len(names)
        return False

    plain: Lists = {}
    for file in sorted(files, key=lambda file: ("trainval" in file.stem.lower(), len(file.stem), file.stem)):
        if (role := role_in(file.stem)) and role not in plain and names_samples(SplitList(str(file))):
            plain[role] = SplitList(str(file))
    for lists in (plain, *(each for file in files for each in _marked_lists(file, encoding))):
        lists = {role: each for role, each in lists.items() if role != "unlabelled"}
        is_usable = "train" in lists and len(lists) > 1 and all(map(names_samples, lists.values()))
        if is_usable and sum(index.matching(each.names(encoding))[0] for each in lists.values()).max() == 1:  # type: ignore[union-attr]
            return {role: _part(reading, role, each) for role, each in lists.items()}
    return {}


def _part(reading: Reading, role: Role, listing: SplitList) -> Reading:
    keys = {key: value for key, value in asdict(listing).items() if value is not None}
    marks = "" if listing.marked is None else f" as {listing.marked}"
    evidence = f"{reading.evidence}, for the images that {listing.file} lists{marks}"
    return replace(reading.with_keys({"only": keys}), role=role, evidence=evidence)


def _folders(path: Path, place: Path) -> list[Path]:
    """From what the user named down to the labels, and the folders there that are named for lists."""
    top = path if is_folder(path) else path.parent.parent if words_of(path.parent.name) == ["anno"] else path.parent
    folders = [folder for folder in (place, *place.parents) if folder.is_relative_to(top) and is_folder(folder)]
    for folder in folders:  # which grows
        folders += [
            each for each in subfolders(folder) if _LIST_FOLDERS & set(words_of(each.name)) and each not in folders
        ]
    return folders


def _marked_lists(file: Path, encoding: str | None) -> Iterator[Lists]:
    if not MARKING_WORDS & set(words_of(file.stem)):
        return
    try:
        marks = Counter(mark for _, mark in marked_names(file, encoding)[1:])  # the first may be a heading
    except UserError:
        return
    roles: dict[Role, str] = {role: mark for mark in marks if (role := role_of(mark))}
    if marks.keys() == {"0", "1", "2"} and 2 * marks["0"] >= marks.total():  # as CelebA numbers them
        roles = {"train": "0", "eval": "1", "test": "2"}
    elif marks.keys() == {"0", "1"} and words_of(file.stem) == ["train", "test", "split"]:  # CUB's is_training_image
        roles = {"train": "1", "test": "0"}
    numbered = file.with_name("images.txt")
    for names_in in (None, *([str(numbered)] if is_file(numbered) else []))[::-1]:
        yield {role: SplitList(str(file), mark, names_in) for role, mark in roles.items()}
