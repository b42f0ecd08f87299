"""Keep each fold of the training samples from one of a stack's tuned copies."""

from __future__ import annotations

import numpy as np
import torch
from ignite.engine import Engine

from ..evaluation.cross_fitting import folds_of
from ..evaluation.features import Extracted, FeatureExtractor
from ..experiment.build import Experiment
from ..handlers.core.collective import broadcast_buffers
from ..handlers.evaluation import evaluation_mode
from ..models.tuned_copies import TunedCopies


class CrossTuning:
    """Copy k never learns from fold k."""

    def __init__(self, experiment: Experiment, copies: TunedCopies) -> None:
        samples = experiment.splits.training_samples
        assert samples is not None
        self._experiment, self._copies, self._samples = experiment, copies, samples
        self._folds = folds_of(samples.group_ids(), len(copies))

    def deal(self, engine: Engine) -> None:
        """Call as an iteration starts. A sample goes to its other copies in turn."""
        ids, count = np.asarray(self._experiment.training.sample_ids(engine.state.batch)), len(self._copies)
        turns = (ids + engine.state.iteration) % (count - 1)
        self._copies.dealt = torch.from_numpy((self._folds[ids] + 1 + turns) % count)

    def stop_dealing(self) -> None:
        self._copies.dealt = None

    def out_of_fold(self) -> Extracted:
        """Its one block has each sample's logits from the copy that has not seen it. Call it on all ranks."""
        broadcast_buffers(self._copies)
        with evaluation_mode(self._copies):
            return Extracted.joined([self._logits_of(fold) for fold in range(len(self._copies))])

    def _logits_of(self, fold: int) -> Extracted:
        pipeline, ids = self._experiment.pipelines.evaluation, np.flatnonzero(self._folds == fold)
        extractor = FeatureExtractor(self._samples, ids, pipeline, self._experiment.runtime)
        return extractor(lambda images: [self._copies[fold](images)], pipeline.input_shape[1:], "out of fold")
