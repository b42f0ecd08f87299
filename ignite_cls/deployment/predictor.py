"""Answers for new images."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..config.loading import Overrides, as_strings
from ..data.filesystem import exists, is_folder
from ..data.images import Stored, UnreadableImage
from ..data.readers.folders import is_image_name, walk_images
from ..data.sources.adapted import as_stored
from ..errors import UserError
from ..experiment.model_file import open_model
from ..models.onnx_file import OnnxModel
from ..tasks.calibration import Calibration
from ..tasks.ensemble import PredictOptions
from ..tasks.results import Prediction

_BATCHES_SORTED = 16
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
        overrides: ``KEY=VALUE`` strings, as after ``-o``, or a dict.
        pattern: Let a recogniser read only strings that match this regular expression as a whole.
        lexicon: The same for the lines of this file. Either replaces what is stored with the model.
        rotations: Let a recogniser try each crop in its four turns.
        min_confidence: Abstain under this confidence. It replaces what is stored with the model, so 0 answers all.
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
        overrides: Overrides = (),
        pattern: str | None = None,
        lexicon: str | os.PathLike[str] | None = None,
        rotations: bool = False,
        min_confidence: float | None = None,
    ) -> None:
        files = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not files or batch_size < 1:
            raise UserError("A predictor needs a model file, and a batch size of at least 1.")
        if not 0 <= (min_confidence or 0) <= 1:
            raise UserError(f"min_confidence (--min-confidence) must be from 0 to 1, not {min_confidence}.")
        settings = [*([] if device == "auto" else [f"Global.device={device}"]), *as_strings(overrides)]
        self._models = [open_model(os.fspath(file), settings, trust_code) for file in files]
        members = [trained.as_member(os.fspath(file)) for file, trained in zip(files, self._models, strict=True)]
        members = [replace(member, batch_size=batch_size) for member in members]
        self._task, self._batch_size = self._models[0].task, batch_size
        options = PredictOptions(
            top_k, allowed_characters, flip, pattern, None if lexicon is None else os.fspath(lexicon), rotations
        )
        self._ensemble = self._task.ensemble(members, options)
        stored = [trained.task.calibration.min_confidence for trained in self._models]
        if min_confidence is None and len(stored) > 1 and any(stored):
            raise UserError("A model's own limit for abstaining does not hold for an ensemble. Pass --min-confidence.")
        self._calibration = Calibration(min_confidence=stored[0] if min_confidence is None else min_confidence)

    @property
    def labels(self) -> list[str]:
        """The class names, or the dictionary."""
        return list(self._task.labels)

    @property
    def module(self) -> nn.Module:
        """The network, in evaluation mode and on its device. It takes preprocessed images."""
        if len(self._models) > 1 or isinstance(self._models[0].model, OnnxModel):
            raise UserError("Only a predictor of one .pth file has a torch network. Open that file by itself.")
        return self._models[0].model

    @torch.no_grad()
    def embed(self, inputs: Any) -> Tensor:
        """Features on the CPU: [D] for one image, and [N, D] in input order for anything more.

        A classifier's are its last layer's input, and a recogniser's the mean of its encoder's output. Every image
        must be readable.
        """
        model, member, vectors = self.module, self._ensemble.members[0], []
        for chunk in self._chunks(inputs, member.pipeline.load):
            if faults := [f"{path or 'An image'}: {error}." for path, _, error in chunk if error]:
                raise UserError(faults[0])
            vectors += member.in_batches(
                [loaded for _, loaded, _ in chunk],
                lambda images: self._task.embed(model, member.runtime.in_memory_format(images)).cpu(),
            )
        if not vectors:
            raise UserError("There is no image to embed.")
        return torch.stack(vectors) if _is_many(inputs) else vectors[0]

    def __call__(self, inputs: Any) -> Any:
        """One ``Prediction`` for one image, which must be readable; a list of them for anything more."""
        predictions = list(self.predict(inputs))
        if _is_many(inputs):
            return predictions
        if predictions[0].error:
            raise UserError(f"{predictions[0].path or 'The image'}: {predictions[0].error}.")
        return predictions[0]

    def predict(self, inputs: Any) -> Iterator[Prediction]:
        """Predictions in input order, a few batches in memory at once. An unreadable image has its ``error``."""
        for chunk in self._chunks(inputs, self._ensemble.load):
            readable = [loaded for _, loaded, _ in chunk if loaded]
            answers = map(self._calibration.decided, self._ensemble.answer(readable) if readable else ())
            for path, loaded, error in chunk:
                yield replace(next(answers), path=path) if loaded else Prediction(None, None, path, error=error)

    def _chunks(self, inputs: Any, load: Callable[[Stored], Any]) -> Iterator[list[tuple[str | None, Any, str | None]]]:
        images = _expanded([inputs] if _is_one_image(inputs) else inputs)
        if isinstance(inputs, Iterator):  # which may be a camera, so no answer waits for later images
            while chunk := [_loaded(image, load) for image in islice(images, self._batch_size)]:
                yield chunk
            return
        # Text is run in batches of one width, which fill up only among many crops.
        most = _BATCHES_SORTED if self._task.outputs_per_column else 1
        sizes = (self._batch_size * min(most, 2 ** min(number, 30)) for number in count())
        with ThreadPoolExecutor(1, thread_name_prefix="decode") as decoder:

            def start_next() -> Future[list[tuple[str | None, Any, str | None]]]:
                return decoder.submit(list, map(partial(_loaded, load=load), list(islice(images, next(sizes)))))

            coming = start_next()
            while chunk := coming.result():
                coming = start_next()
                yield chunk


def _loaded(image: Any, load: Callable[[Stored], Any]) -> tuple[str | None, Any, str | None]:
    """Its path, and what ``load`` gives or else the fault."""
    path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
    try:
        return path, load(as_stored(image, "The input")), None
    except UnreadableImage as fault:
        return path, None, str(fault)


def _is_many(inputs: Any) -> bool:
    if isinstance(inputs, str | os.PathLike):
        return is_folder(os.fspath(inputs)) or _is_pattern(os.fspath(inputs))
    return not _is_one_image(inputs)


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
