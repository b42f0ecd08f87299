"""Train a ``feature_stack``'s head in closed form, on all the training samples."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.nn import functional as F

from ..config.section import Section
from ..data.samples import SEEN, Samples
from ..errors import UserError
from ..evaluation.cross_fitting import folds_of
from ..evaluation.features import Extracted, FeatureExtractor
from ..evaluation.out_of_fold import OutOfFold
from ..experiment.build import Experiment
from ..handlers.core.collective import broadcast, rank
from ..handlers.core.events import at_epoch_end, before_forward, on_step_end
from ..handlers.core.handler import Handler
from ..handlers.core.run_state import run_state, veto_update
from ..handlers.core.stopping import agree_on_stops, request_stop
from ..handlers.evaluation import evaluation_mode
from ..models.feature_stack import NAME, FeatureStack
from ..optim.blending import Blend
from ..optim.distillation import distil_head
from ..optim.ridge import Labels, fit_head
from .cross_tuning import CrossTuning
from .teacher import Teacher

logger = logging.getLogger(__name__)


def labels_of(experiment: Experiment, ids: np.ndarray) -> tuple[Labels, bool]:
    """Of those training samples, and whether their groups can be left out. If not, each sample stands alone."""
    task, samples = experiment.task, experiment.splits.training_samples
    assert samples is not None
    if len(ids) < 2:
        raise UserError("Fewer than two training pictures can be read. Check the files.")
    targets = task.label_encoder()([*map(samples.label, ids.tolist())])
    are_tags = targets.ndim == 2
    targets = (targets if are_tags else F.one_hot(targets, task.num_outputs)).float()
    groups = samples.group_ids()[ids]
    has_folds = any(len(set(groups[column > 0])) > 1 for column in targets.numpy().T)
    are_balanced = task.config.metric.main_indicator == "balanced_acc"
    return Labels(targets, groups if has_folds else np.arange(len(ids)), are_tags, are_balanced), has_folds


@dataclass(frozen=True)
class HeadInputs:
    """All that a head is solved from. Each list of features has an entry for each member."""

    members: Sequence[Extracted]
    tuned_logits: Tensor | None = None
    """Out of fold."""
    teacher: Sequence[Extracted] = ()
    unlabelled: Sequence[Extracted] = ()
    """The members' features of those pictures, and then the teacher's."""

    def solve(self, labels: Labels) -> tuple[Tensor, Tensor, Tensor]:
        """The head's weight and bias, and its logits out of fold."""
        if self.teacher:
            pairs = zip([*self.members, *self.teacher], self.unlabelled, strict=True)
            features, count = [labelled.followed_by(others) for labelled, others in pairs], len(self.members)
            weight, bias, solution = distil_head(features[:count], features[count:], labels, folds_of(labels.groups))
        else:
            weight, bias, solution = fit_head([member.blocks for member in self.members], labels)
        if self.tuned_logits is None:
            return weight, bias, solution.logits
        blend = Blend.of(labels, solution.logits, self.tuned_logits)
        return *blend.head(weight, bias), blend.logits(solution.logits, self.tuned_logits)


