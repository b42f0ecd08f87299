"""What the names of files and folders say about which pictures belong together."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ...images.decoding import IMAGE_SUFFIXES
from ..readers.split_names import role_of

_EXTENSION = re.compile(rf"\.({'|'.join(suffix[1:] for suffix in sorted(IMAGE_SUFFIXES))})$", re.IGNORECASE)
_CHANGES = (
    "aug|augment|augmented|[hv]?flip|flipped|mirror|mirrored|rot|rotate|rotated|blur|blurred|bright|brightness|"
    "contrast|noise|noisy|zoom|zoomed|shift|shifted|shear|crop|cropped|copy|orig|original"
)
_COPY_MARKS = re.compile(
    rf"""(_[a-z]+)?\.rf\.[0-9a-f]{{16,}}$  # Roboflow's
    | \.[a-z]+_[0-9a-f]{{8}}-[0-9a-f-]{{27}}$  # Augmentor's
    | ([-_. ]+({_CHANGES})([-_ ]?\(?\d{{1,3}}\)?)?)+$
    | ^(({_CHANGES})\d*[-_ ]+)+""",
    re.IGNORECASE | re.VERBOSE,
)
_FRAME = re.compile(r"(.*?[^-_. /])[-_. /]*(?<![a-z])frame[-_. ]?\d+", re.IGNORECASE)
_ONE_SUBJECT = ("patient", "subject", "participant", "lesion", "video", "vid", "clip")
_ONE_SOURCE = (
    *("writer", "person", "user", "case", "study", "slide", "scan", "session", "sequence", "seq", "scene"),
    *("book", "document", "doc", "page"),
)
_TOKEN = re.compile(r"[^-_. ()]+")
_MOST_LEVELS = 4


@dataclass(frozen=True)
class NameRule:
    """Samples belong together if ``key`` gives their names the same text, and that is not empty."""

    what: str
    key: Callable[[str], str]
    is_named: bool = True
    """Whether the names say what the key is. If not, it may as well be a kind of thing, or the label."""


def plain_name(key: str) -> str:
    """A sample's name without its extension, and without the folders that only tell its split."""
    *folders, file = key.split("/")
    return "/".join(
        [*(folder for folder in folders if folder != "." and not role_of(folder)), _EXTENSION.sub("", file)]
    )


def _original(name: str) -> str:
    folder, slash, stem = name.rpartition("/")
    original = _COPY_MARKS.sub("", stem)
    # Without a number or a hash left, as in cat_aug_12, the name tells the class and not the picture.
    return folder + slash + original if ".rf." in stem or re.search(r"\d", original) else ""


def _video(name: str) -> str:
    found = _FRAME.match(name)
    return found[1] if found else ""


def _numbered(pattern: re.Pattern[str], name: str) -> str:
    found = pattern.search(name)
    return found[0].lower() if found else ""


def _word_rule(word: str) -> NameRule:
    pattern = re.compile(rf"(?<![a-z]){word}[-_ ]?(id)?[-_ ]?\d+", re.IGNORECASE)
    return NameRule(f"their {word}", partial(_numbered, pattern))


def _folders(depth: int, name: str) -> str:
    parts = name.split("/")
    return "/".join(parts[:depth]) if len(parts) > depth else ""


def _start(count: int, name: str) -> str:
    """A name's first tokens. A negative count leaves out so many at the end."""
    stem = name.rpartition("/")[2]
    ends = [token.end() for token in _TOKEN.finditer(stem)]
    return stem[: ends[count - 1]] if len(ends) > abs(count) else ""


def repeat_rules(example_text: str) -> Iterator[NameRule]:
    """For pictures that are all but the same, or of one patient. ``example_text`` is some names, in lower case."""
    if ".rf." in example_text or re.search(f"{_CHANGES}|_[0-9a-f]{{8}}-", example_text):
        yield NameRule("the original of which they are copies", _original)
    if "frame" in example_text:
        yield NameRule("the video of which they are frames", _video)
    yield from (_word_rule(word) for word in _ONE_SUBJECT if word in example_text)


def source_rules(example_text: str) -> Iterator[NameRule]:
    """For different pictures from one source, such as the lines of a page. One of these rules is chosen."""
    yield from (_word_rule(word) for word in _ONE_SOURCE if word in example_text)
    for level in range(1, _MOST_LEVELS + 1):
        yield NameRule("their folder", partial(_folders, level), is_named=False)
    for count in (*range(1, _MOST_LEVELS), -1):
        yield NameRule("the start of their names", partial(_start, count), is_named=False)
