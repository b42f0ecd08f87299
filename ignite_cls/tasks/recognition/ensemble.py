"""Let recognisers vote."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from ..ensemble import Ensemble, Member, PredictOptions
from ..results import Prediction

if TYPE_CHECKING:
    from .task import Recognition


class VotingEnsemble(Ensemble):
    """Models place their CTC peaks on different frames, so averaging frame by frame would blur them."""

    supported_options = ("allowed_characters",)
    takes_several = True

    def __init__(self, members: Sequence[Member], options: PredictOptions) -> None:
        super().__init__(members, options)
        if options.allowed_characters is not None:
            for member in members:
                cast("Recognition", member.task).allow_only(options.allowed_characters, member.model)

    def combine(self, by_member: Sequence[Sequence[Prediction]]) -> list[Prediction]:
        return [_vote(readings) for readings in zip(*by_member, strict=True)]


def _vote(readings: Sequence[Prediction]) -> Prediction:
    if len(readings) == 1:
        return readings[0]
    support: defaultdict[str | None, float] = defaultdict(float)
    for reading in readings:
        support[reading.prediction] += reading.confidence or 0
    winner = max(readings, key=lambda reading: (support[reading.prediction], reading.confidence or 0))
    return replace(winner, confidence=support[winner.prediction] / len(readings))
