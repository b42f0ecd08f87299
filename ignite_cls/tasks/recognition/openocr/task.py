"""Recognition with OpenOCR's parts. The data, the engine and the scores stay ours."""

from __future__ import annotations

import logging
import math
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ....config.schema import Config, operations_of, resolve
from ....config.section import Section, to_plain
from ....data.pipeline import Pipeline
from ....data.samples import Samples
from ....data.screening import LabelCheck
from ....errors import UserError, first_line, listed
from ....inference.results import Prediction
from ....inference.text.postprocessing import TextPostprocessor
from ....inference.text.voting import VotingEnsemble
from ....support.findings import Findings
from ...base import Criterion
from ...export_plan import ExportPlan
from ...planning import Plan
from ..codec import CTCCodec, TextCodec
from ..plan import plan_recognition
from ..scores import GUIDE_SCORES, SCORES, Reading, RecognitionScores
from ..scoring import TextScoring
from ..task import Recognition
from . import library
from .labels import LabelOperations, OperationCheck
from .names import IMAGE_OPERATIONS, foreign_components, is_label_operation

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Step:
    """OpenOCR's loss and decoding tell lists from tuples, so its output travels in this, untouched."""

    outputs: Any
    batch: list[Tensor]


class _PlainVoting(VotingEnsemble):
    supported_options = ()  # the others need each frame's probabilities


class _Readings(TextPostprocessor):
    extra_fields = ()

    def predictions(self, outputs: Any) -> list[Prediction]:
        return outputs["readings"]


class _ReadingScoring(TextScoring):
    def details(self, outputs: Any, targets: Any) -> list[dict[str, Any]]:
        raise UserError("--details needs probabilities, and OpenOCR's decoding gives only a confidence. Leave it out.")

    def apply_temperature(self, outputs: Any, temperature: float) -> Any:
        raise UserError("A temperature needs probabilities, which OpenOCR's decoding keeps. Pass --keep-temperature.")


