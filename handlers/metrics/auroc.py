"""The area under the ROC curve, exactly."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from .class_metric import ClassMetric
from .exact_metric import undefined
from .row_store import RowStore

_BLOCK_VALUES = 1 << 20
_MAX_THREADS = 4  # each holds a block


class AUROC(ClassMetric):
    """Binary AUROC for two classes, and otherwise the macro average of one-against-rest AUROCs.

    Takes ``(logits, class indices)``. Samples are ranked by log-odds in float64, which cannot saturate as
    probabilities do; a tie counts half. A class with no sample is left out of the average. Ignite's ``ROC_AUC``
    takes no class indices and aborts on unequal shards.

    Args:
        average: ``"macro"``, ``"micro"`` or ``"weighted"``. False gives a tensor by class, and None a list.
        is_multilabel: Predictions and targets are [N, labels].
        inputs: Whether the predictions are ``"logits"`` or ``"probabilities"``.

    Example:
        >>> import torch
        >>> from ignite.engine import Engine
        >>> evaluator = Engine(lambda engine, batch: batch)
        >>> AUROC().attach(evaluator, "auroc")
        >>> logits = torch.tensor([[0.0, 90.0], [0.0, 95.0], [0.0, 92.0], [0.0, 99.0]])
        >>> evaluator.run([(logits, torch.tensor([0, 0, 1, 1]))]).metrics["auroc"]
        0.75
    """

    takes_decisions = False

    def reset(self) -> None:
        super().reset()
        self._store = RowStore()

    @property
    def _ranks_by_column(self) -> bool:
        """Otherwise it works from the logits, in less memory."""
        return self.is_multilabel or self.inputs == "probabilities" or self.average == "micro"

    def summarise(self, predictions: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        read = self._columns_and_members if self._ranks_by_column else self._logits_and_classes
        scores, truth = read(predictions, targets)
        return self._store.keep(scores), truth

    def combine(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> float | list[float]:
        if not parts:
            return undefined("auroc", "there are no samples")
        batches, truth = [scores for scores, _ in parts], np.concatenate([truth for _, truth in parts])
        if self.average == "micro":
            return macro_auroc(column_aurocs(np.concatenate(batches).reshape(-1, 1), truth.reshape(-1, 1)))
        if self._ranks_by_column:
            areas, support = column_aurocs(np.concatenate(batches), truth), truth.sum(axis=0)
        else:
            areas, support = class_aurocs(batches, truth), np.bincount(truth, minlength=batches[0].shape[1])
        return macro_auroc(areas) if self.average and np.isnan(areas).all() else self._averaged(areas, support)


def column_aurocs(scores: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each column's AUROC, or NaN. Both are [N, labels]."""
    columns = zip(scores.T, members.T, strict=True)
    return np.array([math.nan if np.isnan(keys).any() else _area(keys, keys[own]) for keys, own in columns])


def macro_auroc(areas: np.ndarray) -> float:
    defined = areas[~np.isnan(areas)]
    if not len(defined):
        return undefined("auroc", "it needs samples of at least two classes, and finite logits")
    return math.fsum(defined) / len(defined)


def class_aurocs(batches: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Each class's one-against-rest AUROC, or NaN. Works through a few classes at a time to keep memory small."""
    class_count = batches[0].shape[1]
    areas = np.full(class_count, np.nan)
    if class_count == 2:
        log_odds = np.concatenate([batch[:, 1].astype(np.float64) - batch[:, 0] for batch in batches])
        if not np.isnan(log_odds).any():
            areas[:] = _area(log_odds, log_odds[targets == 1])
        return areas
    # Many tiny batches would each be sliced once for every block. Joining them takes a second copy, so only if small.
    if len(batches) * 32 > len(targets) and len(targets) * class_count <= 16 * _BLOCK_VALUES:
        batches = [np.concatenate(batches)]
    row_terms = _in_threads(_row_terms, _row_blocks(batches))
    top, log_total, winner, winner_key = (np.concatenate(term) for term in zip(*row_terms, strict=True))
    if not np.isfinite(top).all():
        return areas
    by_class = np.argsort(targets, kind="stable")
    bounds = np.searchsorted(targets[by_class], np.arange(class_count + 1))
    width = max(16, _BLOCK_VALUES // max(1, len(targets)))

    def fill_in(first: int) -> None:
        columns = np.concatenate([batch[:, first : first + width].T.copy() for batch in batches], axis=1)
        for label, column in enumerate(columns, first):
            # Log-probabilities rank as log-odds do and need no exponential. They saturate only near a probability
            # of 1, so above one half the log-odds themselves, which are positive there, stand in.
            keys = column - top
            keys -= log_total
            np.copyto(keys, winner_key, where=winner == label)
            areas[label] = _area(keys, keys[by_class[bounds[label] : bounds[label + 1]]])

    _in_threads(fill_in, range(0, class_count, width))
    return areas


def _in_threads(work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
    """NumPy sorts without the interpreter's lock. Each piece is worked alone, so the threads change no result."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_THREADS)) as pool:
        return list(pool.map(work, pieces))


def _row_blocks(batches: Sequence[np.ndarray]) -> list[np.ndarray]:
    rows = max(1, _BLOCK_VALUES // 8 // batches[0].shape[1])
    return [batch[start : start + rows] for batch in batches for start in range(0, max(1, len(batch)), rows)]


def _row_terms(logits: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each row: its top logit, the log-sum-exp relative to that, the class with over half the probability
    (or -1), and that class's log-odds."""
    ordered = np.sort(logits, axis=1).astype(np.float64)  # sorted, so that rows which should tie sum alike
    top, second = ordered[:, -1].copy(), ordered[:, -2].clip(min=-1e300)
    with np.errstate(invalid="ignore", divide="ignore"):
        ordered -= second[:, None]
        rest = np.exp(ordered[:, :-1]).sum(axis=1)
        log_odds = (top - second) - np.log(rest)
        log_total = np.log1p(np.exp(-log_odds))
    return top, log_total, np.where(log_odds > 0, logits.argmax(axis=1), -1), log_odds


def _area(keys: np.ndarray, positive_keys: np.ndarray) -> float:
    """The Mann-Whitney statistic, counted in integers."""
    positives, negatives = len(positive_keys), len(keys) - len(positive_keys)
    if not positives or not negatives:
        return math.nan
    ordered, positive_keys = np.sort(keys), np.sort(positive_keys)
    below, up_to = (int(np.searchsorted(ordered, positive_keys, side).sum()) for side in ("left", "right"))
    return (below + up_to - positives**2) / (2 * positives * negatives)
