"""What every source offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from ...errors import one_line
from ...files.filesystem import exists, is_folder
from ...images.decoding import Stored, stored_size
from ...support.text_files import missing_path, user_path


class Source(ABC):
    title: str
    """The file or folder, for messages."""
    classes: Sequence[str] | None = None
    """The class order, if the source has one of its own."""
    malformed: Sequence[tuple[str, str]] = ()
    """Where entries that are no samples stand, and what is wrong with each."""
    notes: Sequence[str] = ()
    """For the user: what it has passed over for a reason that is no fault."""
    ratio: float = 1.0
    """The share of the samples that an epoch uses."""
    has_groups = has_folds = False
    has_names = False
    """True if ``key`` is a name that someone gave, and not a row's number."""
    finds_files = False
    """True if its samples are whatever images lie in a folder, and not those that a list names."""
    is_generated = False
    """True if each read draws a new picture."""
    numbers_are_indices = True
    """False where a label such as ``3`` is a name."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def label(self, row: int) -> str: ...

    @abstractmethod
    def read(self, row: int) -> Stored:
        """Raises ``UnreadableImage``."""

    def read_for_training(self, row: int) -> Stored:
        """A source may vary it, with Python's ``random``, if ``recorded_size`` is its size."""
        return self.read(row)

    def group(self, row: int) -> str:
        """The patient, writer or video whose samples a split keeps together. Empty if there is none."""
        return ""

    def fold(self, row: int) -> str:
        """The fold that the data itself assigns the sample to. Empty if there is none."""
        return ""

    def key(self, row: int) -> str:
        """The sample's name within the source, which stays the same when the data moves."""
        return str(row + 1)

    def path(self, row: int) -> str | None:
        """The image's own file, if it has one."""
        return None

    def name(self, row: int) -> str:
        return self.path(row) or f"{self.title}#{self.key(row)}"

    def where(self, row: int) -> str:
        """What a person must edit to change the sample."""
        return one_line(self.name(row))

    def byte_count(self, row: int) -> int:
        """Learnt without reading the image, and 0 if that is impossible. Raises ``UnreadableImage`` if it is absent."""
        return 0

    def recorded_size(self, row: int) -> tuple[int, int] | None:
        """The width and height, if the source has them apart from the image."""
        return None

    def size(self, row: int) -> tuple[int, int]:
        return self.recorded_size(row) or stored_size(self.read(row))

    def epoch_share(self, count: int) -> int:
        return round(count * self.ratio)


def existing_folder(path: str, key: str = "data_dir") -> Path:
    folder = user_path(path)
    if not exists(folder):
        raise ValueError(missing_path(folder, f"{key}"))
    if not is_folder(folder):
        raise ValueError(f"{key} {folder} is a file. Name a folder")
    return folder


def with_ratios(sources: Sequence[Source], ratio_list: float | Sequence[float] | None) -> list[Source]:
    ratios = list(ratio_list) if isinstance(ratio_list, Sequence) else [1.0 if ratio_list is None else ratio_list]
    if len(ratios) not in (1, len(sources)) or not all(0 <= ratio <= 1 for ratio in ratios):
        raise ValueError(f"ratio_list must be one number from 0 to 1, or {len(sources)} of them, not {ratio_list}")
    for index, source in enumerate(sources):
        source.ratio = ratios[index % len(ratios)]
    return list(sources)
