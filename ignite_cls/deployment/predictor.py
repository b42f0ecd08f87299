"""Answers for new images."""

from __future__ import annotations

import glob
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..data.images import UnreadableImage
from ..data.pipeline import Pixels, group_by_shape
from ..data.readers.folders import is_image_name, walk_files
from ..data.sources.adapted import as_stored
from ..errors import UserError
from ..experiment.build import Experiment
from ..experiment.model_file import open_model
from ..tasks.base import Prediction
from ..tasks.classification.task import Classification
from ..tasks.recognition.task import Recognition

_ONE_INPUT = (str, os.PathLike, bytes, Image.Image, np.ndarray, Tensor)


class Predictor:
    """Prepares images exactly as the model's evaluation did, and decides as it did.

    An input is a file, a folder, a glob pattern, or an image in memory: bytes, a Pillow image, an RGB [H, W, C] array
    or a [C, H, W] tensor.

    Args:
        model: A ``.pth`` or ``.onnx`` file, or several for an ensemble. Classifiers average their probabilities;
            recognisers vote with their confidences.
        top_k: Also give a classifier's k most probable classes.
        allowed_characters: Let a recogniser write only these.
        flip: Average a classifier's answers for each image and its mirror image.
        trust_code: Allow the imports that the file's config asks for.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        device: str = "auto",
        batch_size: int = 32,
        top_k: int = 0,
        allowed_characters: str | None = None,
        flip: bool = False,
        trust_code: bool = False,
        overrides: Sequence[str] = (),
    ) -> None:
        files = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not files or batch_size < 1:
            raise UserError("A predictor needs a model file, and a batch size of at least 1.")
        settings = [*([] if device == "auto" else [f"Global.device={device}"]), *overrides]
        self._members = [open_model(os.fspath(file), settings, trust_code) for file in files]
        self._task = self._members[0].task
        self._batch_size, self._top_k, self._flip = batch_size, top_k, flip
        self._classifies = isinstance(self._task, Classification)
        for file, member in zip(files, self._members, strict=True):
            if member.task.kind != self._task.kind or (
                self._classifies and set(member.task.labels) != set(self.labels)
            ):
                raise UserError(f"{file} has other classes, or another task, than {files[0]}. They cannot be averaged.")
            if isinstance(member.task, Recognition) and allowed_characters is not None:
                member.task.allow_only(allowed_characters, member.model)
        if self._classifies and allowed_characters is not None:
            raise UserError("Allowed characters are for recognisers, and this is a classifier. Leave them out.")
        if not self._classifies and (flip or top_k):
            raise UserError("Flips and top-k are for classifiers, and this is a recogniser. Leave them out.")
        if len(files) > 1 and self._classifies:
            thresholds = [(member.scores or {}).get("threshold_log_odds") for member in self._members]
            same_positive = len({member.config["Metric"].get("positive_class") for member in self._members}) == 1
            has_all = same_positive and None not in thresholds
            self._task.adopt({"threshold_log_odds": float(np.mean(thresholds))} if has_all else None)  # type: ignore[arg-type]

    @property
    def labels(self) -> list[str]:
        """The class names, or the dictionary."""
        return list(self._task.labels)

    def __call__(self, inputs: Any) -> Any:
        """One ``Prediction`` for one image, which must be readable; a list of them for anything more."""
        is_path = isinstance(inputs, str | os.PathLike)
        is_many = (os.path.isdir(inputs) or _is_pattern(os.fspath(inputs))) if is_path else not _is_one_image(inputs)
        predictions = list(self.predict(inputs))
        if is_many:
            return predictions
        if predictions[0].error:
            raise UserError(f"{predictions[0].path or 'The image'}: {predictions[0].error}.")
        return predictions[0]

    def predict(self, inputs: Any) -> Iterator[Prediction]:
        """Predictions in input order, a batch in memory at a time. An unreadable image gives one with ``error`` set."""
        images = _expanded([inputs] if _is_one_image(inputs) else inputs)
        while chunk := [self._load(image) for image in islice(images, self._batch_size)]:
            readable = [loaded for _, loaded, _ in chunk if loaded]
            answers = iter(self._answer(readable) if readable else ())
            for path, loaded, error in chunk:
                yield replace(next(answers), path=path) if loaded else Prediction(None, None, path, error=error)

    def _load(self, image: Any) -> tuple[str | None, list[Any], str | None]:
        path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
        try:
            stored = as_stored(image, "The input")
            return path, [member.pipelines.evaluation.load(stored) for member in self._members], None
        except UnreadableImage as fault:
            return path, [], str(fault)

    @torch.no_grad()
    def _answer(self, images: list[list[Any]]) -> list[Prediction]:
        by_member = [self._run(member, [image[k] for image in images]) for k, member in enumerate(self._members)]
        if not self._classifies:
            return [_vote(readings) for readings in zip(*by_member, strict=True)]
        views = torch.stack([torch.stack(rows) for rows in by_member]).transpose(1, 2).flatten(0, 1)
        logits = (
            views[0] if len(views) == 1 else views.double().log_softmax(dim=2).logsumexp(dim=0) - math.log(len(views))
        )
        return self._task.predictions(logits, self._top_k)

    def _run(self, member: Experiment, images: list[Any]) -> list[Any]:
        """For each image: its reading, or its logits as [views, classes]."""
        results: list[Any] = [None] * len(images)
        for group in group_by_shape(images):
            inputs = member.pipelines.evaluation.to_inputs(
                Pixels.stack([images[k] for k in group]), member.runtime.device
            )
            views = [inputs, inputs.flip(3)] if self._flip else [inputs]
            outputs = [member.task.infer(member.model, member.runtime.lay_out(view), None) for view in views]
            if self._classifies:
                column = {label: index for index, label in enumerate(member.task.labels)}
                answers: Any = torch.stack(outputs, dim=1).cpu()[..., [column[label] for label in self._task.labels]]
            else:
                answers = member.task.predictions(outputs[0])
            for position, answer in zip(group, answers, strict=True):
                results[position] = answer
        return results


def _vote(readings: Sequence[Prediction]) -> Prediction:
    """Models place their CTC peaks on different frames, so averaging frame by frame would blur them."""
    if len(readings) == 1:
        return readings[0]
    support: Counter[str | None] = Counter()
    for reading in readings:
        support[reading.prediction] += reading.confidence or 0  # type: ignore[assignment]
    winner = max(readings, key=lambda reading: (support[reading.prediction], reading.confidence or 0))
    return replace(winner, confidence=support[winner.prediction] / len(readings))


def _is_one_image(value: Any) -> bool:
    return isinstance(value, _ONE_INPUT) and getattr(value, "ndim", 0) != 4


def _is_pattern(path: str) -> bool:
    return not os.path.lexists(path) and any(character in path for character in "*?[")


def _expanded(inputs: Iterable[Any]) -> Iterator[Any]:
    for entry in inputs:
        path = os.path.expanduser(entry) if isinstance(entry, str | os.PathLike) else None
        if path is None:
            yield entry
        elif os.path.isdir(path):
            yield from filter(is_image_name, walk_files(Path(path)))
        elif _is_pattern(path) and (matches := sorted(glob.glob(path, recursive=True))):
            # '**' has already listed what is inside the folders that it matches.
            yield from _expanded(m for m in matches if is_image_name(m) or ("**" not in path and os.path.isdir(m)))
        else:
            yield path