class LinearHead(Handler):
    """Sets the head by ridge regression, after the steps that train any ``tuned`` copies.

    With none to train, the run ends after one step that changes nothing. Without ``Eval`` data, it is scored on its
    training samples, with each group left out in turn.

    Args:
        teacher: Slower ``members``, whose answers for up to ``count`` pictures in the folder ``unlabelled`` are learnt.
    """

    stage = "prepare"

    def __init__(self, experiment: Experiment, metadata: dict[str, Any], teacher: Section | None = None) -> None:
        self._experiment, model, samples = experiment, experiment.model, experiment.splits.training_samples
        if not isinstance(model, FeatureStack) or samples is None:
            raise ValueError(f"it needs the Architecture {NAME}, and a Train.dataset")
        if experiment.config.settings.eval_at_start or experiment.config.settings.eval_batch_step:
            raise ValueError(
                "there is no head to score before an epoch's end. Remove eval_at_start and eval_batch_step"
            )
        self._model, self._samples, self._solved_step = model, samples, -1
        self._tuning = CrossTuning(experiment, model.tuned) if model.tuned else None
        labelled = [samples, *(split.whole or split.samples for split in experiment.splits.scored)]
        self._teacher = Teacher(teacher, labelled) if teacher else None
        if self._teacher and experiment.pictures:
            metadata["pictures"] = self._teacher.added_to(experiment.pictures).describe()
        self.inputs: HeadInputs | None = None
        """Whoever has computed them already may set them. Given ``tuned_logits`` too, nothing is trained."""

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        agree_on_stops(engine)
        engine.add_event_handler(Events.ITERATION_STARTED, self._deal)
        before_forward(engine, self._spare_the_weights)
        on_step_end(engine, self._after_step)
        engine.add_event_handler(Events.COMPLETED, self._at_end)
        engine.add_event_handler(Events.STARTED, self._decide_whether_to_train)

    def _decide_whether_to_train(self, engine: Engine) -> None:
        self._trains = self._tuning is not None and (self.inputs is None or self.inputs.tuned_logits is None)

    def _deal(self, engine: Engine) -> None:
        if self._tuning:
            self._tuning.deal(engine)

    def _spare_the_weights(self, engine: Engine) -> None:
        if not self._trains:
            self._model.eval()  # or the norms would learn from the batch
            veto_update(engine)

    def _after_step(self, engine: Engine) -> None:
        if self._tuning:
            self._tuning.stop_dealing()
        if not self._trains:
            request_stop(engine, "the head is solved")
        if not self._trains or at_epoch_end(engine):
            self._solve(engine)

    def _at_end(self, engine: Engine) -> None:
        stop = run_state(engine).stop
        if self._solved_step != engine.state.iteration and not (stop and stop.signal):
            self._solve(engine)

    def _computed_inputs(self) -> HeadInputs:
        members = list(self._model.members)
        teachers = self._teacher.readers(self._experiment) if self._teacher else []
        labelled = self._extract(self._samples, [*members, *teachers])
        unlabelled = self._extract(self._teacher.pictures, [*members, *teachers]) if self._teacher else ()
        return HeadInputs(labelled[: len(members)], None, labelled[len(members) :], unlabelled)

    def _extract(self, samples: Samples, readers: list[Any]) -> list[Extracted]:
        pipeline = self._experiment.pipelines.evaluation
        extractor = FeatureExtractor(samples, np.arange(len(samples)), pipeline, self._experiment.runtime)
        with evaluation_mode(nn.ModuleList(readers)):
            found = extractor(lambda x: [block for each in readers for block in each(x)], pipeline.input_shape[1:])
        blocks = iter(found.blocks)
        return [replace(found, blocks=list(islice(blocks, len(reader.member.blocks)))) for reader in readers]

    def _solve(self, engine: Engine) -> None:
        inputs = self.inputs or self._computed_inputs()
        if self._tuning and self._trains:
            inputs = replace(inputs, tuned_logits=self._tuning.out_of_fold().blocks[0])
        self.inputs, self._solved_step = inputs, engine.state.iteration
        experiment, ids = self._experiment, inputs.members[0].ids
        labels, has_folds = labels_of(experiment, ids)
        solved: Any = broadcast(inputs.solve(labels) if rank() == 0 else None)
        weight, bias, logits = solved
        self._model.head.load_state_dict({"weight": weight, "bias": bias})
        logger.info("The head is solved on %s samples.", f"{len(ids):,}")
        groups = self._samples.group_ids() if has_folds else np.full(len(self._samples), SEEN)
        self.out_of_fold = OutOfFold(self._samples, ids, logits, experiment.task.label_encoder(), groups)
        if not experiment.splits.evaluation and not experiment.own.evaluation:
            experiment.evaluation["eval"] = self.out_of_fold
