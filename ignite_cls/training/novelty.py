"""Let the best model say when a picture is unlike those that it has learnt from."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np
import torch

from ..data.samples import codes_of
from ..errors import UserError
from ..evaluation.features import Extracted
from ..evaluation.novelty import FEWEST_PICTURES, describe_features, features_of, scores_of
from ..experiment.build import Experiment
from ..experiment.trained_model import TrainedModel
from ..formats.novelty import USUAL_SHARE, Novelty, limit_for
from ..handlers.core.handler import Handler
from ..inference.postprocessing import ClassPostprocessor, LogitPostprocessor
from ..support.limits import require_range
from .linear_head import HeadInputs

logger = logging.getLogger(__name__)

_USUAL_PICTURES, _PICTURES_A_CLASS, _MOST_PICTURES = 600, 5, 3000


class DescribeFeatures(Handler):
    """It acts once the run has finished, on the best model.

    Args:
        share: Of new, ordinary pictures, that may be flagged.
    """

    stage = "log"

    def __init__(self, experiment: Experiment, share: float = USUAL_SHARE) -> None:
        require_range(0.001, 0.5, share=share)
        if not isinstance(experiment.task.postprocessor, LogitPostprocessor) or not experiment.splits.training:
            raise ValueError("it needs a classifier, and a Train.dataset")
        self._experiment, self._share, self._samples = experiment, share, experiment.splits.training.samples
        self._count = min(_MOST_PICTURES, max(_USUAL_PICTURES, _PICTURES_A_CLASS * experiment.task.num_outputs))

    def describe(self, known: HeadInputs | None) -> Novelty | None:
        """Of the experiment's model as it is. ``known`` spares a pass over the pictures. Call it on all ranks."""
        experiment = self._experiment
        trained, validation = experiment.trained, experiment.splits.validation
        try:
            found = self._features(trained, known)
        except UserError as error:
            logger.warning("The model will give no novelty scores. %s", error)
            return None
        if len(found.ids) < FEWEST_PICTURES or not found.blocks[0].isfinite().all():
            logger.info("The model will give no novelty scores, which take %d sound pictures.", FEWEST_PICTURES)
            return None
        has_classes = isinstance(experiment.task.postprocessor, ClassPostprocessor)
        classes = codes_of(self._samples.label(each) if has_classes else "" for each in found.ids.tolist())
        novelty = describe_features(found.blocks[0].numpy(), classes, self._samples.group_ids()[found.ids], self._share)
        if known or not validation:
            return novelty
        # Training draws its own pictures closer together than it does new ones.
        others = validation.samples.spread_samples(self._count // 2)
        scores = scores_of(trained, others, novelty)
        return replace(novelty, limit=max(novelty.limit, limit_for(scores, self._share))) if len(scores) else novelty

    def _features(self, trained: TrainedModel, known: HeadInputs | None) -> Extracted:
        if known:
            ids = known.members[0].ids
            rows = np.flatnonzero(np.isin(ids, self._samples.spread(self._count)))
            return Extracted(ids[rows], [torch.cat([x[rows] for member in known.members for x in member.blocks], 1)])
        found = features_of(trained, self._samples.spread_samples(self._count))
        return replace(found, ids=np.array(self._samples.spread(self._count))[found.ids])
