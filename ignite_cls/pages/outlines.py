"""From the polygons and baselines that people draw to strips."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .ground_truth import MarkedPage
from .scans import Scan
from .strips import UPRIGHT, Strip, curve_through, frame_of, knots

_SAMPLES, _COLUMNS = 1200, 40
_SPIKES = 20
"""The percentage of a polygon's columns that may stick out of its strip."""
_VERTICAL_FROM = 2
"""The ratio of height to width from which a polygon holds a column of text."""
_SUSPECT_FROM = 1.5
"""The multiple of the page's usual height from which a strip is searched for blank paper."""
_BLANK_BELOW, _INTO_THE_LETTERS, _LEAST_MARGIN = 0.08, 0.15, 0.15
"""Shares of the rows' range of contrast, of the usual height above the baseline, and of the ink's height."""


class _Band(NamedTuple):
    strip: Strip
    baseline: float | None
    """How many heights below the strip's middle it lies."""


def strips_of(page: MarkedPage, scan: Scan) -> list[Strip | None]:
    """One for each line. None for a line that has no extent, or lies off the scan."""
    size = np.array(scan.size)
    scale = page.scale_to(*scan.size, scan.dpi)
    shapes = [[(points * scale).clip(0, size) for points in (line.polygon, line.baseline)] for line in page.lines]
    bands = [_band(*shape) for shape in shapes]
    heights = [band.strip.height for band in bands if band]
    usual = float(np.median(heights)) if heights else _spacing([baseline for _, baseline in shapes], size)
    bands = [band or _over_baseline(baseline, usual) for band, (_, baseline) in zip(bands, shapes, strict=True)]
    return [band and _without_paper(band, usual, scan.pixels) for band in bands]


def _is_drawn(baseline: np.ndarray) -> bool:
    return len(baseline) > 1 and np.hypot(*(baseline[-1] - baseline[0])) >= 2


def _band(polygon: np.ndarray, baseline: np.ndarray) -> _Band | None:
    if len(polygon) < 3 or np.ptp(polygon, axis=0).min() < 2:
        return None
    has_baseline = _is_drawn(baseline)
    frame = frame_of(_direction_by(baseline, polygon) if has_baseline else _long_axis(polygon))
    x, y = (_along(polygon) @ frame).T  # in pixels, along the line and across it
    columns = np.minimum((x - x.min()) / max(1, np.ptp(x)) * _COLUMNS, _COLUMNS - 1).astype(int)
    middles, tops, bottoms = np.array(
        [
            (x[inside].mean(), y[inside].min(), y[inside].max())
            for k in np.unique(columns)
            if (inside := columns == k).any()
        ]
    ).T
    thickness = float(np.median(bottoms - tops))
    along = knots(x.min(), x.max(), thickness)
    if has_baseline:
        drawn = baseline @ frame
        guide = np.interp(along, *drawn[np.argsort(drawn[:, 0])].T)
    else:
        guide = curve_through(middles, (tops + bottoms) / 2, thickness)(along)
    # The strip follows that guide, at the distances above and below it that hold most of the polygon.
    level = np.interp(middles, along, guide)
    top, bottom = np.percentile(tops - level, _SPIKES), np.percentile(bottoms - level, 100 - _SPIKES)
    if bottom - top < 2:
        return None
    strip = Strip(np.stack([along, guide + (top + bottom) / 2], axis=1) @ frame.T, float(bottom - top))
    return _Band(strip, -(top + bottom) / 2 / strip.height if has_baseline else None)


def _along(polygon: np.ndarray) -> np.ndarray:
    """Its corners, and evenly spaced points between them."""
    closed = np.concatenate([polygon, polygon[:1]])
    distances = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    steps = np.union1d(distances, np.linspace(0, distances[-1], _SAMPLES))
    return np.stack([np.interp(steps, distances, values) for values in closed.T], axis=1)


def _direction_by(baseline: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """One drawn leftwards is of text that is upside down or, if the text stands on it, of a right-to-left script."""
    direction = baseline[-1] - baseline[0]
    is_under_the_text = _along(polygon)[:, 1].mean() < baseline[:, 1].mean()
    return -direction if direction[0] < -abs(direction[1]) and is_under_the_text else direction


def _long_axis(polygon: np.ndarray) -> np.ndarray:
    """Of the smallest rectangle round it: rightwards, or downwards for a column of text."""
    edges = np.diff(polygon, axis=0, append=polygon[:1])
    longest = edges[np.argsort(np.hypot(*edges.T))[-32:]]
    frames = [frame_of(each) for each in (UPRIGHT, *longest) if each.any()]
    frame = min(frames, key=lambda each: np.ptp(polygon @ each, axis=0).prod())
    flat, steep = sorted(frame.T, key=lambda axis: abs(axis[1]))
    if np.ptp(polygon @ steep) >= _VERTICAL_FROM * np.ptp(polygon @ flat):
        return steep * np.sign(steep[1])
    return flat * np.sign(flat[0])


def _spacing(baselines: list[np.ndarray], size: np.ndarray) -> float:
    """Of a page that has nothing but baselines."""
    middles = [each.mean(axis=0) for each in baselines if _is_drawn(each)]
    gaps = [sorted(float(np.hypot(*(a - b))) for b in middles)[1] for a in middles] if len(middles) > 1 else []
    return max(4.0, float(np.percentile(gaps, 25)) if gaps else size.max() / 40)


def _over_baseline(baseline: np.ndarray, height: float) -> _Band | None:
    if not _is_drawn(baseline):
        return None
    distinct = baseline[np.diff(baseline, axis=0, prepend=[[-1, -1]]).any(axis=1)]
    rightwards = distinct if distinct[-1, 0] >= distinct[0, 0] else distinct[::-1]
    return _Band(Strip(rightwards, height).between(-0.75, 0.25), 0.25)


def _without_paper(band: _Band, usual: float, pixels: np.ndarray) -> Strip:
    """Segmenters stretch a polygon to the next line or the region's edge. A heading that is really tall stays so."""
    strip = band.strip
    if band.baseline is None or strip.height < _SUSPECT_FROM * usual:
        return strip
    grey = np.asarray(strip.cut(pixels).convert("L"), np.float32)
    rows, usual_share = len(grey), usual / strip.height
    strokes = np.square(np.diff(grey, axis=1)).mean(axis=1)
    is_blank = strokes < strokes.min() + _BLANK_BELOW * np.ptp(strokes)
    # From a row through the letters, up and down to the first blank one.
    inked_row = int(np.clip((0.5 + band.baseline - _INTO_THE_LETTERS * usual_share) * rows, 0, rows - 1))
    first_row = max(np.flatnonzero(is_blank[:inked_row]), default=0)
    last_row = inked_row + min(np.flatnonzero(is_blank[inked_row:]), default=rows - inked_row)
    top, bottom = first_row / rows - 0.5, last_row / rows - 0.5  # in heights from the strip's middle
    margin = max(_LEAST_MARGIN * (bottom - top), (usual_share - (bottom - top)) / 2)
    return strip.between(max(-0.5, top - margin), min(0.5, bottom + margin))
