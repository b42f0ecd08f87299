"""Predict with one trained model, or with several together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import UserError
from ..formats.description import Calibration
from ..formats.novelty import Novelty
from ..images.decoding import Stored
from .postprocessing import LogitPostprocessor, Postprocessor, as_numpy
from .preprocessing import Loaded, Preprocessor, inference_batches
from .results import Prediction

Backend = Callable[[Sequence[Loaded]], Any]
"""Runs a network on images of one shape, and gives its outputs at its temperature."""
Look = Callable[[Sequence[Loaded]], tuple[Any, np.ndarray]]
"""The same, and also [N, D] of what its last layer takes. Raises ``UserError`` if it has no such layer."""


@dataclass(frozen=True)
class PredictOptions:
    """``Predictor``'s options that only some tasks have."""

    top_k: int = 0
    allowed_characters: str | None = None
    flip: bool = False
    pattern: str | None = None
    lexicon: str | None = None
    rotations: bool = False
    features: bool = False


@dataclass(frozen=True)
class Model:
    """A trained model of either kind of file, ready to answer."""

    name: str
    kind: str
    preprocessor: Preprocessor
    backend: Backend
    postprocessor: Postprocessor
    calibration: Calibration
    ensemble: type[Ensemble]
    look: Look
    novelty: Novelty | None = None
    batch_size: int = 1 << 30

    def in_batches(self, loaded: Sequence[Loaded], run: Callable[[list[Loaded]], Iterable[Any]]) -> list[Any]:
        """What ``run`` gives for each image, run in batches of one shape."""
        results: list[Any] = [None] * len(loaded)
        groups, size = inference_batches(loaded, self.postprocessor.outputs_per_column), self.batch_size
        for group in (whole[start : start + size] for whole in groups for start in range(0, len(whole), size)):
            for position, output in zip(group, run([loaded[k] for k in group]), strict=True):
                results[position] = output
        return results

    def predictions(self, loaded: Sequence[Loaded]) -> list[Prediction]:
        return self.in_batches(loaded, lambda batch: self.postprocessor.predictions(self.backend(batch)))


class Ensemble:
    """This one takes a single model and no options. A task that offers more has a subclass."""

    supported_options: ClassVar[tuple[str, ...]] = ()
    takes_several: ClassVar[bool] = False

    def __init__(self, models: Sequence[Model], options: PredictOptions) -> None:
        self.models, self.options, first = models, options, models[0]
        for model in models[1:]:
            if (model.kind, model.ensemble) != (first.kind, first.ensemble):
                raise UserError(f"{model.name} has another task than {first.name}. They cannot be averaged.")
            if not self.takes_several:
                raise UserError(f"{first.kind} models cannot be averaged. Name one.")
        for option in fields(options):
            if getattr(options, option.name) != option.default and option.name not in self.supported_options:
                flag = "label-next" if option.name == "features" else option.name.replace("_", "-")
                raise UserError(f"{option.name} (--{flag}) is not for {first.kind} models. Leave it out.")

    def load(self, image: Stored) -> list[Any]:
        """The image as each model needs it. Raises ``UnreadableImage``."""
        return [model.preprocessor.load(image) for model in self.models]

    def answer(self, images: Sequence[list[Any]]) -> list[Prediction]:
        """For images as ``load`` gives them."""
        by_model = zip(self.models, zip(*images, strict=True), strict=True)
        return self._combine([self._run(model, own) for model, own in by_model])

    def _run(self, model: Model, images: Sequence[Any]) -> list[Any]:
        return model.predictions(images)

    def _combine(self, by_model: Sequence[list[Any]]) -> list[Prediction]:
        return by_model[0]


class _Seen(NamedTuple):
    """What one classifier makes of one image."""

    logits: np.ndarray
    """[views, labels], in the first model's order of labels."""
    features: np.ndarray | None
    novelty: float | None


class AveragingEnsemble(Ensemble):
    """Averages classifiers' probabilities, their novelty scores, and the thresholds that all of them have."""

    supported_options = ("top_k", "flip", "features")
    takes_several = True

    def __init__(self, models: Sequence[Model], options: PredictOptions) -> None:
        super().__init__(models, options)
        first, all_thresholds = models[0].postprocessor, [model.postprocessor.thresholds for model in models]
        assert isinstance(first, LogitPostprocessor)
        for model in models:
            if set(model.postprocessor.labels) != set(first.labels):
                raise UserError(f"{model.name} has other classes than {models[0].name}. They cannot be averaged.")
        shared = [name for name in first.thresholds if all(name in own for own in all_thresholds)]
        first.thresholds = {name: fmean(own[name] for own in all_thresholds) for name in shared}
        first.top_k, self._postprocessor = options.top_k, first

    def _run(self, model: Model, images: Sequence[Loaded]) -> list[_Seen]:
        column = {label: index for index, label in enumerate(model.postprocessor.labels)}
        columns = [column[label] for label in self._postprocessor.labels]

        def see(batch: list[Loaded]) -> Iterable[_Seen]:
            nothing: Any = [None] * len(batch)
            needs_features = model.novelty or self.options.features
            outputs, features = model.look(batch) if needs_features else (model.backend(batch), nothing)
            views = [outputs, model.backend([_mirrored(*x) for x in batch])] if self.options.flip else [outputs]
            logits = np.stack([as_numpy(view)[:, columns] for view in views], axis=1)
            return map(_Seen, logits, features, model.novelty.scores(features).tolist() if model.novelty else nothing)

        return model.in_batches(images, see)

    def _combine(self, by_model: Sequence[list[_Seen]]) -> list[Prediction]:
        logits = np.concatenate([[seen.logits for seen in own] for own in by_model], axis=1).astype(np.float64)
        own = self._postprocessor
        answers = own.predictions(logits[:, 0] if logits.shape[1] == 1 else own.averaged(logits))
        return [*map(self._with_novelty, answers, zip(*by_model, strict=True))]

    def _with_novelty(self, answer: Prediction, by_model: Sequence[_Seen]) -> Prediction:
        if scores := [seen.novelty for seen in by_model if seen.novelty is not None]:
            limit = fmean(model.novelty.limit for model in self.models if model.novelty)
            answer = replace(answer, novelty=fmean(scores), unfamiliar=not fmean(scores) <= limit)
        return replace(answer, features=by_model[0].features) if self.options.features else answer


def _mirrored(pixels: np.ndarray, span: tuple[int, int]) -> Loaded:
    width, (left, right) = pixels.shape[1], span
    return pixels[:, ::-1], (width - right, width - left)
