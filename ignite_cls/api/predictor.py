"""Answers for new images. An export needs no torch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..config.loading import Overrides, as_strings
from ..errors import UserError, require_torch
from ..files.image_input import as_stored
from ..formats.description import Calibration
from ..images.decoding import Stored, UnreadableImage
from ..inference.ensemble import Model, PredictOptions
from ..inference.heatmaps import Heatmap, heatmap_of, require_heatmaps
from ..inference.inputs import chunks_of, is_many
from ..inference.onnx_backend import OnnxFile
from ..inference.results import Prediction
from ..support.run_names import model_file_at
from ..support.text_files import user_path

if TYPE_CHECKING:
    from torch import Tensor, nn

_BATCHES_SORTED = 16  # text is run in batches of one width, which fill up only among many crops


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
        features: Give each answer of a classifier its ``features``.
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
        features: bool = False,
    ) -> None:
        files = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not files or batch_size < 1:
            raise UserError("A predictor needs a model file, and a batch size of at least 1.")
        if not 0 <= (min_confidence or 0) <= 1:
            raise UserError(f"min_confidence (--min-confidence) must be from 0 to 1, not {min_confidence}.")
        settings = [*([] if device == "auto" else [f"Global.device={device}"]), *as_strings(overrides)]
        self._models = [replace(_open(os.fspath(file), settings, trust_code), batch_size=batch_size) for file in files]
        lexicon = None if lexicon is None else os.fspath(lexicon)
        options = PredictOptions(top_k, allowed_characters, flip, pattern, lexicon, rotations, features)
        self._ensemble = self._models[0].ensemble(self._models, options)
        self.model = self._models[0]
        """The first one, with its preprocessing and its way of deciding."""
        stored = [each.calibration.min_confidence for each in self._models]
        if min_confidence is None and len(stored) > 1 and any(stored):
            raise UserError("A model's own limit for abstaining does not hold for an ensemble. Pass --min-confidence.")
        self._calibration = Calibration(min_confidence=stored[0] if min_confidence is None else min_confidence)

    @property
    def labels(self) -> list[str]:
        """The class names, or the dictionary."""
        return list(self.model.postprocessor.labels)

    @property
    def module(self) -> nn.Module:
        """The network, in evaluation mode and on its device. It takes preprocessed images."""
        return self._torch_backend().module

    def embed(self, inputs: Any) -> Tensor:
        """Features on the CPU: [D] for one image, and [N, D] in input order for anything more.

        A classifier's are its last layer's input, and a recogniser's the mean of its encoder's output. Every image
        must be readable.
        """
        backend, model, vectors = self._torch_backend(), self._models[0], []
        import torch

        for chunk in chunks_of(inputs, model.preprocessor.load, model.batch_size, 1):
            if faults := [f"{path or 'An image'}: {error}." for path, _, error in chunk if error]:
                raise UserError(faults[0])
            vectors += model.in_batches([each.loaded for each in chunk], backend.embed)
        if not vectors:
            raise UserError("There is no image to embed.")
        return torch.stack(vectors) if is_many(inputs) else vectors[0]

    def _torch_backend(self) -> Any:
        if len(self._models) > 1 or getattr(self._models[0].backend, "module", None) is None:
            raise UserError("Only a predictor of one .pth file has a torch network. Open that file by itself.")
        return self._models[0].backend

    def __call__(self, inputs: Any) -> Any:
        """One ``Prediction`` for one image, which must be readable; a list of them for anything more."""
        predictions = list(self.predict(inputs))
        if is_many(inputs):
            return predictions
        if predictions[0].error:
            raise UserError(f"{predictions[0].path or 'The image'}: {predictions[0].error}.")
        return predictions[0]

    def predict(self, inputs: Any) -> Iterator[Prediction]:
        """Predictions in input order, a few batches in memory at once. An unreadable image has its ``error``."""
        most_batches = _BATCHES_SORTED if self.model.postprocessor.outputs_per_column else 1
        for chunk in chunks_of(inputs, self.prepare, self.model.batch_size, most_batches):
            answers = iter(self.answer([each.loaded for each in chunk if not each.error]))
            for path, _, error in chunk:
                yield Prediction(None, None, path, error=error) if error else replace(next(answers), path=path)

    def prepare(self, image: Stored) -> Any:
        """The first half of predicting, for a server to do on any thread. Raises ``UnreadableImage``."""
        return self._ensemble.load(image)

    def answer(self, prepared: Sequence[Any]) -> list[Prediction]:
        """The second half, for any number of images."""
        gives = self._calibration.gives
        return [
            each if gives(each.confidence, each.is_alarm) else replace(each, prediction=None, withheld=each.prediction)
            for each in (self._ensemble.answer(prepared) if prepared else ())
        ]

    def heatmap(self, image: Any, answer: Prediction | None = None) -> Heatmap:
        """Where a classifier finds the evidence for its answer for one image. An ensemble asks its first model."""
        require_heatmaps(self.model)
        answer = answer or self(image)
        try:
            return heatmap_of(self.model, as_stored(image, "The input"), answer.prediction or answer.withheld or [])
        except UnreadableImage as fault:
            raise UserError(f"The image cannot be read: {fault}.") from None


def _open(file: str, settings: Sequence[str], trust_code: bool) -> Model:
    path, is_as_stored = model_file_at(user_path(file)), set(settings) <= {"Global.device=cpu"}
    if path.suffix == ".onnx" and is_as_stored and (model := OnnxFile(path).model()):
        return model
    require_torch("A .pth file, -o, and an export with parts of your own need")
    from ..experiment.loading import open_model

    return open_model(file, settings, trust_code).for_inference(file)
