"""Keep a pretrained recogniser's abilities while it is tuned, and teach it the characters that it lacks."""

from __future__ import annotations

import logging
import random
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from fontTools.unicodedata import script
from ignite.engine import Engine, Events
from torch import Tensor

from ..data.synthetic.everyday import EverydayText, machine_fonts
from ..data.synthetic.fonts import FontSet
from ..data.synthetic.lessons import phrases_for
from ..data.synthetic.render import render_plain, render_scene
from ..errors import listed
from ..experiment.build import Experiment
from ..handlers.core.collective import rank
from ..handlers.core.evaluators import on_evaluation
from ..handlers.core.handler import Handler
from ..handlers.core.limits import require_range
from ..handlers.core.loss_terms import ForwardPass, add_loss_term
from ..handlers.core.randomness import derive_seed, generator, seed_host
from ..handlers.core.run_state import EvaluationResult, run_state
from ..handlers.evaluation import evaluation_mode
from ..inference.text.spelling import composed
from ..models.pretrained import Pretrained, pretrained_source
from ..models.recognition.graph_recogniser import GraphRecogniser
from ..tasks.recognition.losses import CTCLoss
from .drift import drift, model_of, outputs_of
from .frozen_features import FrozenFeatures
from .rendered_pool import RenderedPool

logger = logging.getLogger(__name__)

SCORE = "rendered_acc"
_MOST_CROPS, _CROPS_A_STEP, _SCORED = 1000, 3, 100
_SCENE_SHARE = 0.8
_SHARE, _LESSON_SHARE = 0.3, 0.15
"""Of a batch's frames."""
_MANY_LESSONS, _SMALLEST_SHARE = 400, 0.1


