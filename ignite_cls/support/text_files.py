"""Read the text files that people type or save, whatever their editor did to them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import UserError, suggest

MAX_LINE_CHARACTERS = 100_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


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
    path: str | Path,
    encoding: str | None = None,
    what: str = "The file",
    encoding_fix: str = "set Global.encoding: {0} (for init and pack, pass --encoding {0})",
) -> Iterator[str]:
    """The lines without their ends, which may be LF, CRLF or CR. A byte-order mark outranks ``encoding``."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(missing_path(path, what))
    number = 0
    try:
        chosen = _encoding_of(path, encoding)
        with path.open(encoding=chosen, errors="strict" if "16" in chosen else "surrogateescape") as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if line[-1] == "\n":
                    line = line[:-1]
                elif len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{path}:{number}: the line is longer than {MAX_LINE_CHARACTERS:,} characters. "
                        "Put one entry on each line."
                    )
                if not line.isascii() and _UNDECODED_BYTE.search(line):
                    raise UserError(_wrong_encoding(path, number, line, chosen, encoding_fix))
                yield line
    except UnicodeError as error:
        raise UserError(
            f"{path}: cut short or damaged after line {number} ({error}). Save it again as UTF-8."
        ) from None
    except OSError as error:
        raise UserError(f"{what} {path} cannot be read: {error.strerror}. Name a readable text file.") from None


def _encoding_of(path: Path, requested: str | None) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    for mark, name in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return name
    if requested:
        try:
            return codecs.lookup(requested).name
        except LookupError:
            raise UserError(f"{path}: '{requested}' is not an encoding. Try utf-8, cp1252 or gb18030.") from None
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook or an archive, not text. Save it as CSV.")
    if b"\0" in head:
        even, odd = head[::2].count(0), head[1::2].count(0)
        if min(even, odd) * 4 > max(even, odd) or max(even, odd) * 16 < len(head):
            raise UserError(f"{path} is not a text file. Check the path.")
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _wrong_encoding(path: Path, number: int, line: str, tried: str, fix: str) -> str:
    import charset_normalizer

    raw = line.encode(tried.removesuffix("-sig"), "surrogateescape")
    with path.open("rb") as file:
        sample = file.read(1 << 18) + raw
    runs = re.findall(rb"[\x80-\xff]+", sample)
    # Statistics fail on a few accents in ASCII, and that case is nearly always Western Windows text.
    is_western = sum(len(run) == 1 for run in runs) >= 0.6 * len(runs)
    best = None if is_western else charset_normalizer.from_bytes(sample).best()
    guess = best.encoding if best else "cp1252"
    advice = f", or {fix.format(guess)}" if fix else ""
    return (
        f"{path}:{number}: the text is not in the {tried.removesuffix('-sig').upper()} encoding. It may be {guess}, "
        f"in which the line reads {raw.decode(guess, 'replace')[:80]!r}. Save the file as UTF-8{advice}."
    )
