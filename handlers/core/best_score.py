"""What counts as a better score."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from ignite.engine import Engine, Events

from .collective import rank
from .errors import DataError
from .evaluators import on_evaluation, running_metrics
from .run_state import EvaluationResult, run_state

logger = logging.getLogger(__name__)

Mode = Literal["max", "min"]

_DIRECTIONS = {
    **dict.fromkeys("loss losses cost error errors err mse rmse mae mape smape msle rmsle l1 l2 huber nll".split(), -1),
    **dict.fromkeys("ce bce entropy kl divergence perplexity ppl distance fid kid lpips ece brier".split(), -1),
    **dict.fromkeys("cer wer eer fpr fnr".split(), -1),
    **dict.fromkeys("acc accuracy top1 top5 precision recall tpr f1 fbeta auroc auc ap map kappa mcc".split(), 1),
    **dict.fromkeys("iou miou dice psnr ssim r2 bleu rouge reward similarity".split(), 1),
}


def direction(metric: str, mode: Mode | None) -> int:
    """1 if higher is better, -1 if lower is. Without a mode, the last word of the name that is known tells."""
    if mode not in (None, "max", "min"):
        raise ValueError(f"mode must be 'max' or 'min', not {mode!r}")
    if mode or metric.endswith("norm_edit_dis"):  # which is 1 less the distance
        return -1 if mode == "min" else 1
    # A name may be in camel case, or have capitals of its own, as mIoU has.
    words = re.findall(r"[a-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]{2})", " ", metric).lower())
    if known := [_DIRECTIONS[word] for word in words if word in _DIRECTIONS]:
        return known[-1]
    if rank() == 0:
        logger.warning("A higher '%s' is assumed to be better. To settle it, set mode to 'max' or 'min'.", metric)
    return 1


class WatchedScore:
    """Calls back with the results that have a score, and warns if it never appears.

    The ``Evaluation`` handler's results all count: they have the same scores each time, so a lack is an error.
    """

    def __init__(self, watcher: str, metric: str, callback: Callable[[Engine, EvaluationResult], None]) -> None:
        self._watcher, self._metric, self._callback = watcher, metric, callback
        self._has_appeared = False

    def attach(self, engine: Engine) -> None:
        on_evaluation(engine, self._offer)
        engine.add_event_handler(Events.COMPLETED, self._at_end)

    def _offer(self, engine: Engine, result: EvaluationResult) -> None:
        if self._metric in result.scores or run_state(engine).has_evaluation:
            self._has_appeared = True
            if not run_state(engine).has_evaluation:
                others = running_metrics(engine).keys() - {self._metric}
                scores = {name: value for name, value in result.scores.items() if name not in others}
                result = replace(result, sets={"eval": scores})
            self._callback(engine, result)
        elif result.scores.keys() - running_metrics(engine).keys():
            self._warn(engine, f"the scores are {', '.join(result.scores)}. Pass one of them as metric")

    def _at_end(self, engine: Engine) -> None:
        run = run_state(engine)
        if not run.has_evaluation and not run.fires_step_events and (run.stop is None or run.stop.finished):
            self._warn(engine, "it never appeared. Attach an Evaluation, or run an evaluator that has this metric")

    def _warn(self, engine: Engine, cause: str) -> None:
        if not self._has_appeared and run_state(engine).first_warning(f"{self._watcher} {self._metric}"):
            logger.warning("%s watches '%s', but %s.", self._watcher, self._metric, cause)


def score_of(scores: Mapping[str, Any], metric: str) -> float | None:
    """The named score, or None where it is undefined, so that it never compares as better."""
    if metric not in scores:
        raise DataError(f"The evaluation has no metric '{metric}'. Choose from: {', '.join(scores)}.")
    return None if scores[metric] is None or math.isnan(scores[metric]) else float(scores[metric])