class OpenOcrRecognition(Recognition):
    _new_postprocessor, _new_scoring = _Readings, _ReadingScoring
    evaluates_with_targets = False  # an evaluation shows the model no label, just as prediction cannot
    ensemble = _PlainVoting
    evaluation_sections = ("Metric",)
    metric_names = (*Recognition.metric_names, "RecMPGMetric")
    _sizes_taken: frozenset[torch.Size] = frozenset()

    def __init__(self, config: Config, findings: Findings, stored: Mapping[str, Any] | None = None) -> None:
        foreign = dict(foreign_components(config))
        name, section = next(iter(foreign.items()))
        if (root := library.location()) is None:
            raise section.error(
                f"{name} is a component of OpenOCR, so this {'model file' if stored else 'config'} needs OpenOCR. "
                f"Run the command in its checkout, or install it with: {library.INSTALL}"
            )
        for part in ("Architecture", "PostProcess"):
            library.refuse_code(config[part])
        if config.settings.right_to_left:
            raise config.settings.error("OpenOCR's parts have their own is_reverse. Remove it.", "right_to_left")
        with library.blaming(section):
            library.make_importable(root)
        logger.info("For %s, the model, loss, decoding and label ops are OpenOCR's, from %s.", listed(foreign), root)
        super().__init__(config, findings, stored)
        self._has_guide = config["PostProcess"]["name"] == "GTCLabelDecode" and not config["PostProcess"].get(
            "only_gtc"
        )
        self.score_names = tuple(name for name in SCORES if name != "loss") + GUIDE_SCORES * self._has_guide

    @classmethod
    def fill_defaults(cls, draft: Section) -> None:
        for part in ("Loss", "PostProcess"):
            if "name" not in draft[part]:
                raise draft.error("with OpenOCR's components, this needs its 'name', as in a stock config.", part)
        draft["Architecture"].child("Decoder")
        draft["Metric"].setdefault("main_indicator", cls.main_indicator)

    # Our codec serves for the dictionary and the references alone.

    def _codec_class(self) -> type[TextCodec]:
        return CTCCodec

    def _check_components(self, codec: type[TextCodec], is_stored: bool = False) -> None:
        """OpenOCR's are checked by building them."""

    def _constrain_by_config(self) -> None:
        for key in self.config["PostProcess"].keys() & {"pattern", "lexicon", "language_model"}:
            raise self.config["PostProcess"].error("OpenOCR's decoding takes no constraint. Remove it.", key)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"needs": "OpenOCR"}

    @contextmanager
    def _settings(self) -> Iterator[dict[str, Any]]:
        """``Global`` as its parts take it. They read a dictionary file, and a model file has only its labels."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "arabic.txt" if self.codec.reverse_readings else "dictionary.txt")
            path.write_bytes("".join(f"{label}\n" for label in self.labels).encode())
            dictionary = {"character_dict_path": None if self.codec.lower_case else str(path), "use_space_char": False}
            yield dictionary | {"max_text_length": self.codec.max_length}

    @cached_property
    def _decoding(self) -> Any:
        section = self.config["PostProcess"]
        fetches = section["name"] in ("UniRecLabelDecode", "CMERLabelDecode", "MPGLabelDecode") and not section.get(
            "only_char"
        )
        if fetches and not section.trusts("name"):
            raise section.error("this would fetch a tokenizer. If you trust the file, pass --trust-code.", "name")
        with self._settings() as settings, library.blaming(section):
            return library.function("postprocess", "build_post_process")(to_plain(section), settings)

    @cached_property
    def _label_operations(self) -> LabelOperations:
        dataset = self.config.train.dataset or Section()
        named = [{name: to_plain(options)} for name, options in operations_of(dataset) if is_label_operation(name)]
        if len(named) < 2 or "KeepKeys" not in named[-1]:
            raise dataset.error("OpenOCR's components need their label op, and then KeepKeys.", "transforms")
        with self._settings() as settings, library.blaming(dataset):
            operations = LabelOperations(
                library.function("preprocess", "create_operators")(named, settings), self.codec.spelt
            )
            operations.encode(self.labels[0])  # some need the image
        return operations

    def stored_config(self) -> dict[str, Any]:
        config = to_plain(self.config, keeps_paths=True)
        config["Architecture"]["Decoder"]["out_channels"] = self._decoding.get_character_num()
        return config

    def build_model(self, num_outputs: int) -> nn.Module:
        architecture, more = self.stored_config()["Architecture"], num_outputs - self.num_outputs
        decoder = architecture["Decoder"]
        decoder["out_channels"] = tree_map_only(int, lambda count: count + more, decoder["out_channels"])
        with library.blaming(self.config["Architecture"]):
            return library.build_model(architecture)

    def plan(self, model: nn.Module, samples: Samples | None, for_testing_only: bool) -> Plan:
        draft = self.config.copy()
        for dataset in (draft[split]["dataset"] for split in ("Train", "Eval")):
            listing = list(operations_of(dataset))
            for name, options in listing:
                if name in IMAGE_OPERATIONS:
                    raise options.error(
                        f"images are prepared by our transforms, and OpenOCR's {name} is not among them."
                    )
            if listing:
                dataset["transforms"] = [
                    entry
                    for entry, (name, _) in zip(dataset["transforms"], listing, strict=True)
                    if not is_label_operation(name)
                ]
        return plan_recognition(resolve(draft), lambda height, width: (height, width), for_testing_only, self.findings)

    def label_check(self, model: nn.Module | None, pipeline: Pipeline | None) -> LabelCheck:
        if pipeline is None:
            return LabelCheck()
        return OperationCheck(self.label_encoder, self.codec, None, pipeline, self.config, self.findings)

    def label_encoder(self) -> Any:
        return self._label_operations

    def forward(self, model: nn.Module, inputs: Tensor, targets: Any) -> _Step:
        data = list(targets.values())
        return _Step(tree_map_only(Tensor, _in_float32, self._outputs(model, inputs, data=data)), [inputs, *data])

    def _outputs(self, model: nn.Module, inputs: Tensor, **options: Any) -> Any:
        """Its parts do not check that they fit each other, or the images. The first batch of each size shows it."""
        try:
            outputs = model(inputs, **options)
        except RuntimeError as error:
            if inputs.shape[2:] in self._sizes_taken or isinstance(error, torch.OutOfMemoryError):
                raise
            raise self.config["Architecture"].error(
                f"OpenOCR's model fails on images of {inputs.shape[2]} x {inputs.shape[3]} ({first_line(error)}). "
                "Compare its parts and the image size with a stock config."
            ) from None
        self._sizes_taken |= {inputs.shape[2:]}
        return outputs

    def criterion(self, samples: Samples | None) -> Criterion:
        with library.blaming(self.config["Loss"]):
            return _Loss(library.function("losses", "build_loss")(to_plain(self.config["Loss"])))

    def score_batch(self, output: Mapping[str, Any]) -> dict[str, float]:
        step: _Step = output["y_pred"]
        decoded = self._decoded(step.outputs, [each.cpu().numpy() for each in step.batch], training=True)
        readings, references = (
            [text for text, _ in each] for each in (decoded[-1] if self._has_guide else decoded)[-2:]
        )
        scores = self._text_scores.combine([self._text_scores.summarise(readings, references)])
        return {name: scores[name] for name in ("acc", "norm_edit_dis")}

    @torch.no_grad()
    def _decoded(self, outputs: Any, *batch: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # for the mean confidence of an empty reading
            return self._decoding(outputs, *batch, **options)

    def infer(self, model: nn.Module, inputs: Tensor, targets: Any) -> Any:
        decoded = self._decoded(self._outputs(model, inputs))
        heads = zip(("guide", "readings"), decoded, strict=True) if self._has_guide else [("readings", decoded)]
        return {name: [Prediction(text, _confidence(value)) for text, value in rows] for name, rows in heads}

    def metric(self, is_validation: bool) -> RecognitionScores:
        return RecognitionScores(self._read, self._text_scores, has_loss=False)

    def _read(self, outputs: Any, targets: Any, labels: Sequence[str]) -> Reading:
        references = [self.codec.reference(label) for label in labels]
        heads = [outputs[name] for name in ("readings", "guide") if name in outputs]
        return Reading([([reading.text for reading in head], references) for head in heads], [])

    def plan_export(self, model: nn.Module, pipeline: Pipeline) -> ExportPlan:
        raise UserError(
            "This model cannot be exported: its outputs are decoded by OpenOCR's Python code, which an ONNX file "
            "cannot hold. Use 'ignite-cls predict', or give best.pth to OpenOCR's own tools."
        )


class _Loss(nn.Module):
    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, step: _Step, targets: Any) -> dict[str, Tensor]:
        outputs = step.outputs
        if type(self.loss).__name__ == "VisionLANLoss" and len(outputs) == 3:  # it unpacks a fourth, and drops that
            outputs = (*outputs, None)
        return {name: value for name, value in self.loss(outputs, step.batch).items() if isinstance(value, Tensor)}


def _in_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _confidence(value: Any) -> float:
    value = value[0] if isinstance(value, list) else value  # IGTR adds its other candidates
    return float(value) if math.isfinite(value) else 0.0
