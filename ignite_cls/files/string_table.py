"""Millions of strings in two buffers."""

from __future__ import annotations

from array import array
from collections.abc import Iterable


class StringTable:
    """A list of ``str`` objects would cost 60 bytes more an entry, and each forked worker would end up with its own
    copy of it, because reading an object writes to its reference count."""

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self._text = bytearray()
        self._bounds = array("I", [0])
        for string in strings:
            self.append(string)

    def append(self, string: str) -> None:
        self._text += string.encode("utf-8", "surrogatepass")
        try:
            self._bounds.append(len(self._text))
        except OverflowError:  # past 4 GiB of text
            self._bounds = array("q", [*self._bounds, len(self._text)])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> str:
        return self._text[self._bounds[index] : self._bounds[index + 1]].decode("utf-8", "surrogatepass")
