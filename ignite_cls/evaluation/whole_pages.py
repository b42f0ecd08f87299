"""``eval --detector``: read the pages of an evaluation set from their scans alone."""

from __future__ import annotations

import logging
from typing import Any

from rapidfuzz.distance import Levenshtein

from ..data.samples import SEEN, Samples
from ..data.sources.pages import PageDataSet
from ..errors import UserError
from ..handlers.progress import progress_bar
from ..images.decoding import UnreadableImage
from ..pages.detection import TextDetector
from ..pages.reader import PageReader
from ..pages.scans import scan_at
from ..pages.scoring import PageScores

logger = logging.getLogger(__name__)


def score_pages(samples: Samples, reader: PageReader, detector: TextDetector) -> dict[str, Any]:
    """Of the pages that these lines are on."""
    pages, learnt = {}, set()
    for (source, row), group in zip(samples, samples.group_ids(), strict=True):
        if not isinstance(source, PageDataSet):
            raise UserError(f"--detector scores whole pages, and {source.title} has none with ground truth.")
        pages[key := (source.title, source.group(row))] = source, row
        learnt |= {key} if group == SEEN else set()
    scores = PageScores(Levenshtein.distance)
    with progress_bar(len(pages), "pages", "page") as bar:
        for source, row in pages.values():
            file, marked = source.page(row)
            try:
                scan = scan_at(file, marked.index)
            except UnreadableImage as fault:
                raise UserError(f"{file}: {fault}. Replace the scan, or remove its ground truth.") from None
            scores.add(marked, reader.along(marked, scan, file), reader.with_detector(detector, scan, file))
            bar.update()
    return scores.result() | {"pages_learnt_from": len(learnt)}
