"""Where to get a file that OpenOCR's stock configs name."""

from __future__ import annotations

from pathlib import PurePath

_HOME = "https://github.com/Topdu/OpenOCR"


def where_published(path: str) -> str:
    """A sentence to add to the message about a missing file. Empty unless it looks like one of those."""
    file = PurePath(path)
    if "tools/utils/" in file.as_posix():
        return f" OpenOCR publishes it in tools/utils of {_HOME}, and of its package openocr-python."
    if file.name.startswith("openocr_") or "output/rec/" in file.as_posix():
        return f" OpenOCR publishes its weights at {_HOME}/releases, and in each method's README under configs/rec."
    return ""
