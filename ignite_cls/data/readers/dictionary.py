"""Dictionaries: one entry a line. Whitespace is data, and every line takes a class index, as in OpenOCR."""

from __future__ import annotations

import string
from pathlib import Path

from ...errors import UserError, listed
from ...support.findings import Findings
from ...support.text_files import read_lines, user_path

DEFAULT_CHARACTERS = string.digits + string.ascii_lowercase
ENGLISH_DICTIONARY = "EN_symbol_dict.txt"
ENGLISH_CHARACTERS = string.digits + string.ascii_letters + string.punctuation


def read_dictionary(
    path: str | None, use_space_char: bool, findings: Findings, encoding: str | None = None
) -> list[str]:
    if path is None:
        return list(DEFAULT_CHARACTERS)
    if Path(path).name == ENGLISH_DICTIONARY and not user_path(path).exists():
        entries = list(ENGLISH_CHARACTERS)
    else:
        entries = list(read_lines(path, encoding, "The dictionary"))
        if not any(len(entry) == 1 for entry in entries):
            raise UserError(
                f"{path}:1: no line holds exactly one character. Write one a line, with no spaces after it."
            )
        _report_oddities(path, entries, findings)
    return [*entries, " "] if use_space_char else entries


def _report_oddities(path: str, entries: list[str], findings: Findings) -> None:
    """Dropping such lines would shift every later index, and with it the meaning of weights trained elsewhere."""
    first_lines: dict[str, int] = {}
    repeated, unusable = [], []
    for number, entry in enumerate(entries, 1):
        if len(entry) != 1:
            unusable.append(f"{path}:{number} ({repr(entry[:30]) if entry else 'blank'})")
        elif first_lines.setdefault(entry, number) != number:
            repeated.append(f"{path}:{number} ({entry!r}, as on line {first_lines[entry]})")
    fix = "Each takes a class index that no label uses. Delete them, unless weights were trained with this very file."
    if repeated:
        findings.warn("dictionary_repeats", f"Repeated dictionary lines: {listed(repeated)}. {fix}")
    if unusable:
        findings.warn(
            "dictionary_oddities",
            f"Dictionary lines that are blank, a header, or longer than one character: {listed(unusable)}. {fix}",
        )
