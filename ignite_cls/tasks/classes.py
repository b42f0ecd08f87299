"""The class of each sample, for the tasks that have classes."""

from __future__ import annotations

from itertools import islice

import numpy as np

from ..data.samples import Samples
from .base import Task

_LABELS_AT_ONCE = 1 << 16


def has_classes(task: Task) -> bool:
    return task.is_stratified and task.tag_reader is None


def class_of_each(task: Task, samples: Samples) -> np.ndarray:
    """Indices into its ``labels``."""
    encode, labels = task.label_encoder(), samples.labels()
    chunks = iter(lambda: list(islice(labels, _LABELS_AT_ONCE)), [])
    return np.concatenate([np.asarray(encode(chunk), np.int32) for chunk in chunks])
