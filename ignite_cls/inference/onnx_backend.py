"""Open an ONNX file for prediction."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..config.components import is_import_path
from ..config.schema import operations_of
from ..config.section import Section
from ..errors import UserError
from ..formats import pp_ocr
from ..formats.description import Description
from ..formats.novelty import Novelty
from ..formats.onnx_metadata import content_of, is_our_export
from ..formats.versions import damaged
from ..images.catalogue import PIXEL_OPERATIONS
from .ensemble import AveragingEnsemble, Ensemble, Model
from .onnx_session import Session
from .postprocessing import ClassPostprocessor, Postprocessor, TagPostprocessor
from .preprocessing import Preprocessor
from .text.ctc import CTCDecoding
from .text.postprocessing import TextPostprocessor
from .text.voting import VotingEnsemble


class OnnxFile:
    """One of our exports, or a PP-OCR recogniser as its makers publish it. ``content`` is as a checkpoint's."""

    def __init__(self, path: Path) -> None:
        self.path, self.session = path, Session(path)
        metadata = self.session.metadata
        self.content = content_of(path, metadata) if is_our_export(metadata) else self._published_content()

    def _published_content(self) -> dict[str, Any]:
        height = pp_ocr.height_of(self.path, self.session.input.shape)
        try:
            _, _, outputs = self.session.run(np.zeros((1, 3, height, 320), np.float32)).shape
        except UserError:
            raise
        except Exception:  # ONNX Runtime's error types derive from Exception alone
            advice = "Make it with 'ignite-cls export'."
            raise UserError(
                f"{self.path} has no labels or preprocessing, and is no PP-OCR recogniser. {advice}"
            ) from None
        return {
            "config": {"Architecture": {"pretrained": str(self.path)}},
            "task": pp_ocr.describe_task(pp_ocr.labels_of(self.path, self.session.metadata, outputs)),
            "preprocessing": {"channels": 3, "transforms": pp_ocr.published_transforms(height)},
            "evaluation": None,
            "net_info": None,
        }

    def model(self) -> Model | None:
        """None if it needs the trainer: for a task, a decoding or a transform that the user has added."""
        name = str(self.path)
        description = Description.of(self.content, name)
        steps = [step for step, _ in operations_of(Section.of(description.preprocessing, name, "preprocessing"))]
        try:
            parts = _postprocessing(description)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise damaged(name, "task") from None
        if parts is None or steps[-1:] != ["Normalize"] or not PIXEL_OPERATIONS.keys() >= set(steps[:-1]):
            return None
        (postprocessor, ensemble), preprocessor = (
            parts,
            Preprocessor.from_description(description.preprocessing, name, False),
        )
        postprocessor.load_thresholds(description.scores)

        def run(loaded: Any) -> np.ndarray:
            return self.session.run(preprocessor.to_array(loaded))

        def look(loaded: Any) -> tuple[np.ndarray, np.ndarray]:
            return self.session.run_with_features(preprocessor.to_array(loaded))

        kind, novelty = description.task["kind"], Novelty.stored_in(self.content, name)
        return Model(name, kind, preprocessor, run, postprocessor, description.calibration, ensemble, look, novelty)


def _postprocessing(description: Description) -> tuple[Postprocessor, type[Ensemble]] | None:
    task, labels = description.task, description.task["labels"]
    sections: list[Mapping[str, Any]] = [
        description.config.get(key) or {} for key in ("Global", "Metric", "PostProcess")
    ]
    settings, metric, decoding = sections
    if any(is_import_path(str(name)) for name in (settings.get("task"), decoding.get("name"))):
        return None
    if task["kind"] == "classification":
        sides = (None if metric.get(key) is None else str(metric[key]) for key in ("positive_class", "negative_class"))
        return ClassPostprocessor(labels, *sides), AveragingEnsemble
    if task["kind"] == "multi_label":
        has_target = any(metric.get(f"target_{rate}") is not None for rate in ("fpr", "precision", "recall"))
        return TagPostprocessor(labels, settings.get("tag_separator"), has_target), AveragingEnsemble
    options = dict(task["codec"])
    if options.pop("scheme") not in ("CTC", "GTC"):
        return None
    return TextPostprocessor(CTCDecoding(labels, **options), task, settings.get("encoding")), VotingEnsemble
