"""How a label file spells a class, and a list of several tags."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

TagReader = Callable[[str], Sequence[str]]

USUAL_SEPARATORS = ",;|"
_BRACKETED = re.compile(r"\[.*\]|\{\s*['\"].*\}|\(\s*['\"].*\)|\(\)", re.DOTALL)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ALL_QUOTED = re.compile(rf"(\s*({_QUOTED})\s*,?)+\s*")


def class_name(text: str) -> str:
    """One spelling for a name that macOS stores decomposed, or that a spreadsheet padded."""
    return unicodedata.normalize("NFC", text.strip())


def is_list(label: str) -> bool:
    """As JSON, Python or NumPy writes one."""
    return bool(_BRACKETED.fullmatch(label.strip()))


def items_in(label: str, separator: str | None = None) -> list[str]:
    """As they stand. Without a separator, any of the usual ones parts them."""
    text = label.strip()
    if is_list(text):
        text, separator = text[1:-1], None
        if _ALL_QUOTED.fullmatch(text):
            return [_unquoted(item) for item in re.findall(_QUOTED, text)]
        if re.fullmatch(r"[\d.\s]*", text):
            return text.split()
    return text.split(separator) if separator else re.split(f"[{USUAL_SEPARATORS}]", text)


@lru_cache(1 << 16)
def tags_in(label: str, separator: str | None = None) -> tuple[str, ...]:
    """Sorted, and each once. An empty label has none."""
    return tuple(sorted(set(map(class_name, items_in(label, separator))) - {""}))


def label_of_tags(tags: Sequence[str], separator: str | None = None) -> str:
    """What ``tags_in`` reads back."""
    joined = (separator or ", ").join(tags)
    return joined if set(tags_in(joined, separator)) == set(tags) else json.dumps(list(tags), ensure_ascii=False)


def _unquoted(item: str) -> str:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return parse(item)
    return item[1:-1]
