"""Samples as small pictures for a page."""

from __future__ import annotations

import base64
import io
import os

import numpy as np

from ..data.images import UnreadableImage, as_pil, decode
from ..data.order import evaluation_seeds
from ..data.samples import Samples
from ..handlers.core.randomness import seed_host


def picture_of(samples: Samples, sample: int) -> str:
    """A data URI."""
    part, row = samples.locate(sample)
    # So that rendered text comes out as it did in the evaluation.
    seed_host(int(evaluation_seeds(np.array([sample]))[0]))
    file = io.BytesIO()
    try:
        picture = as_pil(decode(part.source.read(row)))
        picture.thumbnail((280, 168))
        picture.save(file, "JPEG", quality=88)
    except UnreadableImage:
        pass  # only our default decoder refuses it; the tile still names it
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def short_name(name: str) -> str:
    return os.path.join(*name.split(os.sep)[-2:])
