"""Change how a trained model decides, from one pass over labelled data."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch.utils._pytree import tree_leaves

from ..data.feeds import EvaluationSamples
from ..errors import UserError
from ..experiment.trained_model import TrainedModel, calibrated_outputs
from ..formats.description import Calibration
from ..handlers.core.plain_values import plain
from ..handlers.core.randomness import generator
from ..tasks.base import Task
from .answers import Answer, answers_of
from .loop import Evaluated, EvaluationLoop
from .operating_points import Targets, calibration_error, choose_min_confidence, choose_thresholds, rates_at, share

logger = logging.getLogger(__name__)

# One number needs no more, and a recogniser's outputs are large.
_SAMPLES_FITTED, _VALUES_FITTED = 10_000, 1 << 26
_FEWEST_ERRORS = 5
_TEMPERATURES = (0.1, 10)


@dataclass(frozen=True)
class Calibrated:
    metric_keys: Mapping[str, Any]
    """Those of the config that change."""
    scores: dict[str, Any]
    """On the data, with the new thresholds."""
    account: dict[str, Any]


def calibrate(trained: TrainedModel, feed: EvaluationSamples, targets: Targets, fits_temperature: bool) -> Calibrated:
    """Sets the task's calibration and thresholds. Without a target for them, its thresholds decide as before."""
    task, old = trained.task, trained.task.calibration
    # The model keeps the targets that are not given anew.
    targets = replace(targets, accuracy=targets.accuracy or task.config.metric.target_accuracy)
    metric_keys: dict[str, Any] = {"target_accuracy": targets.accuracy}
    if targets.move_thresholds:
        metric_keys |= task.scoring.reset_thresholds(targets.positive_class, targets.negative_class, targets.rate)
    order = generator("calibration").permutation(len(feed.requests)).tolist()  # so that the first batches stand for all
    tally, task.calibration = _Tally(task, old.temperature, fits_temperature, targets, feed.group_ids()), Calibration()
    shuffled = replace(feed, requests=[feed.requests[index] for index in order])
    EvaluationLoop(trained.runtime).run(
        partial(calibrated_outputs, task, trained.model), shuffled, "calibrate", tally.take
    )
    tally.score_waiting()
    account, answers = tally.account, tally.answers
    limit = None if targets.accuracy is None else choose_min_confidence(answers, targets.accuracy)
    task.calibration = Calibration(account["temperature"], limit)
    if limit is not None:
        account |= _abstention(task.calibration, answers, np.array(tally.group_ids))
    elif old.min_confidence is not None:
        logger.warning(
            "The model abstained under %.4f. For the new file to abstain, pass --target-accuracy.", old.min_confidence
        )
    return Calibrated(metric_keys, plain(tally.metric.compute()), account | {"num_samples": len(answers)})


class _Tally:
    """Holds the first batches back until the temperature is fitted on them, and all of them for thresholds."""

    def __init__(self, task: Task, temperature: float, fits: bool, targets: Targets, groups: np.ndarray) -> None:
        self._task, self._old_temperature, self._fits = task, temperature, fits
        self._targets, self._groups, self._waiting = targets, groups, list[Evaluated]()
        self._fitted_count, self._samples, self._values = 0, 0, 0
        self.account: dict[str, Any] = {}
        self.answers, self.group_ids = list[Answer](), list[int]()

    def take(self, batch: Evaluated) -> None:
        self._waiting.append(batch._replace(inputs=None))
        if self._samples < _SAMPLES_FITTED and self._values < _VALUES_FITTED:
            self._fitted_count, self._samples = self._fitted_count + 1, self._samples + len(batch.labels)
            self._values += max(each.numel() for each in tree_leaves(batch.outputs) if torch.is_tensor(each))
        elif not self._task.postprocessor.thresholds:
            self.score_waiting()

    def score_waiting(self) -> None:
        task, is_first = self._task, not self.account
        if is_first:
            self.account = _fit_temperature(
                task, self._waiting[: self._fitted_count], self._old_temperature, self._fits
            )
        batches, self._waiting = _at(self.account["temperature"], task, self._waiting), []
        if task.postprocessor.thresholds:
            batches = list(batches)
            self.account["thresholds"] = _settle_thresholds(task, batches, self._targets, self._groups)
        if is_first:
            self.metric = task.metric(is_validation=False)
        for batch in batches:
            self.metric.update((batch.outputs, batch.targets, batch.labels))
            self.answers += answers_of(task, batch)
            self.group_ids += self._groups[batch.ids].tolist()


def _at(temperature: float, task: Task, batches: Iterable[Evaluated]) -> Iterable[Evaluated]:
    apply = task.scoring.apply_temperature
    return batches if temperature == 1 else (x._replace(outputs=apply(x.outputs, temperature)) for x in batches)