class Rehearsal(Handler):
    """Each step also shows the model rendered everyday text, on which it is to give what its start gave.

    Characters that the start lacks are rendered too, in the labels' own words, and learnt with their text. Each
    evaluation gets ``rendered_acc``: the share of other everyday crops that the model reads.

    Args:
        weight: Scales the loss on the everyday text. With 0 the model may forget.
        teacher: For a start that was tuned before: the model that it came from. Otherwise each run's losses add up.
    """

    stage = "evaluate"  # so that the score is there for the logs

    def __init__(
        self, experiment: Experiment, total_steps: int, weight: float = 1.0, teacher: str | None = None
    ) -> None:
        require_range(0, weight=weight)
        self._experiment, self._weight, self._teacher = experiment, weight, teacher
        self._model = cast("GraphRecogniser", experiment.model)
        self._charset: Any = experiment.task.label_encoder()
        self._count = min(_MOST_CROPS, _CROPS_A_STEP * total_steps)
        self._state: dict[str, Any] = {}
        self._is_active = False

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        self._engine = engine
        if isinstance(self._model, GraphRecogniser):
            engine.add_event_handler(Events.STARTED, self._prepare)
            add_loss_term(engine, "rehearsal", self._loss)
            on_evaluation(engine, self._add_score)

    def _prepare(self) -> None:
        if self._is_active or (self._engine.state.iteration and not self._state):  # a run that began without it
            return
        experiment, task, fonts = self._experiment, self._experiment.task, machine_fonts()
        self._count = self._state.get("count", self._count)  # the run may have been made longer
        teacher = None if self._state else self._teachers_weights()
        known = set(teacher.checkpoint["task"]["labels"] if teacher else task.pretrained_labels or task.labels)
        new = self._state.get("new_characters", [label for label in task.labels if label not in known])
        caches = (each for each in run_state(self._engine).handlers if isinstance(each, FrozenFeatures))
        self._cache = next(caches, None)
        taught = {script(each) for each in new if each.isalpha()}
        seed_host(derive_seed(experiment.config.settings.seed, "rehearsal"))
        # Without the labels' own scripts, so that a run that goes on from this one is scored on the same crops.
        self._scored = self._everyday_pool(task.labels[(self._model.decoder.trained_outputs or 1) - 1 :], _SCORED)
        untaught = [each for each in task.labels if script(each[:1] or " ") not in taught]
        self._kept = self._everyday_pool(untaught, self._count if self._weight else 0)
        self._lessons = self._pool(self._phrases_with(new, fonts), fonts, 0)
        # On a machine with other fonts the pictures differ, and the model as it is stands in for its start.
        if self._state.get("pictures") != self._kept.digest:
            self._state = {"new_characters": new, "count": self._count, "pictures": self._kept.digest}
            self._state["outputs"] = outputs_of(model_of(teacher, experiment) if teacher else self._model, self._kept)
        self._is_active = True

    def _teachers_weights(self) -> Pretrained | None:
        architecture = self._experiment.config["Architecture"].copy()
        architecture["pretrained"] = self._teacher
        return pretrained_source(architecture)

    def _everyday_pool(self, characters: Sequence[str], count: int) -> RenderedPool:
        everyday = EverydayText(characters, machine_fonts())
        return self._pool([everyday() for _ in range(count)], machine_fonts(), _SCENE_SHARE)

    def _pool(self, texts: Sequence[str], fonts: FontSet, scene_share: float) -> RenderedPool:
        pictures = [
            render_scene(text, fonts.choose(text), random.random() < 0.7, 320)
            if random.random() < scene_share
            else render_plain(text, fonts.choose(text))
            for text in texts
        ]
        return RenderedPool(self._experiment, self._cache, texts, pictures)

    def _phrases_with(self, new: Sequence[str], fonts: FontSet) -> list[str]:
        if missing := [each for each in new if not fonts.can_draw(each)]:
            logger.info("No font here has %s, so only the samples teach them.", listed(missing, 10))
        samples, count = self._experiment.splits.training_samples, self._model.decoder.trained_outputs
        if not samples or not new:
            return []
        trained = set(self._charset.labels[: count and count - 1])
        labels = [composed(samples.label(sample)) for sample in samples.spread(20_000)]
        return phrases_for(new, labels, lambda text: trained.issuperset(text) and fonts.can_draw(text), self._count)

    def _loss(self, forward: ForwardPass) -> Tensor:
        batch_size, frames, own_classes = forward.outputs.shape
        loss = forward.outputs.new_zeros((), dtype=torch.float32)
        if not self._is_active:
            return loss
        rng = generator(self._experiment.config.settings.seed, "rehearsal", self._engine.state.iteration, rank())
        if self._kept.texts:
            group, rows = self._kept.draw(rng, _SHARE * batch_size * frames)
            loss = loss + self._weight * frames * self._drift(group, rows, own_classes)
        if self._lessons.texts:
            share = _LESSON_SHARE * min(1, sum(map(len, self._lessons.texts)) / _MANY_LESSONS)
            # Few phrases come in few steps, since a draw has at least two.
            if rng.random() < share / _SMALLEST_SHARE:
                loss = loss + self._lesson(*self._lessons.draw(rng, share * batch_size * frames)) / batch_size
        return loss

    def _drift(self, group: int, rows: Tensor, own_classes: int) -> Tensor:
        features = self._kept.frame_features(group, rows)
        start = {key: value[rows].to(features.device) for key, value in self._state["outputs"][group].items()}
        return drift(self._model, features, start, own_classes)

    def _lesson(self, group: int, rows: Tensor) -> Tensor:
        """Summed over the phrases."""
        logits = self._model.decoder.training_logits(self._lessons.frame_features(group, rows))
        targets = self._charset([self._lessons.texts[group][row] for row in rows])
        mean = CTCLoss(zero_infinity=True)(logits.cpu(), targets)  # on the CPU, where CTC is deterministic
        return len(rows) * mean.to(logits.device)

    def _add_score(self, engine: Engine, result: EvaluationResult) -> None:
        if result.model == "model" and (score := self.score()) is not None:
            result.scores[SCORE] = score

    @torch.no_grad()
    def score(self) -> float | None:
        """The share of the scored crops that the model reads now. None in a run that began without rehearsing."""
        self._prepare()
        if not self._is_active:
            return None
        model, charset, right = self._model, self._charset, 0
        with evaluation_mode(model):
            for group, texts in enumerate(self._scored.texts):
                logits = model.decoder.fc(self._scored.frame_features(group, torch.arange(len(texts))))
                right += sum(read.text == text for read, text in zip(charset.decode(logits), texts, strict=True))
        return right / _SCORED

    def state_dict(self) -> Mapping[str, Any]:
        return self._state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._state = dict(state)
