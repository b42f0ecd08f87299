"""A crop in one of its four turns, and the way back from the model's frames to the crop's own columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...images.decoding import Picture, as_array, stored_size
from ...images.margins import TrimMargins
from ...images.text_resize import RecDynamicResize, TextResize
from ...images.turning import TurnTallText
from ..preprocessing import Decoded, Loaded, Preprocessor

_PADDING_STEP = 32


@dataclass(frozen=True)
class View:
    rotation: int
    aspect: float
    """Width over height, as it reaches the resize."""
    loaded: Loaded
    edges: tuple[int, int] | None
    """Where the input's left and right edge lie in the crop. None if a transform may have moved them."""
    takes_any_width: bool = False

    @classmethod
    def of(cls, picture: Picture, rotation: int, preprocessor: Preprocessor) -> View:
        if rotation:
            picture = np.ascontiguousarray(np.rot90(as_array(picture), rotation // 90))
        width, height = preprocessor.turned(stored_size(picture))
        loaded, edges = preprocessor.load(Decoded(picture)), _edges(picture, rotation, preprocessor)
        return cls(rotation, width / height, loaded, edges, isinstance(preprocessor.text_resize, RecDynamicResize))

    def less_padded(self) -> View:
        """PP-OCR pads a word to 320 columns. On a receipt, that would be half of all the work."""
        pixels, span = self.loaded
        width = _PADDING_STEP * (2 + span[1] // _PADDING_STEP)
        return replace(self, loaded=(pixels[:, :width], span)) if self.takes_any_width else self

    def columns(self, centres: tuple[float, ...]) -> tuple[tuple[int, int], ...]:
        """A character reaches halfway to its neighbours, but not across a gap that is far wider than the others."""
        if self.edges is None or not centres:
            return ()
        (pixels, (left, right)), (start, end) = self.loaded, self.edges
        shares = np.clip((np.array(centres) * pixels.shape[1] - left) / (right - left), 0, 1)
        ordered = np.unique(shares)
        usual = np.median(np.diff(ordered)) if len(ordered) > 1 else 1 / self.aspect
        bounds = [max(0, ordered[0] - usual / 2), *(ordered[1:] + ordered[:-1]) / 2, min(1, ordered[-1] + usual / 2)]
        cells = np.clip(list(pairwise(bounds)), (ordered - usual)[:, None], (ordered + usual)[:, None])
        columns = np.sort(np.rint(start + cells * (end - start)).astype(int), axis=1)[np.searchsorted(ordered, shares)]
        first = np.minimum(columns[:, 0], max(start, end) - 1)
        return tuple(zip(first.tolist(), np.maximum(columns[:, 1], first + 1).tolist(), strict=True))


def _edges(picture: Picture, rotation: int, preprocessor: Preprocessor) -> tuple[int, int] | None:
    kept = None
    for operation in preprocessor.sample_operations:
        if isinstance(operation, TurnTallText) and kept is None:
            if operation.turns(*stored_size(picture)):
                picture, rotation = operation(picture), (rotation + (270 if operation.clockwise else 90)) % 360
        elif isinstance(operation, TrimMargins) and kept is None:
            kept = operation.box(picture)[1]
        elif not isinstance(operation, TextResize):
            return None
    width = stored_size(picture)[0]
    start, end = (kept.start, kept.stop) if kept else (0, width)
    return (start, end) if rotation in (0, 90) else (width - start, width - end)
