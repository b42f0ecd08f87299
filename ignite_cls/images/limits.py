"""How large a transform may make an image. Beyond this, a few bytes of a file could ask for gigabytes."""

from __future__ import annotations

from collections.abc import Sequence

from .decoding import UnreadableImage

MOST_INPUT_PIXELS = 4096 * 4096
LONGEST_SIDE = 16_384
LARGEST_PADDING = 1024


def check_size(name: str, size: int | Sequence[int]) -> None:
    """Of an option. Raises ``ValueError``."""
    sides = [size] if isinstance(size, int) else list(size)
    if len(sides) not in (1, 2) or not all(type(side) is int and side >= 1 for side in sides):
        raise ValueError(f"{name} must be a positive whole number, or [height, width], not {size}")
    if not is_within_limits(sides[0], sides[-1]):
        raise ValueError(f"{name} {size} is above the limit of {_LIMITS}")


def check_resized(width: int, height: int) -> None:
    """Of an image whose own shape decides its size after resizing. Raises ``UnreadableImage``."""
    if not is_within_limits(width, height):
        raise UnreadableImage(
            f"it is so elongated that resizing would make it {width:,} x {height:,}, above the limit of {_LIMITS}; "
            "cut it into pieces"
        )


def is_within_limits(width: int, height: int) -> bool:
    return width * height <= MOST_INPUT_PIXELS and max(width, height) <= LONGEST_SIDE


_LIMITS = f"{LONGEST_SIDE:,} pixels a side and {MOST_INPUT_PIXELS:,} in all"
