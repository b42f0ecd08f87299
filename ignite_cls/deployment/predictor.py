"""Answers for new images."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..data.filesystem import exists, is_folder
from ..data.images import UnreadableImage
from ..data.pipeline import Pixels, inference_batches
from ..data.readers.folders import is_image_name, walk_images
from ..data.sources.adapted import as_stored
from ..errors import UserError
from ..experiment.model_file import open_model
from ..experiment.trained_model import TrainedModel
from ..tasks.ensemble import Member, PredictOptions
from ..tasks.results import Prediction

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
        overrides: ``KEY=VALUE`` strings, as after ``-o``.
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
        self._models = [open_model(os.fspath(file), settings, trust_code) for file in files]
        self._members = [
            Member(os.fspath(file), trained.task, trained.model, trained.runtime.in_memory_format)
            for file, trained in zip(files, self._models, strict=True)
        ]
        self._task, self._batch_size = self._models[0].task, batch_size
        self._ensemble = self._task.ensemble(self._members, PredictOptions(top_k, allowed_characters, flip))

    @property
    def labels(self) -> list[str]:
        """The class names, or the dictionary."""
        return list(self._task.labels)

    def __call__(self, inputs: Any) -> Any:
        """One ``Prediction`` for one image, which must be readable; a list of them for anything more."""
        is_path = isinstance(inputs, str | os.PathLike)
        is_many = (is_folder(inputs) or _is_pattern(os.fspath(inputs))) if is_path else not _is_one_image(inputs)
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
            return path, [trained.pipeline.load(stored) for trained in self._models], None
        except UnreadableImage as fault:
            return path, [], str(fault)

    @torch.no_grad()
    def _answer(self, images: list[list[Any]]) -> list[Prediction]:
        by_model = zip(self._models, self._members, zip(*images, strict=True), strict=True)
        return self._ensemble.combine([self._run(trained, member, own) for trained, member, own in by_model])

    def _run(self, trained: TrainedModel, member: Member, images: Sequence[Any]) -> list[Any]:
        """One member's outputs, in the order of the images."""
        results: list[Any] = [None] * len(images)
        for group in inference_batches(images, trained.task.outputs_per_column):
            inputs = trained.pipeline.to_inputs(Pixels.stack([images[k] for k in group]), trained.runtime.device)
            for position, output in zip(group, self._ensemble.outputs(member, inputs), strict=True):
                results[position] = output
        return results


def _is_one_image(value: Any) -> bool:
    return isinstance(value, _ONE_INPUT) and getattr(value, "ndim", 0) != 4


def _is_pattern(path: str) -> bool:
    return any(character in path for character in "*?[") and not os.path.lexists(path) and not exists(path)


def _expanded(inputs: Iterable[Any]) -> Iterator[Any]:
    for entry in inputs:
        path = os.path.expanduser(entry) if isinstance(entry, str | os.PathLike) else None
        if path is None:
            yield entry
        elif is_folder(path):
            yield from walk_images(Path(path))
        elif _is_pattern(path) and (matches := sorted(glob.glob(path, recursive=True))):
            # '**' has already listed what is inside the folders that it matches.
            yield from _expanded(m for m in matches if is_image_name(m) or ("**" not in path and os.path.isdir(m)))
        else:
            yield path
