"""Let recognisers vote."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, cast

from ...images.decoding import Stored
from ..ensemble import Ensemble, Model, PredictOptions
from ..results import Prediction
from .pages import looks_like_a_page
from .postprocessing import TextPostprocessor
from .views import View

logger = logging.getLogger(__name__)

# In nats. They make a sure word outweigh one sure letter, which a word on its side often reads as.
_CHARACTER_BONUS = 0.15
_UPRIGHT_BONUS = 0.1
_TALL_PENALTY = 2.0


class VotingEnsemble(Ensemble):
    """Models place their CTC peaks on different frames, so averaging frame by frame would blur them."""

    supported_options: ClassVar[tuple[str, ...]] = ("allowed_characters", "pattern", "lexicon", "rotations")
    takes_several = True

    def __init__(self, models: Sequence[Model], options: PredictOptions) -> None:
        super().__init__(models, options)
        self._has_seen_page = False
        for postprocessor in (cast("TextPostprocessor", model.postprocessor) for model in models):
            if options.allowed_characters is not None:
                postprocessor.allow_only(options.allowed_characters)
            if options.pattern is not None or options.lexicon is not None:
                postprocessor.constrain(options.pattern, options.lexicon)
                postprocessor.constraint()  # so that it is refused before the first image

    def load(self, image: Stored) -> list[list[View]]:
        pictures = [model.preprocessor.decoder(image) for model in self.models]
        if not self._has_seen_page and looks_like_a_page(pictures[0]):
            self._has_seen_page = True
            logger.warning(
                "An image looks like a page of several lines, but a recogniser reads one line. To read pages with it: "
                "ignite-cls read MODEL PAGES --detector FILE --out DIR"
            )
        rotations = (0, 90, 180, 270) if self.options.rotations else (0,)
        pairs = zip(self.models, pictures, strict=True)
        return [[View.of(picture, rotation, model.preprocessor) for rotation in rotations] for model, picture in pairs]

    def _run(self, model: Model, images: Sequence[list[View]]) -> list[Prediction]:
        readings = iter(super()._run(model, [view.loaded for views in images for view in views]))
        is_constrained = bool(cast("TextPostprocessor", model.postprocessor).allowed)
        answers = []
        for views in images:
            candidates = [(view, next(readings)) for view in views]
            view, reading = max(candidates, key=lambda pair: _plausibility(pair[0], pair[1], is_constrained))
            answers.append(
                Prediction(
                    reading.prediction,
                    reading.confidence,
                    characters=reading.characters,
                    columns=view.columns(getattr(reading, "centres", ())),
                    rotation=view.rotation if self.options.rotations else None,
                )
            )
        return answers

    def _combine(self, by_model: Sequence[list[Prediction]]) -> list[Prediction]:
        return [_vote(readings) for readings in zip(*by_model, strict=True)]


def _plausibility(view: View, reading: Prediction, is_constrained: bool) -> float:
    """That this turn is the upright one."""
    confidences = [reading.confidence or 0.0] if is_constrained else [p for _, p in reading.characters]
    if not reading.characters or not min(confidences) > 0:
        return -math.inf
    prior = _UPRIGHT_BONUS * (view.rotation == 0) + _TALL_PENALTY * min(0, math.log(1.5 * view.aspect))
    return sum(map(math.log, confidences)) + _CHARACTER_BONUS * len(reading.characters) + prior


def _vote(readings: Sequence[Prediction]) -> Prediction:
    if len(readings) == 1:
        return readings[0]
    support: defaultdict[str, float] = defaultdict(float)
    for reading in readings:
        support[reading.text] += reading.confidence or 0
    winner = max(readings, key=lambda reading: (support[reading.text], reading.confidence or 0))
    return replace(winner, confidence=support[winner.text] / len(readings))