def _fit_temperature(task: Task, batches: Sequence[Evaluated], old: float, fits: bool) -> dict[str, Any]:
    if not batches:
        raise UserError("No image can be read, so there is nothing to calibrate on.")
    before = _outcomes(task, _at(old, task, batches))
    new = _best_temperature(task, batches, before[1], old) if fits else old
    _rescale_thresholds(task, batches, old, new)
    errors = {
        "before": calibration_error(*before),
        "after": calibration_error(*_outcomes(task, _at(new, task, batches))),
    }
    return {"temperature": new, "calibration_error": errors}


def _detections(task: Task, batches: Iterable[Evaluated]) -> list[np.ndarray]:
    return [*map(np.concatenate, zip(*(task.scoring.detections(x.outputs, x.targets) for x in batches), strict=True))]


def _abstention(calibration: Calibration, answers: Sequence[Answer], group_ids: np.ndarray) -> dict[str, Any]:
    confidences, are_right, are_alarms = np.array(answers).T
    is_sure = (confidences >= calibration.min_confidence) & (are_alarms == 0)
    return {
        "min_confidence": calibration.min_confidence,
        "answered": share(is_sure | (are_alarms == 1), group_ids),
        "answered_acc": share(are_right[is_sure] == 1, group_ids[is_sure]),
        "alarms": int(are_alarms.sum()),
    }


def _rescale_thresholds(task: Task, batches: Sequence[Evaluated], old: float, new: float) -> None:
    """So that they decide at the new temperature as at the old one.

    The log-odds of several classes together do not simply scale, so such a threshold keeps its count of alarms.
    """
    thresholds = task.postprocessor.thresholds
    if not thresholds or old == new:
        return
    before, after = (_detections(task, _at(each, task, batches))[0] for each in (old, new))
    if np.allclose(before * old, after * new, atol=1e-3):
        task.postprocessor.thresholds = {label: value * old / new for label, value in thresholds.items()}
        return
    columns = zip(thresholds.items(), np.sort(before, axis=0).T, np.sort(after, axis=0).T, strict=True)
    task.postprocessor.thresholds = {label: _same_place(value, was, now) for (label, value), was, now in columns}


def _same_place(threshold: float, before: np.ndarray, after: np.ndarray) -> float:
    """Among sorted scores."""
    below, edges = int(np.searchsorted(before, threshold)), np.r_[after[0] - 2, after, after[-1] + 2]
    return float(edges[below] + edges[below + 1]) / 2


def _outcomes(task: Task, batches: Iterable[Evaluated]) -> tuple[np.ndarray, np.ndarray]:
    """The confidences, and which answers are right."""
    confidences, are_right, _ = np.array([x for batch in batches for x in answers_of(task, batch)]).T
    if not np.isfinite(confidences).all():
        raise UserError("The model's outputs are not finite, so it cannot be calibrated. Train it again.")
    return confidences, are_right == 1


def _best_temperature(task: Task, batches: Sequence[Evaluated], are_right: np.ndarray, present: float) -> float:
    """Guo et al., 2017. Without errors, the best fit would be certainty."""
    if (errors := int((~are_right).sum())) < _FEWEST_ERRORS:
        logger.warning(
            "The data is too little to fit a temperature: the model makes %d errors on it, and %d are needed.",
            *(errors, _FEWEST_ERRORS),
        )
        return present

    def loss(log_temperature: float) -> float:
        return math.fsum(_calibration_loss(task, batch) for batch in _at(math.exp(log_temperature), task, batches))

    return math.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES), options={"xatol": 0.003}).x)


def _calibration_loss(task: Task, batch: Evaluated) -> float:
    if (losses := task.scoring.losses(batch.outputs, batch.targets)) is not None:
        return float(losses.sum())
    chances = (confidence if is_right else 1 - confidence for confidence, is_right, _ in answers_of(task, batch))
    return -math.fsum(math.log(max(chance, 1e-9)) for chance in chances)


def _settle_thresholds(
    task: Task, batches: Sequence[Evaluated], targets: Targets, groups: np.ndarray
) -> dict[str, Any]:
    """Gives what each one reaches. ``groups`` is by sample id."""
    (log_odds, actual), own = _detections(task, batches), task.postprocessor
    if targets.move_thresholds:
        own.thresholds = choose_thresholds(own.thresholds, log_odds, actual, targets.rate)
    columns = zip(own.thresholds.items(), log_odds.T, actual.T, strict=True)
    groups = groups[np.concatenate([batch.ids for batch in batches])]
    return {label: rates_at(threshold, scores, members, groups) for (label, threshold), scores, members in columns}
