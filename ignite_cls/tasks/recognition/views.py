"""A crop in one of its four turns, and the way back from the model's frames to the crop's own columns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...data.images import Picture, as_array, stored_size
from ...data.pipeline import Decoded, Pipeline
from ...data.transforms.margins import TrimMargins
from ...data.transforms.text_resize import Span, TextResize
from ...data.transforms.turning import TurnTallText


@dataclass(frozen=True)
class View:
    rotation: int
    aspect: float
    """Width over height, as it reaches the resize."""
    loaded: tuple[np.ndarray, Span]
    edges: tuple[int, int] | None
    """Where the input's left and right edge lie in the crop. None if a transform may have moved them."""

    @classmethod
    def of(cls, picture: Picture, rotation: int, pipeline: Pipeline) -> View:
        if rotation:
            picture = np.ascontiguousarray(np.rot90(as_array(picture), rotation // 90))
        width, height = pipeline.turned(stored_size(picture))
        return cls(rotation, width / height, pipeline.load(Decoded(picture)), _edges(picture, rotation, pipeline))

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


def _edges(picture: Picture, rotation: int, pipeline: Pipeline) -> tuple[int, int] | None:
    kept = None
    for operation in pipeline.sample_operations:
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
