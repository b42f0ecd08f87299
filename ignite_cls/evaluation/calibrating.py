"""Change how a trained model decides, from one pass over labelled data."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from ..data.feeds import EvaluationSamples
from ..errors import UserError, listed
from ..experiment.trained_model import TrainedModel
from ..handlers.core.plain_values import plain
from ..handlers.core.randomness import generator
from ..handlers.progress import progress_bar
from ..runtime.device import true_float32
from ..tasks.base import Task
from ..tasks.calibration import Calibration
from .operating_points import Targets, calibration_error, choose_min_confidence, choose_thresholds, rates_at, share

logger = logging.getLogger(__name__)

# One number needs no more, and a recogniser's outputs are large.
_SAMPLES_FITTED, _VALUES_FITTED = 10_000, 1 << 26
_FEWEST_ERRORS = 5
_TEMPERATURES = (0.1, 10)


class _Batch(NamedTuple):
    outputs: Any
    targets: Any
    labels: Sequence[str]

    def tempered(self, task: Task, temperature: float) -> _Batch:
        return self if temperature == 1 else self._replace(outputs=task.tempered(self.outputs, temperature))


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
    metric_keys = task.prepare_thresholds(targets.positive_class, targets.fpr) if targets.move_thresholds else {}
    rest = _raw_batches(trained, feed)
    fitted = _first_batches(task, rest)
    before = _outcomes(task, (batch.tempered(task, old.temperature) for batch in fitted))
    temperature = _best_temperature(task, fitted, before[1], old.temperature) if fits_temperature else old.temperature
    task.set_label_thresholds(
        {label: t * old.temperature / temperature for label, t in task.label_thresholds().items()}
    )
    after = _outcomes(task, (batch.tempered(task, temperature) for batch in fitted))
    account: dict[str, Any] = {
        "temperature": temperature,
        "calibration_error": {"before": calibration_error(*before), "after": calibration_error(*after)},
    }

    batches: Iterable[_Batch] = (batch.tempered(task, temperature) for batch in chain(fitted, rest))
    if task.label_thresholds():
        batches = list(batches)
        account["thresholds"] = _settle_thresholds(task, batches, targets)
    metric = task.metric(is_validation=False)
    confidences, are_right = _outcomes(task, _also_scored(batches, metric))

    limit = None if targets.accuracy is None else choose_min_confidence(confidences, are_right, targets.accuracy)
    task.calibration = Calibration(temperature, limit)
    if limit is not None:
        is_answered = confidences >= limit
        account |= {
            "min_confidence": limit,
            "answered": share(is_answered),
            "answered_acc": share(are_right[is_answered]),
        }
    elif old.min_confidence is not None:
        logger.warning(
            "The model abstained under %.4f. For the new file to abstain, pass --target-accuracy.", old.min_confidence
        )
    return Calibrated(metric_keys, plain(metric.compute()), account | {"num_samples": len(confidences)})


@torch.no_grad()
def _raw_batches(trained: TrainedModel, feed: EvaluationSamples) -> Iterator[_Batch]:
    """Shuffled, so that the first ones stand for all."""
    order, skipped = generator("calibration").permutation(len(feed.requests)).tolist(), dict[str, str]()
    with progress_bar(feed.batch_count, "calibrate", "batch") as bar:
        for batch in replace(feed, requests=[feed.requests[k] for k in order]).batches(skipped):
            inputs, targets = feed.prepare(batch, trained.runtime.device)
            with true_float32():
                outputs = trained.task.infer(trained.model, trained.runtime.in_memory_format(inputs), targets)
            yield _Batch(outputs, targets, batch["labels"])
            bar.update()
    if skipped:
        logger.warning("Skipped %d unreadable samples: %s", len(skipped), listed(skipped, 20))


def _first_batches(task: Task, batches: Iterator[_Batch]) -> list[_Batch]:
    kept, samples, values = [], 0, 0
    for batch in batches:
        kept.append(batch)
        samples, values = samples + len(batch.labels), values + task.exported_output(batch.outputs).numel()
        if samples >= _SAMPLES_FITTED or values >= _VALUES_FITTED:
            break
    if not kept:
        raise UserError("No image can be read, so there is nothing to calibrate on.")
    return kept


def _also_scored(batches: Iterable[_Batch], metric: Any) -> Iterator[_Batch]:
    for batch in batches:
        metric.update(batch)
        yield batch


def _outcomes(task: Task, batches: Iterable[_Batch]) -> tuple[np.ndarray, np.ndarray]:
    """The confidences, and which answers are right."""
    pairs = [(c or 0.0, is_right) for batch in batches for c, is_right in task.outcomes(batch.outputs, batch.labels)]
    confidences, are_right = np.array(pairs).T
    if not np.isfinite(confidences).all():
        raise UserError("The model's outputs are not finite, so it cannot be calibrated. Train it again.")
    return confidences, are_right == 1


def _best_temperature(task: Task, batches: Sequence[_Batch], are_right: np.ndarray, present: float) -> float:
    """Guo et al., 2017. Without errors, the best fit would be certainty."""
    if (errors := int((~are_right).sum())) < _FEWEST_ERRORS:
        logger.warning(
            "The data is too little to fit a temperature: the model makes %d errors on it, and %d are needed.",
            *(errors, _FEWEST_ERRORS),
        )
        return present

    def loss(log_temperature: float) -> float:
        return math.fsum(task.miscalibration(*batch.tempered(task, math.exp(log_temperature))) for batch in batches)

    return math.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES), options={"xatol": 0.003}).x)


def _settle_thresholds(task: Task, batches: Sequence[_Batch], targets: Targets) -> dict[str, Any]:
    """Gives what each one reaches."""
    log_odds, actual = map(np.concatenate, zip(*(task.detections(b.outputs, b.targets) for b in batches), strict=True))
    if targets.move_thresholds:
        task.set_label_thresholds(choose_thresholds(task.label_thresholds(), log_odds, actual, targets))
    columns = zip(task.label_thresholds().items(), log_odds.T, actual.T, strict=True)
    return {label: rates_at(threshold, scores, members) for (label, threshold), scores, members in columns}
