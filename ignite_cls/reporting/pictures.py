"""Samples as small pictures for a page."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

import numpy as np

from ..data.order import evaluation_seeds
from ..data.samples import Samples
from ..formats.labels import tags_in
from ..handlers.core.randomness import seed_host
from ..images.data_uri import as_data_uri
from ..images.decoding import UnreadableImage, as_pil, decode
from ..inference.ensemble import Model
from ..inference.heatmaps import heatmap_of
from ..inference.postprocessing import LogitPostprocessor
from ..tasks.results import SampleResult

_SIZE, _MOST_HEATMAPS = (280, 168), 6


def picture_of(samples: Samples, sample: int) -> str:
    """A data URI."""
    part, row = samples.locate(sample)
    # So that rendered text comes out as it did in the evaluation.
    seed_host(int(evaluation_seeds(np.array([sample]))[0]))
    try:
        return as_data_uri(as_pil(decode(part.source.read(row))), _SIZE)
    except UnreadableImage:
        return "data:,"  # only our default decoder refuses it; the tile still names it


def heatmaps_of(model: Model, samples: Samples, errors: Sequence[SampleResult], seconds: float) -> Iterator[str]:
    """Data URIs, for as many of the first as the time allows. They show the evidence for the wrong answer."""
    if not isinstance(model.postprocessor, LogitPostprocessor) or seconds <= 0:
        return
    started = time.monotonic()
    for number, error in enumerate(errors[:_MOST_HEATMAPS], 1):
        part, row = samples.locate(error.sample)
        text, own = error.prediction, model.postprocessor
        said = [text] if text in own.labels else list(tags_in(text, own.separator))
        yield as_data_uri(heatmap_of(model, part.source.read(row), said, levels=2).drawn(), _SIZE)
        if (time.monotonic() - started) * (number + 1) / number > seconds:
            return
