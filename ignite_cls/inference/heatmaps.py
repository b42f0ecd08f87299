"""Where a classifier looked: hide parts of the picture, and see how much of its evidence goes.

It needs no gradients and nothing of the network's insides, so it is the same for a CNN, a transformer and an export.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image, ImageFilter

from ..errors import UserError
from ..images.decoding import Stored, as_array
from .ensemble import Model
from .postprocessing import ClassPostprocessor, LogitPostprocessor, as_numpy
from .preprocessing import Decoded

Window = tuple[float, float, float]
"""Its left, top and side, as shares of the picture's width and height."""

FINEST = 3
_FOLLOWED = (2, 1)
"""How many of the windows that matter most are looked into, at each finer level."""
_FIRST_WINDOWS = [(column / 6, row / 6, 1 / 3) for row, column in product(range(5), repeat=2)]
_CELLS = 48
_FILL_SIDE, _OPACITY = 3, 0.65


@dataclass(frozen=True)
class Heatmap:
    """The evidence for a class, over the picture as a viewer shows it."""

    picture: np.ndarray
    """uint8 RGB."""
    evidence: np.ndarray
    """From 0 to 1, with the picture's height and width."""

    @property
    def peak(self) -> tuple[int, int]:
        """The column and the row."""
        row, column = np.unravel_index(self.evidence.argmax(), self.evidence.shape)
        return int(column), int(row)

    def drawn(self) -> Image.Image:
        """The picture, with red and then yellow where the evidence lies."""
        red, green, blue = np.ones_like(self.evidence), self.evidence**4, np.zeros_like(self.evidence)
        colours = Image.merge("RGB", [_band(red), _band(green), _band(blue)])
        return Image.composite(colours, Image.fromarray(self.picture), _band(_OPACITY * self.evidence))


def _band(shares: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(255 * shares).astype(np.uint8))


def require_heatmaps(model: Model) -> None:
    if not isinstance(model.postprocessor, LogitPostprocessor):
        raise UserError("Heatmaps are for classifiers. For text, the JSON records have each character's columns.")


def heatmap_of(model: Model, image: Stored, labels: Sequence[str] | str, levels: int = FINEST) -> Heatmap:
    """For that class, or those tags. The first level takes 26 passes, and all three 53."""
    decoder = model.preprocessor.decoder
    picture = as_array(decoder(image))
    probe, windows, heat = _Occluder(model, picture, labels), _FIRST_WINDOWS, np.zeros((_CELLS, _CELLS))
    for level in range(levels):
        losses = probe.losses(windows)
        heat += 2**level * _spread(windows, losses)  # a smaller window tells more of where the evidence is
        leading = np.argsort(-losses)[: _FOLLOWED[min(level, 1)]]
        windows = [part for index in leading for part in _parts_of(windows[index])]
    heat = (heat - np.median(heat)).clip(min=0)
    smooth = _band(heat / (heat.max() or 1)).filter(ImageFilter.GaussianBlur(0.8))
    evidence = np.asarray(smooth.convert("F").resize(picture.shape[1::-1], Image.Resampling.BILINEAR))
    evidence = evidence / (evidence.max() or 1)
    shown = np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3))
    return Heatmap(np.ascontiguousarray(shown[..., :: -1 if decoder.img_mode == "BGR" else 1]), evidence)


class _Occluder:
    def __init__(self, model: Model, picture: np.ndarray, labels: Sequence[str] | str) -> None:
        self._model, self._picture, self._size = model, picture, picture.shape[1::-1]
        # The colours around it, since a flat patch would be evidence of its own.
        colours = Image.fromarray(picture).resize((_FILL_SIDE, _FILL_SIDE), Image.Resampling.BOX)
        self._fill = np.asarray(colours.resize(self._size, Image.Resampling.BILINEAR))
        self._is_said = np.isin(model.postprocessor.labels, labels)
        self._whole = self._evidence([(0, 0, 0)])[0]

    def losses(self, windows: Sequence[Window]) -> np.ndarray:
        """By how much hiding each lowers the evidence."""
        return np.nan_to_num(self._whole - self._evidence(windows))

    def _evidence(self, windows: Sequence[Window]) -> np.ndarray:
        """As log-odds, which keep moving where a probability is stuck at 1."""
        model, is_said = self._model, self._is_said
        loaded = [model.preprocessor.load(Decoded(self._without(window))) for window in windows]
        logits = np.array(model.in_batches(loaded, lambda batch: as_numpy(model.backend(batch))), np.float64)
        if not is_said.any():  # no tag applies, so show what speaks for the likeliest
            return logits.max(axis=1)
        if not isinstance(model.postprocessor, ClassPostprocessor) or is_said.all():
            return logits[:, is_said].sum(axis=1)
        return logits[:, is_said].sum(axis=1) - logits[:, ~is_said].mean(axis=1)

    def _without(self, window: Window) -> np.ndarray:
        picture, place = self._picture.copy(), _place_of(window, *self._size)
        picture[place] = self._fill[place]
        return picture


def _place_of(window: Window, width: int, height: int) -> tuple[slice, slice]:
    left, top, side = window
    rows, columns = (slice(round(at * size), round((at + side) * size)) for at, size in ((top, height), (left, width)))
    return rows, columns


def _parts_of(window: Window) -> list[Window]:
    left, top, side = window
    return [(left + column * side / 4, top + row * side / 4, side / 2) for row, column in product(range(3), repeat=2)]


def _spread(windows: Sequence[Window], losses: np.ndarray) -> np.ndarray:
    """For each cell, the mean loss of the windows that cover it, and of one more that loses nothing.

    Without that one, a cell at the edge would tie with the evidence beside it, which its few windows all hide too.
    """
    totals, counts = np.zeros((2, _CELLS, _CELLS))
    for window, loss in zip(windows, losses, strict=True):
        totals[_place_of(window, _CELLS, _CELLS)] += loss
        counts[_place_of(window, _CELLS, _CELLS)] += 1
    return totals / (counts + 1)
