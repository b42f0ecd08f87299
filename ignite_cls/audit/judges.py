"""A second opinion on each label."""

from __future__ import annotations

import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn import functional as F

from ..data.samples import ids_by_value
from ..experiment.trained_model import TorchBackend
from ..formats.labels import label_of_tags
from ..images.decoding import Picture, as_array
from ..inference.ensemble import Model
from ..inference.preprocessing import Decoded
from ..tasks.base import Task
from .probe import held_out_predictions, isolation


class Doubt(NamedTuple):
    position: int
    suggestion: str
    score: float
    """From 0 to 1."""


class Judge(ABC):
    """Sees all images in order, and then doubts their labels. Without a model, it goes by the pixels."""

    def __init__(self, task: Task, model: Model | None) -> None:
        self.task, self.model = task, model

    def load(self, picture: Picture) -> Any:
        """May be called from several threads."""
        if self.model:
            return self.model.preprocessor.load(Decoded(picture))
        small = np.atleast_3d(cv2.resize(as_array(picture), (12, 12), interpolation=cv2.INTER_AREA))
        return torch.from_numpy(np.broadcast_to(small, (12, 12, 3)).ravel() / 255 - 0.5)

    @abstractmethod
    def see(self, loaded: Sequence[Any]) -> None: ...

    @abstractmethod
    def doubts(self, labels: Sequence[str]) -> Iterator[Doubt]: ...

    @abstractmethod
    def strangeness(self) -> np.ndarray:
        """Of each image. The higher, the less it is like the rest."""


class FeatureJudge(Judge):
    """For classes and tags: out-of-fold predictions from frozen features."""

    def __init__(self, task: Task, model: Model | None) -> None:
        super().__init__(task, model)
        self._blocks: list[Tensor] = []

    def see(self, loaded: Sequence[Any]) -> None:
        if model := self.model:
            loaded = model.in_batches(loaded, cast("TorchBackend", model.backend).embed)
        self._blocks.append(F.normalize(torch.stack(list(loaded)).float(), dim=1).half())

    @property
    def _features(self) -> Tensor:
        self._blocks = [torch.cat(self._blocks)] if len(self._blocks) > 1 else self._blocks
        return self._blocks[0]

    def doubts(self, labels: Sequence[str]) -> Iterator[Doubt]:
        encode = self.task.label_encoder()

        def targets(rows: Tensor) -> Tensor:
            encoded = encode([labels[row] for row in rows.tolist()])
            return encoded if encoded.ndim == 2 else F.one_hot(encoded, len(self.task.labels))

        blocks = held_out_predictions(self._features, targets, are_exclusive=not self.task.tag_reader)
        return self._of_tags(blocks, targets) if self.task.tag_reader else self._of_classes(blocks, encode(labels))

    def _of_classes(self, blocks: Iterator[tuple[Tensor, Tensor]], classes: Tensor) -> Iterator[Doubt]:
        """An ambiguous image has some support for its label, and one that is simply mislabelled has none."""
        support, suggested, start = torch.empty(len(classes)), torch.empty_like(classes), 0
        for outputs, probabilities in blocks:
            rows, start = slice(start, start + len(outputs)), start + len(outputs)
            support[rows], suggested[rows] = outputs.gather(1, classes[rows, None])[:, 0], probabilities.argmax(dim=1)
        usual = torch.empty_like(support)
        for members in ids_by_value(classes.numpy()).values():
            usual[members] = support[members].median()
        scores = torch.sigmoid(6 * ((usual - support) / usual.clamp(min=0.1) - 0.5))
        for position in torch.nonzero(suggested != classes).flatten().tolist():
            yield Doubt(position, self.task.labels[suggested[position]], float(scores[position]))

    def _of_tags(self, blocks: Iterator[tuple[Tensor, Tensor]], targets: Callable[[Tensor], Tensor]) -> Iterator[Doubt]:
        start, separator = 0, self.task.config.settings.tag_separator
        for _, probabilities in blocks:
            truth = targets(torch.arange(start, start + len(probabilities)))
            scores = 2 * (probabilities - truth).abs().amax(dim=1) - 1
            for row in torch.nonzero(scores > 0).flatten().tolist():
                tags = list(compress(self.task.labels, (probabilities[row] > 0.5).tolist()))
                yield Doubt(start + row, label_of_tags(tags, separator), float(scores[row]))
            start += len(probabilities)

    def strangeness(self) -> np.ndarray:
        return isolation(self._features).numpy()


class ReadingJudge(Judge):
    """For text: a recogniser that confidently reads something else."""

    def __init__(self, task: Task, model: Model | None) -> None:
        super().__init__(task, model)
        self._readings: list[tuple[str, float]] = []

    def see(self, loaded: Sequence[Any]) -> None:
        if model := self.model:
            self._readings += [(answer.text, answer.confidence or 0.0) for answer in model.predictions(loaded)]

    def doubts(self, labels: Sequence[str]) -> Iterator[Doubt]:
        for position, (text, confidence) in enumerate(self._readings):
            # A misreading is mostly unsure, or off by a character. A wrong label is neither.
            score = confidence**2 * math.sqrt(
                Levenshtein.normalized_distance(_letters(text), _letters(labels[position]))
            )
            if score > 0 and _letters(text):
                yield Doubt(position, text, score)

    def strangeness(self) -> np.ndarray:
        return np.array([1 - confidence * bool(_letters(text)) for text, confidence in self._readings])


def _letters(text: str) -> str:
    """Data sets differ in how they write case, spaces and punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKC", text).casefold() if unicodedata.category(c)[0] in "LMN")
