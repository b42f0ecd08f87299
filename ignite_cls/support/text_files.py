"""Read the text files that people type or save, whatever their editor did to them."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..errors import UserError, suggest

MAX_LINE_CHARACTERS = 100_000
_MOST_NAME_BYTES = 255

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_ENCODING_FIX = "name its encoding, such as cp1252 or gb18030, in Global.encoding (for init and pack, --encoding)"


def user_path(text: str | os.PathLike[str]) -> Path:
    """A path as someone typed it, with ``~`` expanded."""
    if "\0" in os.fspath(text):
        raise UserError(f"The path {os.fspath(text)!r} holds a NUL character. Remove it.")
    if len(os.fsencode(max(Path(text).parts, key=len, default=""))) > _MOST_NAME_BYTES:
        raise UserError(f"The path {os.fspath(text)[:60]}... has a name of over {_MOST_NAME_BYTES} bytes. Shorten it.")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UserError(f"{text}: there is no user {Path(text).parts[0][1:]}. For your own home, write ~/.") from None


def missing_path(path: Path, what: str) -> str:
    """A sentence that says where the file was looked for, and what lies there under a similar name."""
    message = f"{what} {path} does not exist"
    if not path.is_absolute():
        message += f" (relative paths start from {Path.cwd()})"
    try:
        hint = suggest(path.name, (neighbour.name for neighbour in path.parent.iterdir()))
    except OSError:
        hint = ""
    return f"{message}. {hint if hint.startswith('Did') else 'Correct the path.'}"


def read_lines(
    path: str | Path, encoding: str | None = None, what: str = "The file", encoding_fix: str = _ENCODING_FIX
) -> Iterator[str]:
    """The lines without their ends, which may be LF, CRLF or CR. ``encoding`` is for files that are not Unicode."""
    path = user_path(path)
    if not path.exists():
        raise UserError(missing_path(path, what))
    try:
        with path.open("rb") as file:
            yield from decoded_lines(file, path, encoding, encoding_fix)
    except OSError as error:
        raise UserError(f"{what} {path} cannot be read: {error.strerror}. Name a readable text file.") from None


def decoded_lines(
    file: BinaryIO, name: str | Path, encoding: str | None = None, encoding_fix: str = _ENCODING_FIX
) -> Iterator[str]:
    """The same, of an open file."""
    advice = "Save it as UTF-8 text" + (f", or {encoding_fix}." if encoding_fix else ".")
    chosen, number = _encoding_of(file.read(4), encoding), 0
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, chosen, errors="surrogateescape")
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            number += 1
            if "\0" in line or (not line.isascii() and _UNDECODED_BYTE.search(line)):
                raise UserError(f"{name}:{number}: this is not {chosen.removesuffix('-sig')} text. {advice}")
            line = line.removesuffix("\n")
            if len(line) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{name}:{number}: the line is longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one entry on each line."
                )
            yield line
    except (LookupError, ValueError) as error:
        if isinstance(error, UnicodeError):
            raise UserError(f"{name}: cut short or damaged after line {number} ({error}). {advice}") from None
        raise UserError(f"{name}: '{encoding}' is not an encoding of text. Try cp1252 or gb18030.") from None


def whole_text(content: bytes, name: str | Path, encoding: str | None = None) -> str:
    """Of a document whose lines may have any length."""
    try:
        return content.decode(_encoding_of(content, encoding))
    except (UnicodeError, LookupError) as error:
        raise UserError(f"{name} cannot be decoded ({error}). Save it as UTF-8 text, or {_ENCODING_FIX}.") from None


def _encoding_of(start: bytes, requested: str | None) -> str:
    unicode_form = json.detect_encoding(start)
    return requested if requested and unicode_form == "utf-8" else unicode_form


def new_file(path: str | Path, force: bool) -> Path:
    """A path that may be written, with its folder made."""
    file = user_path(path)
    if file.is_dir() or (os.path.lexists(file) and not force):
        raise UserError(
            f"{file} exists. Choose another name" + ("." if file.is_dir() else ", or pass --force to replace it.")
        )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"The folder {file.parent} cannot be made: {error.strerror}. Choose another path.") from None
    return file
